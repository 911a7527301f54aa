//! A file's body as a stream: a description in CBOR, then data, in checksummed chunks.
//!
//! Each checksum is the BLAKE3 hash of its chunk, keyed by the checksum before it. A chunk is checked before any of it
//! is used, and the last checksum stands for the whole file.

use std::fs::File;
use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;
use zeroize::Zeroizing;

use super::disk::Cursor;
use super::header::{
    CHECKSUM_BYTES, CHUNK_BYTES, FileKind, Fingerprints, HEADER_BYTES, Header, Version, damaged, format_error,
    malformed, truncated,
};
use super::options::LoadOptions;
use crate::{Error, ErrorKind, Result};

/// The hash that ends a file and stands for all of it.
pub(crate) type Checksum = [u8; CHECKSUM_BYTES];

/// Beyond this, memory is taken only as the words arrive.
const WORDS_RESERVED: usize = 1 << 24;

/// A file's header and description, which are known before any of its data.
pub struct Preamble {
    pub(super) header: Header,
    description: Vec<u8>,
}

impl Preamble {
    pub(super) fn new(
        kind: FileKind,
        fingerprints: Fingerprints,
        description: &impl Serialize,
        data_bytes: u64,
    ) -> Self {
        let description = encode(description);
        let description_bytes = description.len() as u64;
        Self {
            header: Header { version: Version::One, kind, fingerprints, description_bytes, data_bytes },
            description,
        }
    }

    pub(super) fn in_version(mut self, version: Version) -> Self {
        self.header.version = version;
        self
    }
}

/// A description's bytes.
pub(crate) fn encode(description: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(description, &mut bytes).expect("plain data can be written to memory");
    bytes
}

/// Writes one object.
pub struct Writer<'a> {
    sink: &'a mut dyn Write,
    pub(super) version: Version,
    chunk: Zeroizing<Vec<u8>>,
    checksum: Checksum,
    /// The bytes of the body that are still to come.
    left: u64,
}

impl<'a> Writer<'a> {
    pub(super) fn start(sink: &'a mut dyn Write, Preamble { header, description }: &Preamble) -> Result<Self> {
        let (bytes, left) = (header.encode(), header.description_bytes + header.data_bytes);
        sink.write_all(&bytes).map_err(unwritable)?;
        let mut writer =
            Self { sink, version: header.version, chunk: chunk_buffer(left), checksum: last_checksum(&bytes), left };
        writer.bytes(description)?;
        Ok(writer)
    }

    pub(super) fn bytes(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.left = self.left.checked_sub(bytes.len() as u64).ok_or_else(other_length)?;
        while !bytes.is_empty() {
            let (now, later) = bytes.split_at(bytes.len().min(CHUNK_BYTES - self.chunk.len()));
            self.chunk.extend_from_slice(now);
            bytes = later;
            if self.chunk.len() == CHUNK_BYTES || (self.left == 0 && bytes.is_empty()) {
                self.checksum = blake3::keyed_hash(&self.checksum, &self.chunk).into();
                self.chunk.extend_from_slice(&self.checksum);
                self.sink.write_all(&self.chunk).map_err(unwritable)?;
                self.chunk.clear();
            }
        }
        Ok(())
    }

    pub(super) fn words(&mut self, words: &[u32]) -> Result<()> {
        let mut bytes = [[0; 4]; 1024];
        words.chunks(bytes.len()).try_for_each(|words| {
            bytes.iter_mut().zip(words).for_each(|(bytes, word)| *bytes = word.to_le_bytes());
            self.bytes(bytes[..words.len()].as_flattened())
        })
    }

    pub(super) fn finish(self) -> Result<Checksum> {
        if self.left > 0 {
            return Err(other_length());
        }
        self.sink.flush().map_err(unwritable)?;
        Ok(self.checksum)
    }
}

/// Reads one object, and not a byte beyond it.
pub struct Reader<'a> {
    source: Box<dyn Read + Send + 'a>,
    pub(super) header: Header,
    pub(super) options: LoadOptions,
    chunk: Zeroizing<Vec<u8>>,
    /// How much of the chunk has been handed out.
    used: usize,
    checksum: Checksum,
    /// How much of the file has been read.
    offset: u64,
}

