//! Keys and encrypted data on disk. The folder is the only record, so a restart loses nothing.
//!
//! A file is written under a hidden name, synced and then renamed, so it appears whole or not at all.

mod key_set;
mod ledger;
mod turns;

use std::fs::{self, DirBuilder, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use comte::KeyId;
use tempfile::NamedTempFile;

pub use self::key_set::{Checksum, KeySet, checksum};
use self::ledger::{Ledger, Usage};
use self::turns::{Turn, Turns};
use crate::refusal::{Answer, Refusal};
use crate::{Client, lock, names};

/// It holds a folder for each client that has a name. The client without one has the store's own folder.
const CLIENTS: &str = "clients";
const DRAFT_PREFIX: &str = ".comte-";

pub struct Store {
    folder: PathBuf,
    ledger: Mutex<Ledger>,
    turns: Turns,
    /// Shared with any other server on this folder.
    _lock: File,
}

/// A file that is being written. It is gone if it is dropped, and has room kept for it until then.
pub struct Draft {
    file: NamedTempFile,
    target: PathBuf,
    /// Of its key set, which may be deleted while it is written.
    key_file: PathBuf,
    room: Reservation,
}

struct Reservation {
    store: Arc<Store>,
    owner: PathBuf,
    quota: Option<u64>,
    bytes: u64,
}

impl Store {
    pub fn open(folder: PathBuf, limit: u64) -> io::Result<Self> {
        create_folder(&folder)?;
        let lock = File::options().read(true).append(true).create(true).open(folder.join(".lock"))?;
        if lock.try_lock().is_ok() {
            // No other server is here, so any draft is one that a killed server left.
            for entry in fs::read_dir(&folder)?.flatten() {
                if entry.file_name().to_string_lossy().starts_with(DRAFT_PREFIX) {
                    fs::remove_file(entry.path())?;
                }
            }
            lock.unlock()?;
        }
        lock.lock_shared()?;
        Ok(Self {
            ledger: Mutex::new(Ledger::new(folder.clone(), limit)),
            folder,
            turns: Turns::default(),
            _lock: lock,
        })
    }

    /// Where a client's key set is, or would be. No other client's request leads there.
    pub fn key_set(&self, client: &Arc<Client>, id: KeyId) -> KeySet {
        let owner = match &client.name {
            Some(name) => self.folder.join(CLIENTS).join(names::to_file_name(name)),
            None => self.folder.clone(),
        };
        KeySet { client: client.clone(), owner, id }
    }

    /// What all the clients hold.
    pub fn usage(&self) -> Usage {
        ledger::survey(&self.folder).into_values().sum()
    }

    /// Waits until no earlier request is to change a file.
    pub async fn turn(&self, file: &Path) -> Turn {
        self.turns.wait(file).await
    }

    /// Starts a file of at most `length` bytes, if there is room for what it adds to the one that it replaces.
    pub fn draft(self: &Arc<Self>, set: &KeySet, target: PathBuf, length: u64) -> Answer<Draft> {
        let bytes = length.saturating_sub(length_of(&target));
        lock(&self.ledger).reserve(&set.owner, set.client.quota, bytes)?;
        let room = Reservation { store: self.clone(), owner: set.owner.clone(), quota: set.client.quota, bytes };
        let file = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(&self.folder);
        Ok(Draft { file: file.map_err(Refusal::cannot_store)?, target, key_file: set.key_file(), room })
    }

    /// Removes a key set with its data, and says whether there was either.
    pub fn remove(&self, set: &KeySet) -> io::Result<bool> {
        // Freeing a large file takes a while, and an open one is freed only when it is closed, outside the lock.
        let _keys = cfg!(unix).then(|| File::open(set.key_file()));
        // Drafts are committed under this lock, so none can add data to a set that is going.
        let _ledger = lock(&self.ledger);
        set.remove()
    }
}

impl Draft {
    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    /// What has been written, from its start.
    pub fn read(&self) -> Answer<File> {
        self.file.reopen().map_err(Refusal::internal)
    }

    /// Gives it its name. Once this has returned, the file survives a crash.
    pub fn commit(self) -> Answer<()> {
        let Self { file, target, key_file, mut room } = self;
        let folder = target.parent().unwrap_or(&room.owner);
        file.as_file().sync_all().map_err(Refusal::cannot_store)?;
        // Freeing a large file takes a while, and an open one is freed only when it is closed, outside the lock.
        let _replaced = cfg!(unix).then(|| File::open(&target));
        let mut ledger = lock(&room.store.ledger);
        // The file that it was to replace may have gone meanwhile, so the room is worked out again.
        let added = length_of(file.path()).saturating_sub(length_of(&target));
        ledger.release(&room.owner, std::mem::take(&mut room.bytes));
        ledger.check(&room.owner, room.quota, added)?;
        if target != key_file && !key_file.exists() {
            return Err(Refusal::unknown_keys());
        }
        create_folder(folder).map_err(Refusal::cannot_store)?;
        file.persist(&target).map_err(Refusal::cannot_store)?;
        ledger.add(&room.owner, added);
        drop(ledger);
        for folder in folder.ancestors().take_while(|folder| folder.starts_with(&room.store.folder)) {
            // Not every system can sync a folder, and the file is whole either way.
            let _ = File::open(folder).and_then(|folder| folder.sync_all());
        }
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        lock(&self.store.ledger).release(&self.owner, self.bytes);
    }
}

fn length_of(file: &Path) -> u64 {
    file.metadata().map_or(0, |metadata| metadata.len())
}

fn create_folder(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    // Whoever can list the folder knows the ids.
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// What a folder holds with this extension. A folder that is not there holds nothing.
fn entries(folder: &Path, extension: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(move |path| path.extension().is_some_and(|found| found == extension))
}
