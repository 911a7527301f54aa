//! A request to evaluate, and what can come of it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use comte::{Encrypted, ErrorKind};

use super::resident::Source;
use crate::models::Version;
use crate::refusal::Refusal;
use crate::store::KeySet;

pub struct Job {
    pub version: Arc<Version>,
    pub set: KeySet,
    /// Their order decides between inputs that take the same output of another program.
    pub parts: Vec<Part>,
}

/// Some of a job's inputs.
pub enum Part {
    /// By its name.
    Stored(String),
    Sent(Encrypted),
}

pub struct Evaluated {
    pub results: Encrypted,
    /// In a batch, its share of the time.
    pub time: Duration,
}

/// Why an attempt at a job came to nothing.
pub enum Failure {
    Refused(Refusal),
    /// What it needs does not fit the budget beside what the device's other request holds.
    OverBudget,
    OutOfMemory(comte::Error),
    Device(comte::Error),
}

impl Job {
    pub fn source(&self, file: PathBuf) -> Source {
        Source { version: self.version.id.clone(), file }
    }

    pub fn needs(&self, source: &Source) -> bool {
        let is_part = |part: &Part| matches!(part, Part::Stored(name) if self.set.data_file(name) == source.file);
        source.version == self.version.id && (self.set.key_file() == source.file || self.parts.iter().any(is_part))
    }
}

impl From<comte::Error> for Failure {
    fn from(error: comte::Error) -> Self {
        match error.kind() {
            ErrorKind::OutOfMemory => Self::OutOfMemory(error),
            ErrorKind::Device => Self::Device(error),
            ErrorKind::Keys => Self::Refused(Refusal::other_keys()),
            _ => Self::Refused(error.into()),
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Failure> for Refusal {
    fn from(setback: Failure) -> Self {
        match setback {
            Failure::Refused(refusal) => refusal,
            Failure::OverBudget => Self::failure(StatusCode::SERVICE_UNAVAILABLE, "--key-memory leaves no room"),
            Failure::OutOfMemory(error) | Failure::Device(error) => error.into(),
        }
    }
}
