//! Compiled kernels and tuned settings on disk. A file is named after everything that its contents depend on, so a
//! stale one is never read, and it carries a checksum, so a damaged one is never trusted.

use std::io::{self, Write};
use std::path::PathBuf;
use std::{env, fs};

use crate::Result;

#[derive(Clone, Debug)]
pub(crate) struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    /// In `folder`, or else `$COMTE_CACHE`, or else the user's cache folder.
    pub fn new(folder: Option<PathBuf>) -> Self {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let users = || {
            variable("XDG_CACHE_HOME").or(variable("LOCALAPPDATA")).or(variable("HOME").map(|home| home.join(".cache")))
        };
        Self { folder: folder.or(variable("COMTE_CACHE")).or_else(|| Some(users()?.join("comte"))) }
    }

    pub fn get(&self, kind: &str, key: &str) -> Option<Vec<u8>> {
        let file = fs::read(self.path(kind, key)?).ok()?;
        let (sum, contents) = file.split_first_chunk()?;
        (checksum(key, contents) == *sum).then(|| contents.to_vec())
    }

    /// Replaces a file in one step.
    pub fn put(&self, kind: &str, key: &str, contents: &[u8]) -> io::Result<()> {
        let path = self.path(kind, key).ok_or_else(|| io::Error::other("there is no home folder"))?;
        let folder = path.parent().expect("the path ends in a file");
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&[checksum(key, contents).as_bytes(), contents].concat())?;
        file.persist(path)?;
        Ok(())
    }

    /// A cache that cannot be written only costs time.
    pub fn get_or_make(&self, kind: &str, key: &str, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        self.get(kind, key).map_or_else(|| make().inspect(|contents| drop(self.put(kind, key, contents))), Ok)
    }

    fn path(&self, kind: &str, key: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(kind).join(&blake3::hash(key.as_bytes()).to_hex()[..32]))
    }
}

fn checksum(key: &str, contents: &[u8]) -> blake3::Hash {
    blake3::keyed_hash(blake3::hash(key.as_bytes()).as_bytes(), contents)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_or_misplaced_file_is_made_again() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(Some(folder.path().into()));
        let get = |key, fresh: &[u8]| cache.get_or_make("kernels", key, || Ok(fresh.to_vec())).unwrap();
        assert_eq!(get("a", b"first"), b"first");
        assert_eq!(get("a", b"second"), b"first");
        let path = cache.path("kernels", "a").unwrap();
        fs::copy(&path, cache.path("kernels", "b").unwrap()).unwrap();
        assert_eq!(get("b", b"other"), b"other");
        let whole = fs::read(&path).unwrap();
        for damaged in [&whole[..whole.len() - 1], &whole[..7], &[&whole[..32], b"First"].concat()] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(get("a", b"again"), b"again");
        }
    }

    #[test]
    fn a_cache_that_cannot_be_written_is_no_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(Cache::new(Some(file.path().into())).get_or_make("kernels", "a", || Ok(vec![1])), Ok(vec![1]));
    }
}
