//! Inputs that are encrypted apart, and how they and earlier results are matched to a program's inputs.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use comte_ckks::{Ciphertext, Complex, Level};
use comte_compiler::{Label, Source};
use rayon::prelude::*;

use super::client::check_origin;
use super::{Array, Client, ClientSpec, Encrypted};
use crate::ckks::PublicKey;
use crate::files::ModelId;
use crate::warnings::warn;
use crate::{Error, ErrorKind, Result};

/// What is known of some ciphertexts, on the host or on a device.
pub(super) struct Part<'a> {
    pub model: ModelId,
    pub is_output: bool,
    /// Empty for a whole set of inputs, and for results that cannot be used again.
    pub labels: &'a [Label],
    pub levels: Vec<Level>,
}

/// Where one input's ciphertexts are.
#[derive(Clone)]
pub(super) struct Place {
    pub part: usize,
    pub ciphertexts: Range<usize>,
}

/// A tensor of a part, and the inputs that can take it. The first that is still open does.
struct Offer {
    inputs: Vec<usize>,
    ciphertexts: Range<usize>,
}

/// The labels of a client part, which take a while to make for large layouts.
#[derive(Default)]
pub(crate) struct Labels {
    inputs: OnceLock<Vec<Label>>,
    results: OnceLock<Arc<[Label]>>,
}

impl Client {
    /// Encrypts some of the inputs, by name. [`Server::run_parts`](super::Server::run_parts) joins them with the others.
    pub fn encrypt_named(&self, inputs: &[(&str, Array)]) -> Result<Encrypted> {
        self.spec.encrypt_part(inputs, |slots, level| self.key.0.encrypt(slots, level))
    }
}

impl Encrypted {
    /// The inputs that it holds, if they were encrypted apart; or the outputs in it that a later run can take. `None` for
    /// a whole set of inputs, and for results that can only be decrypted.
    pub fn names(&self) -> Option<Vec<&str>> {
        (!self.labels.is_empty()).then(|| self.labels.iter().map(|label| label.name.as_str()).collect())
    }

    pub(super) fn part(&self) -> Part<'_> {
        let levels = self.ciphertexts.iter().map(Ciphertext::level).collect();
        Part { model: self.model, is_output: self.is_output, labels: &self.labels, levels }
    }
}

impl ClientSpec {
    /// As [`Client::encrypt_named`], for anyone who has the client's public key.
    pub fn encrypt_named(&self, key: &PublicKey, inputs: &[(&str, Array)]) -> Result<Encrypted> {
        self.check_key("public", key.0.parameters())?;
        self.encrypt_part(inputs, |slots, level| key.0.encrypt(slots, level))
    }

    /// Not part of the public interface: refuses what [`Client::encrypt_named`] would, with no key.
    #[doc(hidden)]
    pub fn check_named(&self, inputs: &[(&str, Array)]) -> Result<()> {
        for (name, array) in inputs {
            self.inner.encode_input(self.inner.input_named(name)?, &array.0)?;
        }
        Ok(())
    }

    fn encrypt_part(
        &self,
        inputs: &[(&str, Array)],
        encrypt: impl Fn(&[Complex], Level) -> comte_ckks::Result<Ciphertext> + Sync,
    ) -> Result<Encrypted> {
        if self.steps.is_some() {
            let message =
                "the model has steps on the client, which read all its inputs; encrypt them together, in order";
            return Err(Error::new(ErrorKind::Input, message));
        }
        self.parameters().warn_if_insecure();
        let mut labels: Vec<Label> = Vec::new();
        let mut encoded = Vec::new();
        for (name, array) in inputs {
            let index = self.inner.input_named(name)?;
            if labels.iter().any(|label| label.name == *name) {
                return Err(given_twice(name));
            }
            let first = encoded.len();
            encoded.extend(self.inner.encode_input(index, &array.0)?);
            warn(self.inner.inputs[index].warning(&array.0));
            labels.push(Label { ciphertexts: first..encoded.len(), ..self.input_labels()[index].clone() });
        }
        if labels.is_empty() {
            return Err(Error::new(ErrorKind::Input, "no input was given; name at least one"));
        }
        let ciphertexts = encoded.into_par_iter().map(|(slots, level)| encrypt(&slots, level));
        let ciphertexts = ciphertexts.collect::<comte_ckks::Result<_>>()?;
        Ok(Encrypted { ciphertexts, is_output: false, model: self.model, labels: labels.into() })
    }

    /// The label of each input, within a whole set of them.
    pub(crate) fn input_labels(&self) -> &[Label] {
        self.labels.inputs.get_or_init(|| {
            let places = self.input_places().into_iter().enumerate();
            places.map(|(index, place)| self.inner.input_label(index, place.start)).collect()
        })
    }

    /// The labels that its results carry.
    pub(crate) fn result_labels(&self) -> Arc<[Label]> {
        self.labels.results.get_or_init(|| self.inner.result_labels().into()).clone()
    }

