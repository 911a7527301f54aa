//! The 128 bytes with which every file starts.

use std::fmt;

use crate::{Error, ErrorKind, Result};

/// The high bit and the line ends show at once when a transfer has taken the file for text.
const MAGIC: [u8; 8] = *b"\x89COMTE\r\n";
pub(super) const HEADER_BYTES: usize = 128;
pub(super) const CHECKSUM_BYTES: usize = 32;
/// The body is cut into chunks of this size, each followed by its checksum.
pub(super) const CHUNK_BYTES: usize = 1 << 18;
/// No file is longer, so sums of lengths cannot overflow.
const LONGEST: u64 = 1 << 44;

/// The version of one file's format. Each kind stays at the oldest that can hold it, which older releases can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    One = 1,
    Two = 2,
}

/// What a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FileKind {
    /// [`ckks::Parameters`](crate::ckks::Parameters).
    Parameters = 1,
    /// A [`ckks::SecretKey`](crate::ckks::SecretKey).
    SecretKey = 2,
    /// A [`ckks::PublicKey`](crate::ckks::PublicKey).
    PublicKey = 3,
    /// [`ckks::EvaluationKeys`](crate::ckks::EvaluationKeys).
    EvaluationKeys = 4,
    /// A [`ckks::Ciphertext`](crate::ckks::Ciphertext).
    Ciphertext = 5,
    /// A [`ckks::Polynomial`](crate::ckks::Polynomial).
    Polynomial = 6,
    /// A [`ckks::Matrix`](crate::ckks::Matrix).
    Matrix = 7,
    /// A compiled program.
    Program = 8,
    /// The client's part of a program.
    ClientSpec = 9,
    /// A program's encrypted inputs or results, for one sample or more.
    Encrypted = 10,
}

impl FileKind {
    const NAMES: [(Self, &str); 10] = [
        (Self::Parameters, "parameters"),
        (Self::SecretKey, "a secret key"),
        (Self::PublicKey, "a public key"),
        (Self::EvaluationKeys, "evaluation keys"),
        (Self::Ciphertext, "a ciphertext"),
        (Self::Polynomial, "a polynomial"),
        (Self::Matrix, "a matrix"),
        (Self::Program, "a compiled model"),
        (Self::ClientSpec, "a model's client part"),
        (Self::Encrypted, "a model's encrypted data"),
    ];

    /// The newest version of its format that this release reads.
    fn newest_version(self) -> Version {
        match self {
            Self::EvaluationKeys | Self::Program | Self::ClientSpec | Self::Encrypted => Version::Two,
            _ => Version::One,
        }
    }

    /// The kind that a file's first bytes claim, whether or not it is whole.
    pub(super) fn claimed_by(start: &[u8]) -> Option<Self> {
        let code = u32::from_le_bytes(*start.strip_prefix(&MAGIC)?.get(4..)?.first_chunk()?);
        Self::NAMES.iter().map(|entry| entry.0).find(|&kind| kind as u32 == code)
    }
}

impl fmt::Display for FileKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(Self::NAMES[*self as usize - 1].1)
    }
}

/// What an object belongs to. Each is zero where it does not apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fingerprints {
    pub parameters: [u8; 32],
    pub key_set: [u8; 16],
    pub model: [u8; 16],
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub version: Version,
    pub kind: FileKind,
    pub fingerprints: Fingerprints,
    pub description_bytes: u64,
    pub data_bytes: u64,
}

impl Header {
    /// The length of the whole file.
    pub fn file_bytes(&self) -> u64 {
        let body = self.description_bytes + self.data_bytes;
        HEADER_BYTES as u64 + body + body.div_ceil(CHUNK_BYTES as u64) * CHECKSUM_BYTES as u64
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let Fingerprints { parameters, key_set, model } = &self.fingerprints;
        let fields: [&[u8]; 8] = [
            &MAGIC,
            &(self.version as u32).to_le_bytes(),
            &(self.kind as u32).to_le_bytes(),
            parameters,
            key_set,
            model,
            &self.description_bytes.to_le_bytes(),
            &self.data_bytes.to_le_bytes(),
        ];
        let fields = fields.concat();
        [&fields[..], blake3::hash(&fields).as_bytes()].concat()
    }

    /// Checks the start of a file: [`HEADER_BYTES`], or all that there is.
    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        if bytes.is_empty() {
            return Err(format_error("it is empty; write or copy it again"));
        }
        if !MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]) {
            return Err(format_error("it is not one of Comte's files; give a file that Comte wrote"));
        }
        let bytes = bytes.first_chunk().ok_or_else(|| truncated(bytes.len() as u64, HEADER_BYTES as u64))?;
        let version = u32::from_le_bytes(field(bytes, 8));
        let kind = FileKind::claimed_by(bytes);
        let newest = kind.map_or(Version::Two, FileKind::newest_version) as u32;
        if version > newest {
            return Err(format_error(format!(
                "it has format version {version}, newer than the {newest} that this release reads; upgrade Comte"
            )));
        }
        let [description_bytes, data_bytes] = [80, 88].map(|at| u64::from_le_bytes(field(bytes, at)));
        let length = description_bytes.max(data_bytes);
        if length > LONGEST {
            return Err(format_error(format!("it declares an impossible length of {length} bytes; get another copy")));
        }
        let (fields, checksum) = bytes.split_at(HEADER_BYTES - CHECKSUM_BYTES);
        if blake3::hash(fields) != *checksum || version == 0 {
            return Err(damaged(0));
        }
        let unknown = || format_error("it holds a kind of object that this release does not know; upgrade Comte");
        let fingerprints =
            Fingerprints { parameters: field(bytes, 16), key_set: field(bytes, 48), model: field(bytes, 64) };
        let version = if version == Version::One as u32 { Version::One } else { Version::Two };
        Ok(Self { version, kind: kind.ok_or_else(unknown)?, fingerprints, description_bytes, data_bytes })
    }
}

fn field<const BYTES: usize>(header: &[u8; HEADER_BYTES], at: usize) -> [u8; BYTES] {
    std::array::from_fn(|index| header[at + index])
}

pub(super) fn format_error(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Format, message)
}

pub(super) fn truncated(found: u64, declared: u64) -> Error {
    format_error(format!("it is truncated: {found} of its {declared} bytes are there; copy it again"))
}

pub(super) fn damaged(from: u64) -> Error {
    format_error(format!("it is damaged: the bytes from {from} on do not match their checksum; get another copy"))
}

/// For a file whose checksums hold, and whose content breaks a rule.
pub(crate) fn malformed(reason: impl fmt::Display) -> Error {
    format_error(format!("it is malformed: {reason}; have Comte write it again"))
}
