//! Ciphertexts: the residues that all of them have, and the file of a single one.

use std::sync::Arc;

use comte_ckks::keys::KeySetId;
use comte_ckks::mask::Seed;
use comte_ckks::parameters::Description;
use comte_ckks::{Level, Parameters};
use serde::{Deserialize, Serialize};

use super::header::Fingerprints;
use super::keys::SEED_BYTES;
use super::parameters::checked;
use super::{FileKind, Preamble, Reader, Record, Stored, Writer, malformed};
use crate::Result;
use crate::ckks::Ciphertext;
use crate::ckks::range::{Interval, Range};

/// What decides the size of a stored ciphertext.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Form {
    pub level: Level,
    /// Whether a seed stands for its second half.
    pub seeded: bool,
}

impl Form {
    pub fn of(ciphertext: &comte_ckks::Ciphertext) -> Self {
        Self { level: ciphertext.level(), seeded: ciphertext.seed().is_some() }
    }

    pub fn checked(self, parameters: &Parameters) -> Result<Self> {
        if self.level > parameters.top() {
            return Err(malformed(format!("its level {} is above the top, {}", self.level, parameters.top())));
        }
        Ok(self)
    }

    fn words(self, parameters: &Parameters) -> usize {
        parameters.ciphertext_words(self.level) / if self.seeded { 2 } else { 1 }
    }

    pub fn bytes(self, parameters: &Parameters) -> u64 {
        4 * self.words(parameters) as u64 + if self.seeded { SEED_BYTES } else { 0 }
    }

    pub fn read(
        self,
        reader: &mut Reader,
        parameters: &Arc<Parameters>,
        key_set: KeySetId,
    ) -> Result<comte_ckks::Ciphertext> {
        let seed = self.seeded.then(|| reader.array().map(Seed)).transpose()?;
        let words = reader.words(self.words(parameters))?;
        Ok(comte_ckks::Ciphertext::from_parts(parameters.clone(), key_set, self.level, words, seed)?)
    }
}

pub(super) fn write_residues(writer: &mut Writer, ciphertext: &comte_ckks::Ciphertext) -> Result<()> {
    writer.bytes(ciphertext.seed().map_or(&[], |seed| &seed.0))?;
    writer.words(ciphertext.stored_words())
}

#[derive(Serialize, Deserialize)]
struct VectorDescription {
    parameters: Description,
    ciphertext: Form,
    length: usize,
    real: [f64; 2],
    imaginary: [f64; 2],
}

impl Stored for Ciphertext {}

impl Record for Ciphertext {
    const KIND: FileKind = FileKind::Ciphertext;

    fn preamble(&self) -> Preamble {
        let (form, Range { real, imaginary }) = (Form { level: self.level, seeded: self.is_seeded() }, self.range);
        let description = VectorDescription {
            parameters: self.parameters.description().clone(),
            ciphertext: form,
            length: self.length,
            real: [real.low, real.high],
            imaginary: [imaginary.low, imaginary.high],
        };
        let fingerprints = Fingerprints::of_key_set(&self.parameters, self.key_set);
        Preamble::new(Self::KIND, fingerprints, &description, form.bytes(&self.parameters))
    }

    fn write_data(&self, writer: &mut Writer) -> Result<()> {
        write_residues(writer, &*self.host()?)
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        let VectorDescription { parameters, ciphertext, length, real, imaginary } = reader.description()?;
        let parameters = checked(parameters)?;
        let form = ciphertext.checked(&parameters)?;
        let key_set = reader.expect_key_set(&parameters, form.bytes(&parameters))?;
        if !(1..=parameters.slots().count()).contains(&length) {
            return Err(malformed(format!("it claims {length} values in {} slots", parameters.slots().count())));
        }
        let interval =
            |[low, high]: [f64; 2]| Interval::declared(low..=high).map_err(|_| malformed("its range is none"));
        let range = Range { real: interval(real)?, imaginary: interval(imaginary)? };
        Self::from_host(form.read(reader, &parameters, key_set)?, length, range)
    }
}
