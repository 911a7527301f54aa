//! The side that holds the secret key.

use std::fmt;
use std::sync::Arc;

use comte_ckks::client::Wiped;
use comte_ckks::{Ciphertext, Complex, Level, Parameters};
use comte_compiler::Label;
use rayon::prelude::*;

use super::parts::{Labels, Part};
use super::{Array, ClientSteps, Port};
use crate::ckks::{self, EvaluationKeys, PublicKey, SecretKey};
use crate::files::{self, ModelId};
use crate::flooding::Release;
use crate::warnings::warn;
use crate::{Error, ErrorKind, Flooding, Result};

/// The client's part of a [`Program`](super::Program): parameters, the list of keys, and how inputs are checked,
/// normalised and packed. It holds no weights, other than those that [`Report::shared`](super::Report::shared) lists.
#[derive(Clone)]
pub struct ClientSpec {
    pub(crate) inner: Arc<comte_compiler::ClientSpec>,
    pub(crate) parameters: Arc<Parameters>,
    pub(crate) model: ModelId,
    pub(super) labels: Arc<Labels>,
    pub(crate) steps: Option<ClientSteps>,
}

/// The inputs of one run, [some of them](Client::encrypt_named), or all its outputs.
#[derive(Clone)]
pub struct Encrypted {
    /// At least one.
    pub(crate) ciphertexts: Vec<Ciphertext>,
    pub(crate) is_output: bool,
    pub(crate) model: ModelId,
    /// Those of its tensors that can be used apart from the others.
    pub(crate) labels: Arc<[Label]>,
}

/// Holds a secret key, and encrypts and decrypts for one program. It always works on the CPU.
pub struct Client {
    pub(crate) spec: ClientSpec,
    pub(crate) key: SecretKey,
}

impl ClientSpec {
    /// The part of a program that this process has just compiled.
    pub(crate) fn compiled(inner: comte_compiler::ClientSpec, model: ModelId) -> Result<Self> {
        Self::under(Parameters::new(inner.parameters.clone())?, inner, model)
    }

    /// One that was read from a file.
    pub(crate) fn new(inner: comte_compiler::ClientSpec, model: ModelId) -> Result<Self> {
        Self::under(files::checked_parameters(inner.parameters.clone())?, inner, model)
    }

    fn under(parameters: Arc<Parameters>, inner: comte_compiler::ClientSpec, model: ModelId) -> Result<Self> {
        let steps = inner.client_steps.as_ref().map(ClientSteps::load).transpose()?;
        Ok(Self { parameters, inner: Arc::new(inner), model, labels: Arc::default(), steps })
    }

    /// Its parameters, which say how secure they are.
    pub fn parameters(&self) -> ckks::Parameters {
        ckks::Parameters(self.parameters.clone())
    }

    /// The size of one client's evaluation keys, as stored. On a device they take twice as much.
    pub fn key_bytes(&self) -> u64 {
        files::stored_bytes(&self.parameters, &self.inner.keys)
    }

    /// Not part of the public interface: the columns of its calibration table, if it had one with a header.
    #[doc(hidden)]
    pub fn columns(&self) -> &[String] {
        &self.inner.columns
    }

    /// Not part of the public interface: refuses what [`Client::encrypt`] would, with no key.
    #[doc(hidden)]
    pub fn check_sample(&self, inputs: &[Array]) -> Result<()> {
        crate::with_warnings(|| self.encode(inputs)).0.map(drop)
    }

    /// As [`Client::encrypt`], for anyone who has the client's public key. The result is twice as large.
    pub fn encrypt(&self, key: &PublicKey, inputs: &[Array]) -> Result<Encrypted> {
        self.check_key("public", key.0.parameters())?;
        self.encrypt_with(inputs, |slots, level| key.0.encrypt(slots, level))
    }

