//! Files that appear whole or not at all.
//!
//! A file is written without a name where the system allows (Linux), so that even a killed writer leaves nothing.
//! Elsewhere it has a hidden temporary name. It is synced before it gets its own, and its folder after.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::header::FileKind;
use super::stream::{Reader, unreadable, unwritable};
use crate::{Error, ErrorKind, Result};

/// Reads a file's header.
pub(crate) fn open(path: &Path) -> Result<Reader<'static>> {
    let file = File::open(path).map_err(unreadable)?;
    let length = length(&file)?;
    Reader::start(file, length)
}

/// The length of a file, unless it is a pipe or a device.
pub(super) fn length(file: &File) -> Result<Option<u64>> {
    let metadata = file.metadata().map_err(unreadable)?;
    Ok(metadata.is_file().then_some(metadata.len()))
}

/// Reads a file from a place of its own, so that several threads can read through one handle.
pub(super) struct Cursor<'a> {
    pub file: &'a File,
    pub offset: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let count = std::os::unix::fs::FileExt::read_at(self.file, buffer, self.offset)?;
        #[cfg(windows)]
        let count = std::os::windows::fs::FileExt::seek_read(self.file, buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

/// Not part of the public interface: a file that gets its name when it is committed, and is gone if it is dropped.
#[doc(hidden)]
pub struct NewFile {
    file: File,
    temporary: Option<TempPath>,
    shown: PathBuf,
    /// Where links lead.
    target: PathBuf,
    replace: bool,
}

impl NewFile {
    /// Starts a file. A `secret` one only its owner can read. Without `force`, a secret replaces no file, and no file
    /// replaces a secret key.
    pub fn create(path: &Path, secret: bool, force: bool) -> Result<Self> {
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let refuse = |reason: &str| Err(Error::new(ErrorKind::Io, reason).about(path));
        let old = fs::metadata(&target).ok();
        match &old {
            Some(old) if !old.is_file() => return refuse("it is not an ordinary file; give a file's name"),
            Some(_) if !force && holds_secret_key(&target) => {
                return refuse("it holds a secret key, whose loss would be for good; move it, or use another name");
            }
            Some(_) if !force && secret => return refuse("it exists; move it, or give the secret key another name"),
            _ => {}
        }
        let start = || {
            let mode = if secret { 0o600 } else { 0o666 };
            let (file, temporary) = match unnamed::create(folder(&target), mode) {
                Some(file) => (file, None),
                None => beside(&target, |path| named(path, mode)).map(|(file, name)| (file, Some(name)))?,
            };
            if let Some(old) = old.filter(|_| !secret) {
                // Some file systems have no permissions to keep.
                let _ = file.set_permissions(old.permissions());
            }
            Ok((file, temporary))
        };
        let (file, temporary) = start().map_err(|error| unwritable(error).about(path))?;
        Ok(Self { file, temporary, shown: path.to_owned(), target, replace: force || !secret })
    }

    /// Brings out any failure to store what has been written.
    pub fn sync(&self) -> Result<()> {
        self.file.sync_all().map_err(|error| unwritable(error).about(&self.shown))
    }

    /// Syncs it and gives it its name.
    pub fn commit(self) -> Result<()> {
        let Self { file, temporary, shown, target, replace } = self;
        let commit = || {
            file.sync_all()?;
            match temporary {
                None if !replace || target.symlink_metadata().is_err() => unnamed::link(&file, &target)?,
                None => beside(&target, |path| unnamed::link(&file, path))?.1.persist(&target)?,
                Some(temporary) if replace => temporary.persist(&target)?,
                Some(temporary) => temporary.persist_noclobber(&target)?,
            }
            // Not every system can sync a folder, and the file is whole either way.
            let _ = File::open(folder(&target)).and_then(|folder| folder.sync_all());
            Ok(())
        };
        commit().map_err(|error| unwritable(error).about(&shown))
    }
}

/// Errors name the file.
impl io::Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).map_err(|error| match error.kind() {
            io::ErrorKind::Interrupted => error,
            kind => io::Error::new(kind, unwritable(error).about(&self.shown)),
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn holds_secret_key(path: &Path) -> bool {
    let mut start = [0; 16];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && FileKind::claimed_by(&start) == Some(FileKind::SecretKey)
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes something under a fresh hidden name in a file's folder.
fn beside<T>(path: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<(T, TempPath)> {
    Ok(tempfile::Builder::new().prefix(".comte-").make_in(folder(path), make)?.into_parts())
}

#[cfg_attr(not(unix), allow(unused_variables))]
fn named(path: &Path, mode: u32) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
    options.write(true).create_new(true).open(path)
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    use super::{File, Path, io};

    fn handle(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }

    pub fn create(folder: &Path, mode: u32) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = rustix::fs::open(folder, flags, Mode::from_raw_mode(mode)).ok()?.into();
        Path::new(&handle(&file)).exists().then_some(file)
    }

    /// Fails if the name is taken.
    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, handle(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::{File, Path, io};

    pub fn create(_folder: &Path, _mode: u32) -> Option<File> {
        None
    }

    pub fn link(_file: &File, _path: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
