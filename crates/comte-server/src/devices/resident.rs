//! The key sets and stored inputs on one device, least recently used first out.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use comte::{Resident, Server};
use lru::LruCache;

use crate::lock;
use crate::store::Checksum;

/// Whatever is held has some overhead, so nothing counts as less. That bounds the number of entries.
const LEAST_BYTES: u64 = 1 << 16;

/// A file of the store, as it was made ready for one version of a model.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Source {
    pub version: String,
    pub file: PathBuf,
}

/// It cannot be evicted while a request holds a clone.
#[derive(Clone)]
pub enum Held {
    Keys(Arc<Server>),
    /// With the checksum of the file that it came from, which may have been replaced since.
    Input(Arc<Resident>, Checksum),
}

struct Entry {
    held: Held,
    bytes: u64,
}

struct State {
    entries: LruCache<Source, Entry>,
    /// The bytes of what is on its way to the device.
    arriving: u64,
}

pub struct Residents(Mutex<State>);

/// Room that is kept for what is on its way to the device.
pub struct Room<'a> {
    residents: &'a Residents,
    bytes: u64,
}

impl Held {
    fn is_in_use(&self) -> bool {
        match self {
            Self::Keys(server) => Arc::strong_count(server) > 1,
            Self::Input(input, _) => Arc::strong_count(input) > 1,
        }
    }
}

impl State {
    fn bytes(&self) -> u64 {
        self.arriving + self.entries.iter().map(|(_, entry)| entry.bytes).sum::<u64>()
    }

    fn evict_oldest(&mut self, may_go: impl Fn(&Source) -> bool) -> Option<Entry> {
        let mut oldest_first = self.entries.iter().rev();
        let (source, _) = oldest_first.find(|(source, entry)| may_go(source) && !entry.held.is_in_use())?;
        self.entries.pop(&source.clone())
    }
}

// What leaves is dropped only after the lock is released, since freeing memory may wait for the device.
impl Residents {
    pub fn new() -> Self {
        Self(Mutex::new(State { entries: LruCache::unbounded(), arriving: 0 }))
    }

    pub fn holds(&self, source: &Source) -> bool {
        lock(&self.0).entries.contains(source)
    }

    /// It becomes the most recently used.
    pub fn get(&self, source: &Source) -> Option<Held> {
        lock(&self.0).entries.get(source).map(|entry| entry.held.clone())
    }

    pub fn key_sets(&self) -> usize {
        lock(&self.0).entries.iter().filter(|(_, entry)| matches!(entry.held, Held::Keys(_))).count()
    }

    /// Evicts until there is room within the budget, and says whether that was enough.
    pub fn make_room(&self, bytes: u64, budget: u64, may_go: impl Fn(&Source) -> bool) -> (Room<'_>, bool) {
        let (bytes, mut evicted) = (bytes.max(LEAST_BYTES), Vec::new());
        let mut state = lock(&self.0);
        state.arriving += bytes;
        while state.bytes() > budget
            && let Some(entry) = state.evict_oldest(&may_go)
        {
            evicted.push(entry);
        }
        (Room { residents: self, bytes }, state.bytes() <= budget)
    }

    /// Says whether there was anything to evict.
    pub fn evict_oldest(&self, may_go: impl Fn(&Source) -> bool) -> bool {
        let evicted = lock(&self.0).evict_oldest(may_go);
        evicted.is_some()
    }

    pub fn remove_if(&self, condition: impl Fn(&Source) -> bool) {
        let mut state = lock(&self.0);
        let sources: Vec<Source> =
            state.entries.iter().map(|entry| entry.0).filter(|s| condition(s)).cloned().collect();
        let _removed: Vec<_> = sources.iter().map(|source| state.entries.pop(source)).collect();
        drop(state);
    }
}

impl Room<'_> {
    pub fn fill(mut self, source: Source, held: Held) {
        let bytes = std::mem::take(&mut self.bytes);
        let mut state = lock(&self.residents.0);
        state.arriving -= bytes;
        let _replaced = state.entries.put(source, Entry { held, bytes });
        drop(state);
    }
}

impl Drop for Room<'_> {
    fn drop(&mut self) {
        lock(&self.residents.0).arriving -= self.bytes;
    }
}
