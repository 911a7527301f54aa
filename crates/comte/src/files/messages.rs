//! Files as the messages of `comte serve`: their sizes, their checks on arrival, and the names of key sets.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::str::FromStr;

use comte_ckks::Level;
use comte_ckks::keys::KeySetId;

use super::ciphertexts::Form;
use super::encrypted::Outline;
use super::stream::{unreadable, unwritable};
use super::{Checksum, Preamble, Reader, Record, Stored, disk};
use crate::ckks::EvaluationKeys;
use crate::{ClientSpec, Encrypted, Error, ErrorKind, Result};

/// What a description may grow by when another encoder writes it.
const SLACK_BYTES: u64 = 4096;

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

/// Not part of the public interface: the most that each of a program's messages can take.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct MessageBytes {
    pub keys: u64,
    pub inputs: u64,
    pub results: u64,
}

/// Not part of the public interface: for the command's server and for its client.
#[doc(hidden)]
impl ClientSpec {
    pub fn message_bytes(&self) -> MessageBytes {
        let sample = |levels: Vec<Level>, labels| {
            let forms = levels.into_iter().map(|level| Form { level, seeded: false }).collect();
            let (parameters, key_set) = (self.parameters.clone(), KeySetId([0; 16]));
            Outline { parameters, key_set, model: self.model, results: false, forms, labels }.preamble(1)
        };
        let bytes = |preamble: Preamble| preamble.header.file_bytes() + SLACK_BYTES;
        let [inputs, results] = self.inner.ciphertext_levels();
        let inputs = bytes(sample(inputs, self.input_labels().into()));
        let results = bytes(sample(results, self.result_labels()));
        let master_keys = self.master_key_specs().unwrap_or_default();
        let keys = bytes(self.key_list(&self.inner.keys).preamble()).max(bytes(self.key_list(&master_keys).preamble()));
        MessageBytes { keys, inputs, results }
    }

    /// Checks one sample's inputs.
    pub fn receive_inputs(&self, bytes: &[u8]) -> Result<Encrypted> {
        let inputs = Encrypted::from_bytes(bytes)?;
        self.check_inputs(&inputs).map(|()| inputs)
    }

    /// Checks that they are this program's inputs.
    pub fn check_inputs(&self, inputs: &Encrypted) -> Result<()> {
        self.check_part(inputs)
    }

    /// Checks every key of a file of `length` bytes, copying it to `sink` on the way.
    pub fn receive_keys(&self, source: impl Read + Send, length: u64, sink: &mut (dyn Write + Send)) -> Result<KeyId> {
        let mut reader = Reader::start(Copied { source, sink }, Some(length))?;
        self.read_key_list(&mut reader)?.keys(&mut reader).try_for_each(|key| key.map(drop))?;
        Ok(KeyId::of(&reader))
    }

    /// The id and the length of these keys' file, if they are the program's.
    pub fn identify_keys(&self, keys: &EvaluationKeys) -> Result<(KeyId, u64)> {
        self.check_keys(&keys.0.parameters, &keys.specs())?;
        keys.identify()
    }

    /// The same for a file, of which only the ends are read.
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