    fn encrypt_with(
        &self,
        inputs: &[Array],
        encrypt: impl Fn(&[Complex], Level) -> comte_ckks::Result<Ciphertext> + Sync,
    ) -> Result<Encrypted> {
        self.parameters().warn_if_insecure();
        let encoded = self.encode(inputs)?;
        let ciphertexts = encoded.par_iter().map(|(slots, level)| encrypt(slots, *level));
        Ok(Encrypted {
            ciphertexts: ciphertexts.collect::<comte_ckks::Result<_>>()?,
            is_output: false,
            model: self.model,
            labels: Arc::default(),
        })
    }

    /// The slots and the level of each ciphertext.
    fn encode(&self, inputs: &[Array]) -> Result<Vec<(Wiped<Vec<Complex>>, Level)>> {
        let arrays = self.prepared(inputs)?;
        let encoded = self.inner.encode(&arrays)?;
        warn(self.inner.inputs.iter().zip(&arrays).filter_map(|(input, array)| input.warning(array)));
        Ok(encoded)
    }

    /// A bound on the number of decrypted values that the outputs depend on. A class may be picked from any of them.
    fn released_reals(&self) -> usize {
        let slots: usize = self.inner.result_periods().iter().map(|period| period.count()).sum();
        let sources = |port: &Port| if port.is_class() { slots } else { port.shape().iter().product() };
        self.outputs().iter().map(sources).sum::<usize>().min(slots)
    }

    /// Whether these results are nothing but carried values that this program would have labelled in the same way.
    /// Another version of it may have made them.
    fn reads_alike(&self, result: &Encrypted) -> bool {
        let is_carried = |label: &Label| {
            self.inner.sources().iter().any(|source| source.model.is_none() && source.output == label.name)
        };
        let carried: usize =
            result.labels.iter().filter(|label| is_carried(label)).map(|label| label.ciphertexts.len()).sum();
        result.is_output && carried == result.ciphertexts.len() && result.labels == self.result_labels()
    }

    pub(super) fn check_key(&self, kind: &str, parameters: &Parameters) -> Result<()> {
        if *parameters == *self.parameters {
            return Ok(());
        }
        let message = format!("the {kind} key was made for another model; make keys from this one's client part");
        Err(Error::new(ErrorKind::Keys, message))
    }

    /// The inputs, in order.
    pub fn inputs(&self) -> Vec<Port> {
        if let Some(steps) = &self.steps {
            return steps.inputs();
        }
        self.inner.inputs.iter().map(|input| Port::input(&input.name, &input.shape, Some(input.bounds()))).collect()
    }

    /// The outputs, in order.
    pub fn outputs(&self) -> Vec<Port> {
        self.inner
            .outputs
            .iter()
            .map(|port| Port::output(&port.name, &port.shape, &port.finish, &port.classes))
            .collect()
    }
}

/// Refuses another program's data, and inputs in the place of results or the reverse.
pub(super) fn check_origin(part: &Part, model: ModelId, is_output: bool) -> Result<()> {
    let message = match (part.model == model, part.is_output, is_output) {
        (false, ..) => "it belongs to another model; use the compiled model and client part that it was made with",
        (_, false, true) => "it holds inputs, not results; decrypt what the server returned",
        (_, true, false) => {
            "it holds results, not inputs; encrypt inputs with the model's client part, or compile with carry to take \
             results back"
        }
        _ => return Ok(()),
    };
    Err(Error::new(ErrorKind::Input, message))
}

impl Client {
    /// A client with a new secret key, from the operating system's randomness.
    pub fn new(spec: &ClientSpec) -> Result<Self> {
        Ok(Self { spec: spec.clone(), key: SecretKey::generate(&spec.parameters())? })
    }

    /// A client with a secret key that was made earlier, for the same parameters.
    pub fn with_key(spec: &ClientSpec, key: SecretKey) -> Result<Self> {
        spec.check_key("secret", key.0.parameters()).map(|()| Self { spec: spec.clone(), key })
    }

    /// Its secret key, to save or to make a public key from.
    pub fn secret_key(&self) -> &SecretKey {
        &self.key
    }

    /// The program's part that it was made from.
    pub fn spec(&self) -> &ClientSpec {
        &self.spec
    }

