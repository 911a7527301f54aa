//! Counting the encrypted records that are like an encrypted query, as in the fhe-benchmarking suite's
//! fetch-by-similarity. The records stay on the device, and the count must be exact.

use std::time::Instant;

use anyhow::{Result, ensure};
use comte::{Array, Model, Options, Stored, Trace};
use fastrand::Rng;

use super::{Bench, Record};
use crate::model::Loaded;
use crate::session::Session;
use crate::show;

/// A record matches if its cosine with the query is above the threshold. None lies within the gap around that.
const THRESHOLD: f64 = 0.8;
const GAP: [f64; 2] = [0.7, 0.88];

/// A count that is nearer than half a record rounds to the right one.
const TARGET_ERROR: f64 = 0.4;

/// There is one centre for so many records, and those that belong to it lie about this far away.
const RECORDS_FOR_A_CENTRE: usize = 32;
const SPREAD: f64 = 0.3;

pub struct Search {
    name: &'static str,
    records: usize,
    columns: usize,
}

pub const SMALL: Search = Search { name: "search/small", records: 50_000, columns: 128 };
pub const LARGE: Search = Search { name: "search", records: 1_000_000, columns: 256 };

impl Search {
    fn model(&self) -> comte::Result<Model> {
        let trace = Trace::new();
        let records = trace.input("records", &[self.records, self.columns], -1.0..=1.0);
        let query = trace.input("query", &[self.columns], -1.0..=1.0);
        trace.label("search");
        let cosines = records.matmul(&query).assume_bounds(-1.0..=1.0);
        // A comparison leaves undecided what lies within the resolution above its threshold, so the gap goes there.
        trace.finish(&[("count", &cosines.greater(GAP[0]).sum(&[0]))])
    }

    /// Ranges come from other records than those that are searched.
    fn options(&self, rng: &mut Rng) -> comte::Result<Options> {
        let sample = self.inputs(rng)?.to_vec();
        Ok(Options::new().samples(vec![sample]).resolution(GAP[1] - GAP[0]).target_error(TARGET_ERROR))
    }

    /// Unit records, every other one near a centre, and a query that is near one too.
    fn inputs(&self, rng: &mut Rng) -> comte::Result<[Array; 2]> {
        let centres: Vec<_> = (0..self.records / RECORDS_FOR_A_CENTRE).map(|_| self.direction(rng)).collect();
        let mut records = Vec::with_capacity(self.records * self.columns);
        for index in 0..self.records {
            records.extend(if index % 2 == 0 { self.direction(rng) } else { self.near_one_of(&centres, rng) });
        }
        Ok([Array::new(&[self.records, self.columns], records)?, self.near_one_of(&centres, rng).into()])
    }

    /// Normal numbers, by Marsaglia's polar method, point in every direction alike.
    fn direction(&self, rng: &mut Rng) -> Vec<f64> {
        let points = std::iter::repeat_with(|| [(); 2].map(|()| 2.0 * rng.f64() - 1.0));
        let pairs = points.filter_map(|[x, y]| {
            let square = Some(x * x + y * y).filter(|&square| 0.0 < square && square < 1.0)?;
            let factor = (-2.0 * square.ln() / square).sqrt();
            Some([x * factor, y * factor])
        });
        unit(pairs.flatten().take(self.columns).collect())
    }

    fn near_one_of(&self, centres: &[Vec<f64>], rng: &mut Rng) -> Vec<f64> {
        let centre = &centres[rng.usize(..centres.len())];
        unit(centre.iter().zip(self.direction(rng)).map(|(centre, offset)| centre + SPREAD * offset).collect())
    }

    pub fn run(&self, bench: &Bench) -> Result<()> {
        let mut rng = Rng::new();
        let loaded = Loaded::plain(self.model()?, self.options(&mut rng)?);
        let [records, query] = self.inputs(&mut rng)?;
        let exact = records.data().chunks(self.columns).filter(|record| dot(record, query.data()) > THRESHOLD).count();

        let start = Instant::now();
        let program = loaded.compile(Some(&bench.device))?;
        let Session { client, mut server } = Session::start(&program, &bench.device)?;
        let ready = start.elapsed();
        let records = client.encrypt_named(&[("records", records)])?;
        show::note(format!("encrypted the records in {}", show::seconds((start.elapsed() - ready).as_secs_f64())));
        server.keep(&records)?;
        let setup_seconds = start.elapsed().as_secs_f64();
        show::note(format!("they are on the device after {} in all", show::seconds(setup_seconds)));

        let query = client.encrypt_named(&[("query", query)])?;
        let query_bytes = query.to_bytes()?.len();
        let query = server.upload(&query)?;
        let (timing, output) = bench.time(|| Ok(server.evaluate(&query)?))?;
        let found = client.decrypt(&server.download(&output)?)?[0].data()[0];
        ensure!(found.round() == exact as f64, "it counts {found:.2} records where {exact} match; run `comte doctor`");
        let record = Record::of_program(self.name, timing, setup_seconds, &program);
        let record = record.with("target_error", TARGET_ERROR);
        let record = record.with("query_bytes", query_bytes).with("matches", exact);
        bench.report(record.with("worst_error", (found - exact as f64).abs()))
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn unit(mut vector: Vec<f64>) -> Vec<f64> {
    let length = dot(&vector, &vector).sqrt();
    vector.iter_mut().for_each(|x| *x /= length);
    vector
}

#[cfg(test)]
mod tests {
    use comte::Device;

    use super::*;

    #[test]
    fn kept_records_are_counted_exactly() -> Result<()> {
        let (search, mut rng) = (Search { name: "", records: 1 << 14, columns: 64 }, Rng::with_seed(1));
        let program = search.model()?.compile(&search.options(&mut rng)?.insecure_ring(12))?;
        let [records, query] = search.inputs(&mut rng)?;
        let cosines: Vec<f64> = records.data().chunks(64).map(|record| dot(record, query.data())).collect();
        assert!(!cosines.iter().any(|cosine| (GAP[0]..GAP[1]).contains(cosine)));
        let exact = cosines.iter().filter(|&&cosine| cosine > THRESHOLD).count();

        let Session { client, mut server } = Session::start(&program, &Device::cpu()?)?;
        server.keep(&client.encrypt_named(&[("records", records)])?)?;
        let found = client.decrypt(&server.run(&client.encrypt_named(&[("query", query)])?)?)?[0].data()[0];
        assert!(exact > 0 && (found - exact as f64).abs() < TARGET_ERROR, "{found} for {exact}");
        Ok(())
    }
}
