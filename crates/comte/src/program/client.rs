//! The side that holds the secret key.

use std::fmt;
use std::sync::Arc;

use comte_ckks::{Ciphertext, Parameters};
use rayon::prelude::*;

use super::{Array, Port};
use crate::ckks::{EvaluationKeys, SecretKey};
use crate::{Error, ErrorKind, Result};

/// The client's part of a [`Program`](super::Program): parameters, the list of keys, and how inputs are checked,
/// normalised and packed. It holds no weights.
#[derive(Clone)]
pub struct ClientSpec {
    pub(crate) inner: Arc<comte_compiler::ClientSpec>,
    pub(crate) parameters: Arc<Parameters>,
}

/// All the inputs, or all the outputs, of one run.
#[derive(Clone)]
pub struct Encrypted {
    pub(crate) ciphertexts: Vec<Ciphertext>,
    pub(crate) is_output: bool,
}

/// Holds a secret key, and encrypts and decrypts for one program. It always works on the CPU.
pub struct Client {
    pub(crate) spec: ClientSpec,
    pub(crate) key: SecretKey,
}

impl ClientSpec {
    pub(crate) fn new(inner: comte_compiler::ClientSpec) -> Result<Self> {
        Ok(Self { parameters: Parameters::new(inner.parameters.clone())?, inner: Arc::new(inner) })
    }

    /// The inputs, in order.
    pub fn inputs(&self) -> Vec<Port> {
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

impl Client {
    /// A client with a new secret key, from the operating system's randomness.
    pub fn new(spec: &ClientSpec) -> Result<Self> {
        Ok(Self {
            spec: spec.clone(),
            key: SecretKey(comte_ckks::client::SecretKey::generate(spec.parameters.clone())?),
        })
    }

    /// The program's part that it was made from.
    pub fn spec(&self) -> &ClientSpec {
        &self.spec
    }

    /// Makes exactly the keys that the server needs. They do not reveal the secret key.
    pub fn evaluation_keys(&self) -> Result<EvaluationKeys> {
        Ok(EvaluationKeys(self.key.0.evaluation_keys(&self.spec.inner.keys)?))
    }

    /// Encrypts one array for each input. It refuses an element outside the compiled bounds, and names it.
    pub fn encrypt(&self, inputs: &[Array]) -> Result<Encrypted> {
        let encoded = self.spec.inner.encode(&Array::unwrap_all(inputs))?;
        let ciphertexts = encoded.par_iter().map(|(slots, level)| self.key.0.encrypt(slots, *level));
        Ok(Encrypted { ciphertexts: ciphertexts.collect::<comte_ckks::Result<_>>()?, is_output: false })
    }

    /// Decrypts a server's result to one array for each output, or reports that it has overflowed.
    ///
    /// Keep the outputs private: together with its ciphertext, an exact decryption reveals the secret key.
    pub fn decrypt(&self, result: &Encrypted) -> Result<Vec<Array>> {
        let periods = self.spec.inner.result_periods();
        if !result.is_output || result.ciphertexts.len() != periods.len() {
            return Err(Error::new(
                ErrorKind::Input,
                "this is not a result of the program; decrypt what its server returned",
            ));
        }
        let decrypt = |(ciphertext, period): (&Ciphertext, _)| match self.key.0.decrypt(ciphertext, period) {
            Err(comte_ckks::Error::Overflow { .. }) => Err(Error::from(comte_compiler::overflow("the result"))),
            slots => Ok(slots?),
        };
        let slots: Vec<_> = result.ciphertexts.par_iter().zip(periods).map(decrypt).collect::<Result<_>>()?;
        Array::wrap_all(self.spec.inner.decode(&slots))
    }
}

impl fmt::Debug for ClientSpec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ClientSpec").field("inputs", &self.inputs()).field("outputs", &self.outputs()).finish()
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
