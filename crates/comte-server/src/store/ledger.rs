//! How much each client stores, held against its quota and the store's limit. Nothing is removed to make room.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use axum::http::StatusCode;

use super::key_set::{DATA, DATA_FOLDER, KEYS};
use super::{CLIENTS, entries, length_of};
use crate::refusal::{Answer, Refusal};

/// The operator or another server may change the folder too, so it is surveyed again after this long.
const SURVEY_LASTS: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub key_sets: u64,
    pub data: u64,
    pub bytes: u64,
}

/// Clients are known here by their folders.
pub struct Ledger {
    folder: PathBuf,
    limit: u64,
    /// The bytes at the last survey, and those added since. Removals are left for the next survey to find.
    stored: HashMap<PathBuf, u64>,
    surveyed: Option<Instant>,
    /// The bytes of the files that are being written.
    reserved: HashMap<PathBuf, u64>,
}

impl Ledger {
    pub fn new(folder: PathBuf, limit: u64) -> Self {
        Self { folder, limit, stored: HashMap::new(), surveyed: None, reserved: HashMap::new() }
    }

    pub fn reserve(&mut self, owner: &Path, quota: Option<u64>, bytes: u64) -> Answer<()> {
        self.check(owner, quota, bytes)?;
        *self.reserved.entry(owner.to_owned()).or_default() += bytes;
        Ok(())
    }

    pub fn release(&mut self, owner: &Path, bytes: u64) {
        *self.reserved.entry(owner.to_owned()).or_default() -= bytes;
    }

    pub fn add(&mut self, owner: &Path, bytes: u64) {
        *self.stored.entry(owner.to_owned()).or_default() += bytes;
    }

    /// Refuses further bytes for which there is no room, and only after a fresh survey.
    pub fn check(&mut self, owner: &Path, quota: Option<u64>, bytes: u64) -> Answer<()> {
        let is_recent = self.surveyed.is_some_and(|time| time.elapsed() < SURVEY_LASTS);
        if bytes == 0 || (is_recent && self.judge(owner, quota, bytes).is_ok()) {
            return Ok(());
        }
        self.stored = survey(&self.folder).into_iter().map(|(owner, usage)| (owner, usage.bytes)).collect();
        self.surveyed = Some(Instant::now());
        self.judge(owner, quota, bytes)
    }

    fn judge(&self, owner: &Path, quota: Option<u64>, bytes: u64) -> Answer<()> {
        let own: u64 = [&self.stored, &self.reserved].iter().filter_map(|amounts| amounts.get(owner)).sum();
        let all: u64 = self.stored.values().chain(self.reserved.values()).sum();
        let message = match quota {
            Some(quota) if own + bytes > quota => format!(
                "this needs {bytes} bytes, and {own} of your quota of {quota} are in use; delete keys or data, or have \
                 the server's operator raise the quota"
            ),
            _ if all + bytes > self.limit => {
                "the server stores all that it may; have its operator remove something or raise --max-stored".into()
            }
            _ => return Ok(()),
        };
        Err(Refusal::new(StatusCode::INSUFFICIENT_STORAGE, message))
    }
}

/// What each client's folder holds now.
pub fn survey(store: &Path) -> HashMap<PathBuf, Usage> {
    let named = fs::read_dir(store.join(CLIENTS)).into_iter().flatten().flatten().map(|entry| entry.path());
    named.chain([store.to_owned()]).map(|owner| (owner.clone(), Usage::of(&owner))).collect()
}

impl Usage {
    fn of(owner: &Path) -> Self {
        let keys = entries(owner, KEYS).map(|file| Self { key_sets: 1, data: 0, bytes: length_of(&file) });
        let data = entries(owner, DATA_FOLDER).flat_map(|folder| entries(&folder, DATA));
        keys.chain(data.map(|file| Self { key_sets: 0, data: 1, bytes: length_of(&file) })).sum()
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |total, part| Self {
            key_sets: total.key_sets + part.key_sets,
            data: total.data + part.data,
            bytes: total.bytes + part.bytes,
        })
    }
}