impl<'a> Reader<'a> {
    /// Reads the header. `length` is that of the whole source, where it is known.
    pub(crate) fn start(mut source: impl Read + Send + 'a, length: Option<u64>) -> Result<Self> {
        let mut bytes = Vec::new();
        source.by_ref().take(HEADER_BYTES as u64).read_to_end(&mut bytes).map_err(unreadable)?;
        let header = Header::decode(&bytes)?;
        match (length, header.file_bytes()) {
            (Some(length), declared) if length < declared => Err(truncated(length, declared)),
            (Some(length), declared) if length > declared => {
                Err(format_error(format!("it has {} bytes after its end; copy it again", length - declared)))
            }
            _ => Ok(Self::at_chunk(source, header, HEADER_BYTES as u64, last_checksum(&bytes))),
        }
    }

    /// Reads from `start` bytes into the data of a file whose header is known. Its first chunk is checked against the
    /// checksum that the file has before it, so readers that cover the whole file between them check every link.
    pub(super) fn within_data(file: &'a File, header: Header, start: u64) -> Result<Self> {
        let in_body = header.description_bytes + start;
        let offset = HEADER_BYTES as u64 + in_body / CHUNK_BYTES as u64 * (CHUNK_BYTES + CHECKSUM_BYTES) as u64;
        let mut source = Cursor { file, offset: offset - CHECKSUM_BYTES as u64 };
        let mut checksum = Checksum::default();
        source.read_exact(&mut checksum).map_err(unreadable)?;
        let mut reader = Self::at_chunk(source, header, offset, checksum);
        reader.pieces(in_body % CHUNK_BYTES as u64, |_| ()).map(|()| reader)
    }

    fn at_chunk(source: impl Read + Send + 'a, header: Header, offset: u64, checksum: Checksum) -> Self {
        let chunk = chunk_buffer(header.description_bytes + header.data_bytes);
        Self { source: Box::new(source), header, options: LoadOptions::new(), chunk, used: 0, checksum, offset }
    }

    pub(super) fn with_options(self, options: &LoadOptions) -> Self {
        Self { options: options.clone(), ..self }
    }

    pub(super) fn expect_kind(&self, kind: FileKind) -> Result<()> {
        if self.header.kind == kind {
            return Ok(());
        }
        Err(format_error(format!("it holds {}, not {kind}; give the right file", self.header.kind)))
    }

    /// Parses the description, which must come first.
    pub(super) fn description<T: DeserializeOwned>(&mut self) -> Result<T> {
        let Header { kind, description_bytes, .. } = self.header;
        // In version 1, weights and layouts are part of a description. Parameters and a list of keys are small.
        let most: u64 = match kind {
            FileKind::Program | FileKind::Matrix => 1 << 35,
            FileKind::ClientSpec => 1 << 32,
            _ => 1 << 24,
        };
        if description_bytes > most {
            return Err(malformed(format!("it declares a length of {description_bytes} bytes to describe {kind}")));
        }
        let mut bytes = Vec::new();
        self.pieces(description_bytes, |piece| bytes.extend_from_slice(piece))?;
        let mut rest = &bytes[..];
        match ciborium::de::from_reader_with_recursion_limit(&mut rest, 32) {
            Ok(description) if rest.is_empty() => Ok(description),
            Err(ciborium::de::Error::Semantic(_, reason)) => {
                let reason: String = reason.chars().take(120).collect();
                Err(malformed(format!("its description does not fit its kind ({reason})")))
            }
            _ => Err(malformed("its description is not one CBOR value")),
        }
    }

    /// Holds the header to what the description implies, before any data is read.
    pub(super) fn expect(&self, fingerprints: Fingerprints, data_bytes: u64) -> Result<()> {
        self.expect_fingerprints(fingerprints)?;
        self.expect_data(data_bytes)
    }

