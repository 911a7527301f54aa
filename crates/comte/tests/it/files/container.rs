//! The container of docs/formats.md, written apart from the library's, so that tests can forge any file.

/// A file without its lengths and checksums.
#[derive(Clone)]
pub struct Parts {
    /// The first 80 bytes: magic, version, kind and fingerprints.
    pub start: Vec<u8>,
    pub description: Vec<u8>,
    pub data: Vec<u8>,
}

const CHUNK: usize = 1 << 18;

impl Parts {
    /// Takes a file apart, whatever its checksums and its data's length say.
    pub fn of(file: &[u8]) -> Option<Self> {
        let (header, rest) = file.split_at_checked(128)?;
        let chunks = rest.chunks(CHUNK + 32).flat_map(|chunk| &chunk[..chunk.len().saturating_sub(32)]);
        let mut description: Vec<u8> = chunks.copied().collect();
        let length = u64::from_le_bytes(*header[80..].first_chunk()?).min(description.len() as u64);
        let data = description.split_off(length as usize);
        Some(Self { start: header[..80].to_vec(), description, data })
    }

    /// A file with true lengths and checksums.
    pub fn join(&self) -> Vec<u8> {
        self.join_declaring(self.description.len() as u64, self.data.len() as u64)
    }

    /// A file with true checksums.
    pub fn join_declaring(&self, description_bytes: u64, data_bytes: u64) -> Vec<u8> {
        let mut file = [&self.start[..], &description_bytes.to_le_bytes(), &data_bytes.to_le_bytes()].concat();
        let mut checksum = *blake3::hash(&file).as_bytes();
        file.extend(checksum);
        for chunk in [&self.description[..], &self.data].concat().chunks(CHUNK) {
            checksum = blake3::keyed_hash(&checksum, chunk).into();
            file.extend(chunk.iter().chain(&checksum));
        }
        file
    }

    /// Makes the fingerprint of the parameters that of the description, if it has any.
    pub fn repair_fingerprint(&mut self) -> Option<()> {
        use ciborium::Value;
        fn find<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
            let entries = value.as_map()?;
            let own = entries.iter().find(|entry| entry.0.as_text() == Some(name)).map(|entry| &entry.1);
            own.or_else(|| entries.iter().find_map(|entry| find(&entry.1, name)))
        }
        let description: Value = ciborium::de::from_reader_with_recursion_limit(&self.description[..], 32).ok()?;
        let field = |name| find(find(&description, "parameters")?, name);
        let list = |name| Some(field(name)?.as_array()?.iter().map(Some).collect::<Vec<_>>());
        let levels = field("levels")?.as_array()?.iter().flat_map(|level| ["main", "terminal"].map(|n| find(level, n)));
        let sizes = vec![field("log_degree"), field("scale_bits")];
        let mut hasher = blake3::Hasher::new_derive_key("comte parameters 1");
        for list in [sizes, list("terminal")?, list("main")?, list("auxiliary")?, levels.collect()] {
            hasher.update(&(list.len() as u32).to_le_bytes());
            for word in list {
                hasher.update(&u32::try_from(word?.as_integer()?).ok()?.to_le_bytes());
            }
        }
        self.start[16..48].copy_from_slice(hasher.finalize().as_bytes());
        Some(())
    }
}
