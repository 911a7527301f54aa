//! Compiled programs and their clients' parts, which are all description.

use super::header::{Fingerprints, format_error};
use super::keys::check_specs;
use super::{FileKind, Preamble, Reader, Record, Stored, Writer, malformed, stream};
use crate::{ClientSpec, Program, Result};

/// The name that a program shares with its client's part, its inputs and its results.
pub(crate) type ModelId = [u8; 16];

/// Names a new program. Its files keep the name, however a later release would encode it.
pub(crate) fn model_id(program: &comte_compiler::Program) -> ModelId {
    let hash = blake3::derive_key("comte model 1", &stream::encode(program));
    std::array::from_fn(|index| hash[index])
}

impl Fingerprints {
    pub(super) fn of_model(spec: &ClientSpec) -> Self {
        Self { model: spec.model, ..Self::of(&spec.parameters) }
    }
}

fn checked_spec(reader: &Reader, spec: comte_compiler::ClientSpec) -> Result<ClientSpec> {
    let spec = ClientSpec::new(spec, reader.header.fingerprints.model)?;
    reader.expect(Fingerprints::of_model(&spec), 0)?;
    check_specs(&spec.parameters, &spec.inner.keys)?;
    spec.inner.validate(&spec.parameters).map_err(malformed)?;
    Ok(spec)
}

impl Stored for ClientSpec {}

impl Record for ClientSpec {
    const KIND: FileKind = FileKind::ClientSpec;

    fn preamble(&self) -> Preamble {
        Preamble::new(Self::KIND, Fingerprints::of_model(self), &self.inner, 0)
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        let spec = reader.description()?;
        checked_spec(reader, spec)
    }
}

impl Stored for Program {}

impl Record for Program {
    const KIND: FileKind = FileKind::Program;

    fn preamble(&self) -> Preamble {
        Preamble::new(Self::KIND, Fingerprints::of_model(&self.spec), &self.inner, 0)
    }

    /// It has no data. A program beyond the format's limits fails here, and not once it is needed again.
    fn write_data(&self, _: &mut Writer) -> Result<()> {
        let parameters = &self.spec.parameters;
        let checked = self.spec.inner.validate(parameters).and_then(|()| self.inner.validate(parameters));
        checked.map_err(|error| format_error(format!("the program cannot be stored: {error}; compile it in parts")))
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        let program: comte_compiler::Program = reader.description()?;
        let spec = checked_spec(reader, program.spec.clone())?;
        program.validate(&spec.parameters).map_err(malformed)?;
        Ok(Self::from_parts(program, spec))
    }
}