    /// Makes exactly the keys that the server needs. They do not reveal the secret key.
    pub fn evaluation_keys(&self) -> Result<EvaluationKeys> {
        self.spec.parameters().warn_if_insecure();
        Ok(EvaluationKeys(self.key.0.evaluation_keys(&self.spec.inner.keys)?))
    }

    /// Encrypts one array for each input. It refuses an element outside its bounds or off its grid, and names it.
    pub fn encrypt(&self, inputs: &[Array]) -> Result<Encrypted> {
        self.spec.encrypt_with(inputs, |slots, level| self.key.0.encrypt(slots, level))
    }

    /// Decrypts a server's result to one array for each output, or reports that a value left its range. It
    /// [warns](crate::with_warnings) of comparisons that were too close to decide.
    ///
    /// Keep the outputs private: together with its ciphertext, an exact decryption reveals the secret key. Nor may a
    /// server learn that a decryption failed, so make new keys before sending it a corrected input.
    pub fn decrypt(&self, result: &Encrypted) -> Result<Vec<Array>> {
        let answer = self.spec.inner.decode(&self.slots(result)?)?;
        warn(answer.warnings);
        Array::wrap_all(Ok(answer.outputs))
    }

    /// The same, flooded with noise so that the outputs can be shared. It refuses if no precision would remain.
    ///
    /// The error bound is that of every value the server computed, before a softmax or a choice of class that the
    /// client applies. [`Report::expected_error`](super::Report::expected_error) is only an estimate of it.
    pub fn decrypt_for_sharing(&self, result: &Encrypted, flooding: &Flooding) -> Result<Vec<Array>> {
        let (mut slots, spec) = (self.slots(result)?, &self.spec);
        // The noise could hide an overflow.
        warn(spec.inner.decode(&slots)?.warnings);
        let reals = spec.released_reals();
        let layouts = spec.inner.result_scales().into_iter().zip(spec.inner.result_periods());
        for (slots, ((unit, bound), period)) in slots.iter_mut().zip(layouts) {
            slots.iter_mut().for_each(|slot| slot.re *= unit);
            let release =
                Release { reals, radius: unit * bound, least_noise: unit * spec.parameters.noise().least(period) };
            flooding.apply(slots.iter_mut().map(|slot| &mut slot.re), &release)?;
            slots.iter_mut().for_each(|slot| slot.re /= unit);
        }
        Array::wrap_all(spec.inner.decode(&slots).map(|answer| answer.outputs))
    }

    fn slots(&self, result: &Encrypted) -> Result<Wiped<Vec<Vec<Complex>>>> {
        if !self.spec.reads_alike(result) {
            check_origin(&result.part(), self.spec.model, true)?;
        }
        let periods = self.spec.inner.result_periods();
        if result.ciphertexts.len() != periods.len() {
            return Err(Error::new(
                ErrorKind::Input,
                "this is not a result of the program; decrypt what its server returned",
            ));
        }
        let decrypt = |(ciphertext, period): (&Ciphertext, _)| match self.key.0.decrypt(ciphertext, period) {
            Err(comte_ckks::Error::Overflow { .. }) => Err(Error::from(comte_compiler::overflow("the result"))),
            slots => Ok(slots?),
        };
        let mut slots = Wiped(vec![Vec::new(); periods.len()]);
        let decrypted = result.ciphertexts.par_iter().zip(periods).map(decrypt);
        decrypted.zip(slots.par_iter_mut()).try_for_each(|(found, place)| found.map(|found| *place = found))?;
        Ok(slots)
    }
}

impl fmt::Debug for ClientSpec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("ClientSpec");
        fields.field("inputs", &self.inputs()).field("outputs", &self.outputs());
        fields.field("security", &self.parameters.security()).finish()
    }
}

impl fmt::Debug for Encrypted {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Encrypted").field("ciphertexts", &self.ciphertexts.len()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Client").field("spec", &self.spec).field("key", &self.key).finish()
    }
}
