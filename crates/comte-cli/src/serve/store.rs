//! Key sets on disk, each named by its id. The folder is the only record, so a restart loses nothing.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, anyhow};
use comte::KeyId;

const EXTENSION: &str = "keys";

pub struct Store {
    folder: PathBuf,
    limit: u64,
    /// The bytes of the uploads under way.
    promised: Arc<Mutex<u64>>,
    /// Shared with any other server on this folder.
    _lock: File,
}

/// Room that is kept for an upload until this is dropped.
pub struct Reservation(Arc<Mutex<u64>>, u64);

impl Drop for Reservation {
    fn drop(&mut self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) -= self.1;
    }
}

impl Store {
    pub fn open(folder: PathBuf, limit: u64) -> Result<Self> {
        let lock = || {
            let mut builder = DirBuilder::new();
            // Whoever can list the folder knows the ids.
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            builder.recursive(true).create(&folder)?;
            let lock = File::options().read(true).append(true).create(true).open(folder.join(".lock"))?;
            if lock.try_lock().is_ok() {
                // Where files cannot be written without a name, a killed server leaves its uploads.
                for entry in fs::read_dir(&folder)?.flatten() {
                    if entry.file_name().to_string_lossy().starts_with(".comte-") {
                        fs::remove_file(entry.path())?;
                    }
                }
                lock.unlock()?;
            }
            lock.lock_shared().map(|()| lock)
        };
        let lock = lock().map_err(|error| anyhow!("cannot use {}: {error}; give another --store", folder.display()))?;
        Ok(Self { folder, limit, promised: Arc::default(), _lock: lock })
    }

    pub fn path(&self, id: &KeyId) -> PathBuf {
        self.folder.join(format!("{id}.{EXTENSION}"))
    }

    pub fn holds(&self, id: &KeyId) -> bool {
        self.path(id).is_file()
    }

    pub fn remove(&self, id: &KeyId) -> io::Result<()> {
        fs::remove_file(self.path(id))
    }

    /// How many sets it holds, and their bytes.
    pub fn usage(&self) -> (u64, u64) {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let sets = entries.filter(|entry| entry.path().extension().is_some_and(|extension| extension == EXTENSION));
        sets.filter_map(|entry| entry.metadata().ok())
            .fold((0, 0), |(count, bytes), set| (count + 1, bytes + set.len()))
    }

    /// `None` if the limit leaves too little. No set is removed to make room for another.
    pub fn reserve(&self, bytes: u64) -> Option<Reservation> {
        let mut promised = self.promised.lock().unwrap_or_else(PoisonError::into_inner);
        (self.usage().1 + *promised + bytes <= self.limit).then(|| {
            *promised += bytes;
            Reservation(self.promised.clone(), bytes)
        })
    }
}