    pub(super) fn expect_fingerprints(&self, fingerprints: Fingerprints) -> Result<()> {
        if self.header.fingerprints != fingerprints {
            return Err(malformed("its fingerprints are not those of its description"));
        }
        Ok(())
    }

    pub(super) fn expect_data(&self, data_bytes: u64) -> Result<()> {
        let declared = self.header.data_bytes;
        if declared != data_bytes {
            return Err(malformed(format!(
                "it declares a length of {declared} bytes of data, and its description needs {data_bytes}"
            )));
        }
        Ok(())
    }

    pub(super) fn array<const BYTES: usize>(&mut self) -> Result<[u8; BYTES]> {
        let mut bytes = [0; BYTES];
        self.fill(&mut bytes).map(|()| bytes)
    }

    pub(super) fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        let mut filled = 0;
        self.pieces(bytes.len() as u64, |piece| {
            bytes[filled..][..piece.len()].copy_from_slice(piece);
            filled += piece.len();
        })
    }

    pub(super) fn words(&mut self, count: usize) -> Result<Vec<u32>> {
        let mut words = Vec::with_capacity(count.min(WORDS_RESERVED));
        while words.len() < count {
            let whole = ((self.chunk.len() - self.used) / 4).min(count - words.len());
            if whole == 0 {
                words.push(u32::from_le_bytes(self.array()?));
            }
            self.pieces(4 * whole as u64, |piece| {
                words.extend(piece.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)));
            })?;
        }
        Ok(words)
    }

    /// Hands the next `count` bytes to `take`, as they lie in chunks.
    pub(super) fn pieces(&mut self, mut count: u64, mut take: impl FnMut(&[u8])) -> Result<()> {
        while count > 0 {
            if self.used == self.chunk.len() {
                self.next_chunk()?;
            }
            let length = count.min((self.chunk.len() - self.used) as u64);
            take(&self.chunk[self.used..][..length as usize]);
            self.used += length as usize;
            count -= length;
        }
        Ok(())
    }

    /// The checksum of all that has been read.
    pub(super) fn checksum(&self) -> Checksum {
        self.checksum
    }

    fn next_chunk(&mut self) -> Result<()> {
        let declared = self.header.file_bytes();
        let wanted = (declared - self.offset).min((CHUNK_BYTES + CHECKSUM_BYTES) as u64);
        if wanted == 0 {
            return Err(malformed("it ends before its data does"));
        }
        self.chunk.clear();
        self.used = 0;
        let found = self.source.by_ref().take(wanted).read_to_end(&mut self.chunk).map_err(unreadable)? as u64;
        if found < wanted {
            return Err(truncated(self.offset + found, declared));
        }
        let stored = last_checksum(&self.chunk);
        self.chunk.truncate(wanted as usize - CHECKSUM_BYTES);
        if blake3::keyed_hash(&self.checksum, &self.chunk) != stored {
            return Err(damaged(self.offset));
        }
        (self.checksum, self.offset) = (stored, self.offset + wanted);
        Ok(())
    }
}

/// It never moves, so wiping it leaves no copy of a secret.
fn chunk_buffer(body_bytes: u64) -> Zeroizing<Vec<u8>> {
    Zeroizing::new(Vec::with_capacity(body_bytes.min(CHUNK_BYTES as u64) as usize + CHECKSUM_BYTES))
}

fn last_checksum(bytes: &[u8]) -> Checksum {
    bytes.last_chunk().copied().unwrap_or_default()
}

fn other_length() -> Error {
    Error::new(ErrorKind::Input, "the samples were not as many as announced; give an iterator of exact length")
}

pub(super) fn unreadable(error: io::Error) -> Error {
    described(error, "cannot read it", "check that it exists and can be read")
}

pub(super) fn unwritable(error: io::Error) -> Error {
    described(error, "cannot write it", "check that its folder exists, is writable and has room")
}

/// A source or a sink may have wrapped an error of ours, which says it better.
fn described(error: io::Error, what: &str, remedy: &str) -> Error {
    error.downcast().unwrap_or_else(|error| Error::new(ErrorKind::Io, format!("{what}: {error}; {remedy}")))
}
