//! Files as the messages of `comte serve`: their sizes, their checks on arrival, and the names of key sets.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use comte_ckks::Level;
use comte_ckks::keys::KeySetId;

use super::ciphertexts::Form;
use super::encrypted::Outline;
use super::stream::{unreadable, unwritable};
use super::{Checksum, Preamble, Reader, Record, disk};
use crate::ckks::EvaluationKeys;
use crate::{ClientSpec, Encrypted, Error, ErrorKind, Result};

/// What a description may grow by when another encoder writes it.
const SLACK_BYTES: u64 = 4096;

/// What is allowed for each label of another program's results, whose names are not known.
const LABEL_BYTES: u64 = 1024;

/// The name under which a server keeps a set of evaluation keys: the checksum that ends their file.
///
/// Nobody can guess it without the keys, nor give it to other keys. Whoever knows it can have the server use or delete
/// them, so keep it private. It displays, and parses, as 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct KeyId(Checksum);

impl KeyId {
    /// Of a file of keys that has been read to its end.
    pub(super) fn of(reader: &Reader) -> Self {
        Self(reader.checksum())
    }
}

impl EvaluationKeys {
    /// The id and the length of their file.
    pub(super) fn identify(&self) -> Result<(KeyId, u64)> {
        let preamble = self.preamble();
        Ok((KeyId(super::write(self, &preamble, &mut io::sink())?), preamble.header.file_bytes()))
    }
}

impl fmt::Display for KeyId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&hexadecimal(&self.0))
    }
}

impl fmt::Debug for KeyId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "KeyId({}..)", hexadecimal(&self.0[..4]))
    }
}

impl FromStr for KeyId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refusal = |_| Error::new(ErrorKind::Input, "that is not the id of a key set; give 64 hexadecimal digits");
        Ok(Self(blake3::Hash::from_hex(text).map_err(refusal)?.into()))
    }
}

pub(super) fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The most that each of a program's files can take, so that a server or a client can refuse a longer one unread.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct MessageBytes {
    /// One client's keys.
    pub keys: u64,
    /// The inputs of one run, in one file or in several.
    pub inputs: u64,
    /// The results of one run.
    pub results: u64,
}

impl ClientSpec {
    /// The most that its keys, inputs and results can take as files.
    pub fn message_bytes(&self) -> MessageBytes {
        let sample = |levels: Vec<Level>, labels| {
            let forms = levels.into_iter().map(|level| Form { level, seeded: false }).collect();
            let (parameters, key_set) = (self.parameters.clone(), KeySetId([0; 16]));
            Outline { parameters, key_set, model: self.model, results: false, forms, labels }.preamble(1)
        };
        let bytes = |preamble: Preamble| preamble.header.file_bytes() + SLACK_BYTES;
        let [inputs, results] = self.inner.ciphertext_levels();
        let results = bytes(sample(results, self.result_labels()));
        // Each input may come in a file of its own, and one that takes an output comes with all the results of that run.
        let further_files =
            self.inner.inputs.len().saturating_sub(1) as u64 * bytes(sample(Vec::new(), Arc::default()));
        let carried = if self.result_labels().is_empty() { 0 } else { results };
        let given = self.inner.sources().iter().filter(|source| source.model.is_some()).map(|source| {
            bytes(sample(source.levels.clone(), Arc::default())) + source.levels.len() as u64 * LABEL_BYTES
        });
        let inputs = bytes(sample(inputs, self.input_labels().into())) + further_files + carried + given.sum::<u64>();
        let master_keys = self.master_key_specs().unwrap_or_default();
        let keys = bytes(self.key_list(&self.inner.keys).preamble()).max(bytes(self.key_list(&master_keys).preamble()));
        MessageBytes { keys, inputs, results }
    }

    /// Checks that they are inputs of this program. That takes no keys and no device.
    pub fn check_inputs(&self, inputs: &Encrypted) -> Result<()> {
        self.check_part(inputs)
    }

    /// Checks a file of the program's keys as it streams in, copies it to `sink`, and returns its id.
    ///
    /// The file must have `length` bytes. One key is held at a time. After an error, discard what `sink` has received.
    pub fn receive_keys(&self, source: impl Read + Send, length: u64, sink: &mut (dyn Write + Send)) -> Result<KeyId> {
        let mut reader = Reader::start(Copied { source, sink }, Some(length))?;
        self.read_key_list(&mut reader)?.keys(&mut reader).try_for_each(|key| key.map(drop))?;
        Ok(KeyId::of(&reader))
    }

    /// The id and the length of these keys' file, if they are the program's.
    #[cfg(feature = "remote")]
    pub(crate) fn identify_keys(&self, keys: &EvaluationKeys) -> Result<(KeyId, u64)> {
        self.check_keys(&keys.0.parameters, &keys.specs())?;
        keys.identify()
    }

    /// Not part of the public interface: the same for a file, of which only the ends are read.
    #[doc(hidden)]
    pub fn identify_key_file(&self, path: &Path) -> Result<(KeyId, u64)> {
        let identify = || {
            self.read_key_list(&mut disk::open(path)?)?;
            let (mut file, mut checksum) = (File::open(path).map_err(unreadable)?, Checksum::default());
            let before = file.seek(SeekFrom::End(-(checksum.len() as i64))).map_err(unreadable)?;
            file.read_exact(&mut checksum).map_err(unreadable)?;
            Ok((KeyId(checksum), before + checksum.len() as u64))
        };
        identify().map_err(|error: Error| error.about(path))
    }
}

struct Copied<'a, R> {
    source: R,
    sink: &'a mut (dyn Write + Send),
}

impl<R: Read> Read for Copied<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.sink.write_all(&buffer[..count]).map_err(|error| io::Error::other(unwritable(error)))?;
        Ok(count)
    }
}
