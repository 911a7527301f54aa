//! Files, which docs/formats.md specifies.
//!
//! Whatever is loaded has been checked, so that no later call can panic on it.

mod ciphertexts;
mod disk;
mod encrypted;
mod header;
mod inspect;
mod key_files;
mod keys;
mod labels;
mod messages;
mod options;
mod parameters;
mod plain;
mod programs;
mod stream;

use std::io::{Read, Write};
use std::path::Path;

pub use disk::NewFile;
pub use header::FileKind;
pub(crate) use header::malformed;
pub use inspect::{Inspection, inspect, inspect_with};
pub(crate) use keys::stored_bytes;
pub use messages::{KeyId, MessageBytes};
pub use options::LoadOptions;
pub(crate) use parameters::checked as checked_parameters;
pub(crate) use programs::{ModelId, model_id};
use stream::{Checksum, Preamble, Reader, Writer};

use crate::Result;

/// An object that has a file format. The library, the command and the Python package share these formats, and every
/// release opens the files of all earlier ones.
///
/// ```
/// use comte::Stored;
/// use comte::ckks::{Ciphertext, Parameters, SecretKey};
///
/// let secret = SecretKey::generate(&Parameters::builder().build()?)?;
/// let bytes = secret.encrypt([1.5], 0.0..=2.0)?.to_bytes()?;
/// assert!((secret.decrypt(&Ciphertext::from_bytes(&bytes)?)?[0] - 1.5).abs() < 1e-6);
/// # Ok::<(), comte::Error>(())
/// ```
pub trait Stored: sealed::Record {
    /// Writes a file, which appears whole or not at all.
    ///
    /// A secret key's file can be read by its owner alone. It replaces no file, and no file replaces it.
    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        save(self, path.as_ref(), false)
    }

    /// As [`Self::save`], even where that loses a secret key.
    fn force_save(&self, path: impl AsRef<Path>) -> Result<()> {
        save(self, path.as_ref(), true)
    }

    /// Reads and checks a file.
    fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(path, &LoadOptions::new())
    }

    /// As [`Self::load`], with other limits.
    fn load_with(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        let path = path.as_ref();
        disk::open(path).and_then(|reader| read(reader, options)).map_err(|error| error.about(path))
    }

    /// The bytes of its file. For a secret key, it is the caller who must wipe them.
    fn to_bytes(&self) -> Result<Vec<u8>> {
        let preamble = self.preamble();
        let mut bytes = Vec::with_capacity(preamble.header.file_bytes() as usize);
        write(self, &preamble, &mut bytes)?;
        Ok(bytes)
    }

    /// Checks the bytes of a file.
    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_bytes_with(bytes, &LoadOptions::new())
    }

    /// As [`Self::from_bytes`], with other limits.
    fn from_bytes_with(bytes: &[u8], options: &LoadOptions) -> Result<Self> {
        read(Reader::start(bytes, Some(bytes.len() as u64))?, options)
    }

    /// Writes the bytes of its file to a stream.
    fn write_to(&self, mut sink: impl Write) -> Result<()> {
        write(self, &self.preamble(), &mut sink).map(drop)
    }

    /// Reads and checks one object from a stream, and leaves whatever follows it.
    fn read_from(source: impl Read + Send) -> Result<Self> {
        Self::read_from_with(source, &LoadOptions::new())
    }

    /// As [`Self::read_from`], with other limits.
    fn read_from_with(source: impl Read + Send, options: &LoadOptions) -> Result<Self> {
        read(Reader::start(source, None)?, options)
    }
}

mod sealed {
    use super::{FileKind, Preamble, Reader, Result, Writer};

    /// One kind's description and data.
    pub trait Record: Sized {
        const KIND: FileKind;

        fn preamble(&self) -> Preamble;

        fn write_data(&self, _writer: &mut Writer) -> Result<()> {
            Ok(())
        }

        fn read(reader: &mut Reader) -> Result<Self>;
    }
}

use sealed::Record;

impl FileKind {
    /// The kind of object in a file, from its header.
    pub fn of_file(path: impl AsRef<Path>) -> Result<Self> {
        Ok(disk::open(path.as_ref()).map_err(|error| error.about(path.as_ref()))?.header.kind)
    }

    /// The kind of object in the bytes of a file, from its header.
    pub fn of_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Reader::start(bytes, None)?.header.kind)
    }
}

fn save<T: Record>(object: &T, path: &Path, force: bool) -> Result<()> {
    let mut file = NewFile::create(path, T::KIND == FileKind::SecretKey, force)?;
    write(object, &object.preamble(), &mut file)?;
    file.commit()
}

fn write(object: &impl Record, preamble: &Preamble, sink: &mut dyn Write) -> Result<Checksum> {
    let mut writer = Writer::start(sink, preamble)?;
    object.write_data(&mut writer)?;
    writer.finish()
}

fn read<T: Record>(reader: Reader, options: &LoadOptions) -> Result<T> {
    reader.expect_kind(T::KIND)?;
    T::read(&mut reader.with_options(options))
}
