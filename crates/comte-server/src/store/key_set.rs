//! The files of one client's key set: `ID.keys`, and its encrypted data in `ID.data/NAME.ct`.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use comte::{ErrorKind, KeyId};

use super::{entries, length_of};
use crate::refusal::{Refusal, log_failure};
use crate::{Client, names};

pub(super) const KEYS: &str = "keys";
pub(super) const DATA_FOLDER: &str = "data";
pub(super) const DATA: &str = "ct";

/// The bytes that end each of Comte's files, and stand for all of it.
pub type Checksum = blake3::Hash;

#[derive(Clone)]
pub struct KeySet {
    pub client: Arc<Client>,
    /// The client's folder.
    pub(super) owner: PathBuf,
    pub id: KeyId,
}

impl KeySet {
    pub fn key_file(&self) -> PathBuf {
        self.owner.join(format!("{}.{KEYS}", self.id))
    }

    pub fn data_folder(&self) -> PathBuf {
        self.key_file().with_extension(DATA_FOLDER)
    }

    pub fn data_file(&self, name: &str) -> PathBuf {
        self.data_folder().join(format!("{}.{DATA}", names::to_file_name(name)))
    }

    /// A file that ends in another checksum holds other keys, or is cut short. It counts as missing, so that the client
    /// uploads the right one. Damage further in is found when the keys are loaded.
    pub fn is_stored(&self) -> bool {
        let found = File::open(self.key_file()).and_then(|file| checksum(&file));
        found.is_ok_and(|found| found.to_hex().parse() == Ok(self.id))
    }

    /// What its client is told when its keys cannot be loaded. The error itself names their file.
    pub fn unusable(&self, error: comte::Error) -> Refusal {
        match error.kind() {
            // It was checked on arrival, so it has decayed. Its client can send it again.
            ErrorKind::Format => {
                log_failure(error);
                let _ = fs::remove_file(self.key_file());
                Refusal::unknown_keys()
            }
            ErrorKind::Keys => Refusal::keys_of_another_model(),
            _ if !self.is_stored() => Refusal::unknown_keys(),
            _ => Refusal::internal(error),
        }
    }

    /// The name and the length of each of its data, in the order of the names.
    pub fn list_data(&self) -> Vec<(String, u64)> {
        let describe = |path: PathBuf| Some((names::from_file_name(path.file_stem()?.to_str()?)?, length_of(&path)));
        let mut data: Vec<_> = entries(&self.data_folder(), DATA).filter_map(describe).collect();
        data.sort();
        data
    }

    /// Removes the data and then the keys, and says whether there was either.
    pub(super) fn remove(&self) -> io::Result<bool> {
        Ok(was_there(fs::remove_dir_all(self.data_folder()))? | was_there(fs::remove_file(self.key_file()))?)
    }

    /// Says whether it was there.
    pub fn remove_data(&self, name: &str) -> io::Result<bool> {
        was_there(fs::remove_file(self.data_file(name)))
    }
}

/// Reads the end of a file, and leaves it at its start.
pub fn checksum(mut file: &File) -> io::Result<Checksum> {
    let mut bytes = [0; blake3::OUT_LEN];
    file.seek(SeekFrom::End(-(bytes.len() as i64)))?;
    file.read_exact(&mut bytes)?;
    file.rewind().map(|()| bytes.into())
}

fn was_there(removal: io::Result<()>) -> io::Result<bool> {
    match removal {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        removal => removal.map(|()| true),
    }
}
