//! A program's encrypted inputs or results. One file holds one sample or many, which stream one at a time.
//!
//! Labels take version 2, so whole inputs and plain results stay readable by the first release.

use std::path::Path;
use std::sync::Arc;

use comte_ckks::Parameters;
use comte_ckks::keys::KeySetId;
use comte_ckks::parameters::Description;
use comte_compiler::Label;
use serde::{Deserialize, Serialize};

use super::ciphertexts::{Form, write_residues};
use super::header::{Fingerprints, Version};
use super::labels::StoredLabel;
use super::parameters::checked;
use super::{FileKind, ModelId, NewFile, Preamble, Reader, Record, Stored, Writer, disk, malformed};
use crate::{Encrypted, Error, ErrorKind, Result};

#[derive(Serialize, Deserialize)]
struct SamplesDescription {
    parameters: Description,
    results: bool,
    samples: usize,
    /// Those of each sample.
    ciphertexts: Vec<Form>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    labels: Vec<StoredLabel>,
}

/// What all the samples of a file share.
#[derive(PartialEq)]
pub(super) struct Outline {
    pub parameters: Arc<Parameters>,
    pub key_set: KeySetId,
    pub model: ModelId,
    pub results: bool,
    pub forms: Vec<Form>,
    pub labels: Arc<[Label]>,
}

impl Outline {
    fn of(sample: &Encrypted) -> Self {
        let first = &sample.ciphertexts[0];
        Self {
            parameters: first.parameters().clone(),
            key_set: first.key_set(),
            model: sample.model,
            results: sample.is_output,
            forms: sample.ciphertexts.iter().map(Form::of).collect(),
            labels: sample.labels.clone(),
        }
    }

    /// Reads as far as the first sample, and returns their number too.
    pub fn read(reader: &mut Reader) -> Result<(Self, usize)> {
        reader.expect_kind(FileKind::Encrypted)?;
        let SamplesDescription { parameters, results, samples, ciphertexts, labels } = reader.description()?;
        if samples == 0 || ciphertexts.is_empty() {
            return Err(malformed("it holds no ciphertext"));
        }
        if labels.is_empty() != (reader.header.version == Version::One) {
            return Err(malformed("its labels do not fit its version"));
        }
        let labels = StoredLabel::checked(labels, ciphertexts.len())?.into();
        let (parameters, Fingerprints { key_set, model, .. }) = (checked(parameters)?, reader.header.fingerprints);
        let forms = ciphertexts.into_iter().map(|form| form.checked(&parameters)).collect::<Result<_>>()?;
        let outline = Self { parameters, key_set: KeySetId(key_set), model, results, forms, labels };
        reader.expect(outline.fingerprints(), outline.data_bytes(samples))?;
        Ok((outline, samples))
    }

    pub fn read_sample(&self, reader: &mut Reader) -> Result<Encrypted> {
        let ciphertexts = self.forms.iter().map(|form| form.read(reader, &self.parameters, self.key_set));
        let ciphertexts = ciphertexts.collect::<Result<_>>()?;
        Ok(Encrypted { ciphertexts, is_output: self.results, model: self.model, labels: self.labels.clone() })
    }

    pub fn preamble(&self, samples: usize) -> Preamble {
        let (parameters, ciphertexts) = (self.parameters.description().clone(), self.forms.clone());
        let labels = self.labels.iter().map(StoredLabel::of).collect();
        let description = SamplesDescription { parameters, results: self.results, samples, ciphertexts, labels };
        Preamble::new(FileKind::Encrypted, self.fingerprints(), &description, self.data_bytes(samples))
            .in_version(if self.labels.is_empty() { Version::One } else { Version::Two })
    }

    fn fingerprints(&self) -> Fingerprints {
        Fingerprints { model: self.model, ..Fingerprints::of_key_set(&self.parameters, self.key_set) }
    }

    fn data_bytes(&self, samples: usize) -> u64 {
        self.forms.iter().map(|form| form.bytes(&self.parameters)).sum::<u64>().saturating_mul(samples as u64)
    }
}

impl Encrypted {
    /// Writes many samples to one file, as they are made. The first error stops it and leaves no file.
    ///
    /// They must be of one program and one key, and all inputs or all results.
    pub fn save_all<E: From<Error>>(
        path: impl AsRef<Path>,
        samples: impl IntoIterator<Item = std::result::Result<Self, E>, IntoIter: ExactSizeIterator>,
    ) -> std::result::Result<(), E> {
        let refusal = |message| Error::new(ErrorKind::Input, message).about(path.as_ref());
        let (mut file, mut samples) = (NewFile::create(path.as_ref(), false, false)?, samples.into_iter());
        let count = samples.len();
        let first = samples.next().ok_or_else(|| refusal("there is no sample to write; give at least one"))??;
        let outline = Outline::of(&first);
        let mut writer = Writer::start(&mut file, &outline.preamble(count))?;
        for sample in std::iter::once(Ok(first)).chain(samples) {
            let sample = sample?;
            if Outline::of(&sample) != outline {
                return Err(refusal("the samples differ in program, key or role; write them to separate files").into());
            }
            sample.write_data(&mut writer)?;
        }
        writer.finish()?;
        Ok(file.commit()?)
    }

    /// The samples of a file, each read and checked when it is asked for.
    pub fn load_all<P: AsRef<Path>>(path: P) -> Result<impl ExactSizeIterator<Item = Result<Self>> + Send + use<P>> {
        let path = path.as_ref().to_owned();
        let mut reader = disk::open(&path).map_err(|error| error.about(&path))?;
        let (outline, count) = Outline::read(&mut reader).map_err(|error| error.about(&path))?;
        // After an error the place in the file is lost, so every later sample repeats it.
        let mut failure = None;
        Ok((0..count).map(move |_| {
            let sample = failure.clone().map_or_else(|| outline.read_sample(&mut reader), Err);
            sample.map_err(|error| failure.insert(error).clone().about(&path))
        }))
    }
}

impl Stored for Encrypted {}

impl Record for Encrypted {
    const KIND: FileKind = FileKind::Encrypted;

    fn preamble(&self) -> Preamble {
        Outline::of(self).preamble(1)
    }

    fn write_data(&self, writer: &mut Writer) -> Result<()> {
        self.ciphertexts.iter().try_for_each(|ciphertext| write_residues(writer, ciphertext))
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        match Outline::read(reader)? {
            (outline, 1) => outline.read_sample(reader),
            (_, count) => {
                let message = format!(
                    "it holds {count} samples where one is expected; send a server one at a time, or read them with load_all"
                );
                Err(Error::new(ErrorKind::Input, message))
            }
        }
    }
}