    /// Each input's ciphertexts, within a whole set.
    fn input_places(&self) -> Vec<Range<usize>> {
        let counts = (0..self.inner.inputs.len()).map(|index| self.inner.input_levels(index).len());
        counts.scan(0, |next, count| Some(std::mem::replace(next, *next + count)..*next)).collect()
    }

    /// Refuses what can be no part of a run of this program.
    pub(crate) fn check_part(&self, part: &Encrypted) -> Result<()> {
        if !part.labels.is_empty() && **part.ciphertexts[0].parameters() != *self.parameters {
            let message = format!(
                "{:?} was encrypted under other parameters than the program's, and so under other keys; compile both \
                 programs under the same parameters",
                part.labels[0].name
            );
            return Err(Error::new(ErrorKind::Keys, message));
        }
        self.place(&[part.part()]).map(drop)
    }

    /// For each input, where it is among the parts, if it is there.
    pub(super) fn place(&self, parts: &[Part]) -> Result<Vec<Option<Place>>> {
        let mut places: Vec<Option<Place>> = vec![None; self.inner.inputs.len()];
        for (index, part) in parts.iter().enumerate() {
            for Offer { inputs, ciphertexts } in self.offers(part)? {
                let input = inputs.iter().find(|&&input| places[input].is_none());
                let input = input.ok_or_else(|| given_twice(&self.inner.inputs[inputs[0]].name))?;
                places[*input] = Some(Place { part: index, ciphertexts });
            }
        }
        Ok(places)
    }

    /// The tensors of a part that this program takes. There is at least one.
    fn offers(&self, part: &Part) -> Result<Vec<Offer>> {
        if part.labels.is_empty() {
            check_origin(part, self.model, false)?;
            let [levels, _] = self.inner.ciphertext_levels();
            if part.levels != levels {
                return Err(not_an_input());
            }
            let places = self.input_places().into_iter().enumerate();
            return Ok(places.map(|(input, ciphertexts)| Offer { inputs: vec![input], ciphertexts }).collect());
        }
        let mut offers = Vec::new();
        for label in part.labels {
            let inputs =
                if part.is_output { self.takers(part, label)? } else { vec![self.inner.input_named(&label.name)?] };
            inputs.iter().try_for_each(|&input| self.check_tensor(part, label, input))?;
            offers.extend((!inputs.is_empty()).then(|| Offer { inputs, ciphertexts: label.ciphertexts.clone() }));
        }
        if offers.is_empty() {
            let names: Vec<&String> = part.labels.iter().map(|label| &label.name).collect();
            let message = format!(
                "it holds the results {names:?}, and no input takes those; compile the program to take its inputs from them"
            );
            return Err(Error::new(ErrorKind::Input, message));
        }
        Ok(offers)
    }

    /// The inputs that are declared to take an output. A program that none of them names, such as a retrained one, may
    /// stand in for the one whose output it resembles, with a warning.
    fn takers(&self, part: &Part, label: &Label) -> Result<Vec<usize>> {
        let origin = |source: &Source| source.model.unwrap_or(self.model);
        let sources = self.inner.sources();
        let mut named: Vec<&Source> = sources.iter().filter(|source| source.output == label.name).collect();
        let suits = |source: &&Source| self.check_tensor(part, label, source.input).is_ok();
        if sources.iter().any(|source| origin(source) == part.model) {
            named.retain(|source| origin(source) == part.model);
        } else if named.iter().any(suits) {
            named.retain(suits);
            if named.iter().any(|source| origin(source) != origin(named[0])) {
                let message = format!(
                    "{:?} comes from a program that no input names, and suits several; compile this program to take it",
                    label.name
                );
                return Err(Error::new(ErrorKind::Input, message));
            }
            warn(named[0].model.map(|_| {
                format!(
                    "{:?} comes from another program than the one that input {:?} was compiled to take; if that is meant, \
                     compile this program to take it",
                    label.name, self.inner.inputs[named[0].input].name
                )
            }));
        }
        Ok(named.into_iter().map(|source| source.input).collect())
    }

    /// What the program made itself, or was compiled to take, is right by its name, whichever release labelled it.
    fn check_tensor(&self, part: &Part, label: &Label, input: usize) -> Result<()> {
        let is_declared = |source: &Source| source.input == input && source.model == Some(part.model);
        if part.model != self.model && !(part.is_output && self.inner.sources().iter().any(is_declared)) {
            label.check_suits(&self.input_labels()[input])?;
        }
        let found = part.levels.get(label.ciphertexts.clone()).ok_or_else(not_an_input)?;
        let expected = self.inner.input_levels(input);
        if found == expected {
            return Ok(());
        }
        let message = format!(
            "{:?} has {} ciphertexts at level {}, and input {:?} takes {} at level {}; make it again for this program",
            label.name,
            found.len(),
            found[0],
            self.inner.inputs[input].name,
            expected.len(),
            expected[0]
        );
        Err(Error::new(ErrorKind::Input, message))
    }
}

fn given_twice(name: &str) -> Error {
    Error::new(ErrorKind::Input, format!("input {name:?} is given twice; give each input once"))
}

pub(super) fn not_an_input() -> Error {
    Error::new(ErrorKind::Input, "this is not an input of the program; encrypt one with the program's client part")
}
