//! A client and a server in one process, and the comparison of what they find with the plain model.

use std::fmt;
use std::time::Instant;

use anyhow::Result;
use comte::{Array, Client, Device, Program, Server};

use crate::output::top_class;
use crate::show;

pub struct Session {
    pub client: Client,
    pub server: Server,
}

impl Session {
    /// Makes fresh keys, and moves them and the weights to the device.
    pub fn start(program: &Program, device: &Device) -> Result<Self> {
        let (start, spinner) = (Instant::now(), show::progress("making keys", None));
        let client = Client::new(program.client_spec())?;
        let keys = client.evaluation_keys()?;
        let keyed = start.elapsed();
        drop(spinner);
        let bar = show::progress("loading keys and weights", Some(1));
        let advance = |done, total| {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        };
        let server = Server::with_progress(program, &keys, device, &advance)?;
        drop(bar);
        let [keyed, loaded] = [keyed, start.elapsed() - keyed].map(|time| show::seconds(time.as_secs_f64()));
        show::note(format!("made keys in {keyed}; loaded keys and weights in {loaded}"));
        Ok(Self { client, server })
    }
}

/// How far results are from the exact ones.
#[derive(Default)]
pub struct Agreement {
    pub samples: usize,
    pub same_top_class: usize,
    pub worst_error: f64,
    has_classes: bool,
}

impl Agreement {
    /// That of one sample.
    pub fn of(found: &Array, exact: &Array) -> Self {
        let mut agreement = Self::default();
        agreement.add(found, exact);
        agreement
    }

    pub fn add(&mut self, found: &Array, exact: &Array) {
        let error = found.data().iter().zip(exact.data()).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp);
        let error = error.filter(|error| !error.is_nan()).unwrap_or(f64::INFINITY);
        self.samples += 1;
        self.same_top_class += usize::from(top_class(found.data()) == top_class(exact.data()));
        self.worst_error = self.worst_error.max(error);
        self.has_classes = exact.data().len() > 1 && exact.shape().last() == Some(&exact.data().len());
    }
}

impl fmt::Display for Agreement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "largest error {:.2e}", self.worst_error)?;
        if self.has_classes {
            write!(formatter, ", same top class on {} of {}", self.same_top_class, self.samples)?;
        }
        Ok(())
    }
}
