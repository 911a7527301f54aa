//! Secret, public and evaluation keys. The last are written and read one key at a time, and master keys take version 2.

use std::collections::BTreeSet;
use std::sync::Arc;

use comte_ckks::keys::{KeySetId, KeySpec, SwitchingKey};
use comte_ckks::mask::Seed;
use comte_ckks::parameters::Description;
use comte_ckks::{Parameters, client};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::header::{Fingerprints, Version};
use super::parameters::{Bare, checked};
use super::{FileKind, Preamble, Reader, Record, Stored, Writer, malformed};
use crate::Result;
use crate::ckks::{EvaluationKeys, PublicKey, SecretKey};

pub(super) const SEED_BYTES: u64 = size_of::<Seed>() as u64;

impl Stored for SecretKey {}

impl Record for SecretKey {
    const KIND: FileKind = FileKind::SecretKey;

    fn preamble(&self) -> Preamble {
        let parameters = self.0.parameters();
        let fingerprints = Fingerprints::of_key_set(parameters, self.0.key_set());
        Preamble::new(Self::KIND, fingerprints, &Bare::of(parameters), parameters.degree() as u64)
    }

    fn write_data(&self, writer: &mut Writer) -> Result<()> {
        let bytes: Vec<u8> = self.0.expose_coefficients().iter().map(|&value| value as u8).collect();
        writer.bytes(&Zeroizing::new(bytes))
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        let parameters = checked(reader.description::<Bare>()?.parameters)?;
        let key_set = reader.expect_key_set(&parameters, parameters.degree() as u64)?;
        let mut coefficients = Zeroizing::new(Vec::with_capacity(parameters.degree()));
        reader.pieces(parameters.degree() as u64, |piece| {
            coefficients.extend(piece.iter().map(|&byte| i64::from(byte as i8)));
        })?;
        Ok(Self(client::SecretKey::from_parts(parameters, key_set, coefficients)?))
    }
}

fn public_key_bytes(parameters: &Parameters) -> u64 {
    SEED_BYTES + 4 * client::PublicKey::stored_words(parameters) as u64
}

impl Stored for PublicKey {}

impl Record for PublicKey {
    const KIND: FileKind = FileKind::PublicKey;

    fn preamble(&self) -> Preamble {
        let parameters = self.0.parameters();
        let fingerprints = Fingerprints::of_key_set(parameters, self.0.key_set());
        Preamble::new(Self::KIND, fingerprints, &Bare::of(parameters), public_key_bytes(parameters))
    }

    fn write_data(&self, writer: &mut Writer) -> Result<()> {
        writer.bytes(&self.0.seed().0)?;
        writer.words(self.0.words())
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        let parameters = checked(reader.description::<Bare>()?.parameters)?;
        let key_set = reader.expect_key_set(&parameters, public_key_bytes(&parameters))?;
        let (seed, words) = (Seed(reader.array()?), reader.words(client::PublicKey::stored_words(&parameters))?);
        Ok(Self(client::PublicKey::from_parts(parameters, key_set, seed, words)?))
    }
}

#[derive(Serialize, Deserialize)]
struct KeysDescription {
    parameters: Description,
    keys: Vec<KeySpec>,
}

/// What a file of evaluation keys holds, apart from their residues.
pub(crate) struct KeyList {
    pub parameters: Arc<Parameters>,
    pub key_set: KeySetId,
    pub specs: Vec<KeySpec>,
}

impl KeyList {
    /// Reads as far as the first key. Each key's modulus is checked against the security bound.
    pub(super) fn read(reader: &mut Reader) -> Result<Self> {
        reader.expect_kind(FileKind::EvaluationKeys)?;
        let KeysDescription { parameters, keys } = reader.description()?;
        let parameters = checked(parameters)?;
        match reader.header.version {
            Version::One => check_specs(&parameters, &keys)?,
            Version::Two if parameters.master_keys().as_ref() == Some(&keys) => {}
            Version::Two => return Err(malformed("it lists other master keys than its parameters have room for")),
        }
        let key_set = reader.expect_key_set(&parameters, stored_bytes(&parameters, &keys))?;
        Ok(Self { parameters, key_set, specs: keys })
    }

    /// The keys that follow it, one at a time.
    pub(super) fn keys(&self, reader: &mut Reader) -> impl Iterator<Item = Result<SwitchingKey>> {
        self.specs.iter().map(|spec| read_key(reader, &self.parameters, spec))
    }

    pub(super) fn preamble(&self) -> Preamble {
        let description =
            KeysDescription { parameters: self.parameters.description().clone(), keys: self.specs.clone() };
        let fingerprints = Fingerprints::of_key_set(&self.parameters, self.key_set);
        Preamble::new(FileKind::EvaluationKeys, fingerprints, &description, stored_bytes(&self.parameters, &self.specs))
            .in_version(if are_master_keys(&self.specs) { Version::Two } else { Version::One })
    }
}

pub(crate) fn stored_bytes(parameters: &Parameters, specs: &[KeySpec]) -> u64 {
    specs.iter().map(|spec| spec.stored_bytes(parameters)).sum()
}

pub(super) fn are_master_keys(specs: &[KeySpec]) -> bool {
    specs.iter().any(|spec| spec.kind.is_master())
}

/// Checks a list of keys that a program uses.
pub(super) fn check_specs(parameters: &Parameters, specs: &[KeySpec]) -> Result<()> {
    specs.iter().try_for_each(|spec| spec.validate(parameters))?;
    if specs.iter().collect::<BTreeSet<_>>().len() < specs.len() {
        return Err(malformed("it lists a key twice"));
    }
    if are_master_keys(specs) {
        return Err(malformed("it lists a master key among others"));
    }
    Ok(())
}

pub(super) fn read_key(reader: &mut Reader, parameters: &Parameters, spec: &KeySpec) -> Result<SwitchingKey> {
    let seed = Seed(reader.array()?);
    let words = reader.words(spec.stored_words(parameters))?;
    Ok(SwitchingKey::from_parts(parameters, spec.clone(), seed, words)?)
}

pub(super) fn write_key(writer: &mut Writer, key: &SwitchingKey) -> Result<()> {
    writer.bytes(&key.seed().0)?;
    writer.words(key.words())
}

impl Stored for EvaluationKeys {}

impl Record for EvaluationKeys {
    const KIND: FileKind = FileKind::EvaluationKeys;

    fn preamble(&self) -> Preamble {
        KeyList { parameters: self.0.parameters.clone(), key_set: self.0.key_set, specs: self.specs() }.preamble()
    }

    fn write_data(&self, writer: &mut Writer) -> Result<()> {
        self.0.keys.iter().try_for_each(|key| write_key(writer, key))
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        let list = KeyList::read(reader)?;
        let keys = list.keys(reader).collect::<Result<_>>()?;
        Ok(Self(comte_ckks::keys::EvaluationKeys { parameters: list.parameters, key_set: list.key_set, keys }))
    }
}
