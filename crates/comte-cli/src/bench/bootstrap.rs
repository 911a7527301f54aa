//! `bootstrap`: 2^15 complex slots at N = 2^16, from the lowest level that it accepts.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use comte::ckks::{Evaluator, KeyRequest, Parameters, SecretKey};

use super::{Bench, Record, precision, random_slots};

/// What a bootstrap must leave.
struct Goal {
    name: &'static str,
    scale_bits: u32,
    levels: usize,
    mean_bits: f64,
    worst_bits: f64,
    /// How many independent ciphertexts a run takes.
    count: usize,
}

const ONE: Goal = Goal { name: "bootstrap", scale_bits: 40, levels: 13, mean_bits: 21.5, worst_bits: 19.5, count: 1 };

pub fn run(bench: &Bench) -> Result<()> {
    measure(bench, &ONE)
}

/// The time for each of eight.
pub fn run_side_by_side(bench: &Bench) -> Result<()> {
    measure(bench, &Goal { name: "bootstrap/throughput", count: 8, ..ONE })
}

/// The levels and the precision that Cheddar reaches at scale 2^35.
pub fn run_at_scale_35(bench: &Bench) -> Result<()> {
    measure(bench, &Goal { name: "bootstrap/35", scale_bits: 35, levels: 16, mean_bits: 19.6, worst_bits: 16.8, ..ONE })
}

fn measure(bench: &Bench, goal: &Goal) -> Result<()> {
    let start = Instant::now();
    let request = Parameters::builder().log_degree(16).scale_bits(goal.scale_bits).depth(goal.levels);
    let parameters = request.bootstrap(goal.mean_bits.ceil() as u32 - 2).build()?;
    let lowest = parameters.bootstrap_level().context("the parameters have no bootstrap")?;
    let secret = SecretKey::generate(&parameters)?;
    let keys = secret.evaluation_keys(&KeyRequest::new().bootstrap(parameters.slots()))?;
    let (server, key_bytes, log_pq) = (Evaluator::new(&keys, &bench.device)?, keys.stored_bytes(), keys.log_pq());
    drop(keys);
    let values: Vec<_> = (0..goal.count).map(|_| random_slots(parameters.slots())).collect();
    let encrypt = |values| server.lower(&secret.encrypt_complex(values, -1.0..=1.0)?, lowest);
    let inputs = values.iter().map(encrypt).collect::<comte::Result<Vec<_>>>()?;
    server.bootstrap_many(&inputs)?;
    bench.device.synchronize()?;
    let setup_seconds = start.elapsed().as_secs_f64();
    let (timing, outputs) = bench.time(|| Ok(server.bootstrap_many(&inputs)?))?;
    let found = outputs.iter().map(|output| secret.decrypt_complex(output)).collect::<comte::Result<Vec<_>>>()?;
    let (mean_bits, worst_bits) = precision(found.concat().iter().zip(values.concat()).map(|(a, b)| (a - b).norm()));
    let levels_left = outputs[0].level() - lowest;
    ensure!(
        mean_bits >= goal.mean_bits && worst_bits >= goal.worst_bits && levels_left >= goal.levels,
        "the result is not good enough: {mean_bits:.1} bits mean, {worst_bits:.1} worst, {levels_left} levels left"
    );
    let record = Record::new(goal.name, timing.per(goal.count), setup_seconds, key_bytes)
        .with("mean_bits", mean_bits)
        .with("worst_bits", worst_bits);
    bench.report(record.with("levels_left", levels_left).with("log_pq", log_pq))
}
