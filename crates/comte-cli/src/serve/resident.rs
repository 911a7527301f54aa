//! Key sets on the device, least recently used first out. They all share one prepared model.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use comte::{ErrorKind, KeyId, PreparedProgram, Result, Server};

pub struct Resident {
    prepared: PreparedProgram,
    /// How many sets fit the budget.
    room: usize,
    /// Least recently used first.
    sets: Mutex<VecDeque<(KeyId, Arc<Server>)>>,
    /// How often a set has come from disk.
    pub loads: AtomicU64,
}

impl Resident {
    pub fn new(prepared: PreparedProgram, room: usize) -> Self {
        Self { prepared, room, sets: Mutex::default(), loads: AtomicU64::new(0) }
    }

    pub fn count(&self) -> usize {
        self.sets().len()
    }

    pub fn remove(&self, id: &KeyId) -> Option<Arc<Server>> {
        let mut sets = self.sets();
        let at = sets.iter().position(|set| set.0 == *id)?;
        sets.remove(at).map(|set| set.1)
    }

    /// Does `work` with one set, and gives up others while the device is short of memory. One call runs at a time.
    pub fn with<T>(&self, id: &KeyId, file: &Path, work: impl Fn(&Server) -> Result<T>) -> Result<T> {
        loop {
            match self.server(id, file).and_then(|server| work(&server)) {
                Err(error) if error.kind() == ErrorKind::OutOfMemory && self.evict_other_than(id) => {}
                result => return result,
            }
        }
    }

    fn server(&self, id: &KeyId, file: &Path) -> Result<Arc<Server>> {
        let server = match self.remove(id) {
            Some(server) => server,
            None => {
                while self.count() >= self.room && self.evict_other_than(id) {}
                self.loads.fetch_add(1, Ordering::Relaxed);
                Arc::new(self.prepared.server_from_key_file(file)?)
            }
        };
        self.sets().push_back((*id, server.clone()));
        Ok(server)
    }

    fn evict_other_than(&self, id: &KeyId) -> bool {
        let oldest = self.sets().iter().map(|set| set.0).find(|other| other != id);
        oldest.is_some_and(|oldest| self.remove(&oldest).is_some())
    }

    fn sets(&self) -> MutexGuard<'_, VecDeque<(KeyId, Arc<Server>)>> {
        self.sets.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
