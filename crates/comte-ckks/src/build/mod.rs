//! The server's operations, written once, as plans.
//!
//! A [`Builder`] holds ciphertexts as lists of limbs and adds the steps of each operation. Every choice that changes
//! residues is made here: hoisting, merged rescaling, lazy relinearization and digits.

mod arithmetic;
mod constants;
mod key_switch;
mod linear;
mod polynomial;
mod rescale;
mod series;

use std::collections::HashMap;
use std::sync::Arc;

pub use arithmetic::Combination;
use comte_math::chain::Window;
use comte_math::{Level, Modulus, PrimeIndex, Scale};
use comte_plan::{Conversion, Limb, Plan, PlanBuilder, Sum, Term};
pub use constants::Constants;
pub use key_switch::Raised;

use crate::Parameters;
use crate::keys::KeySpec;

/// Two lists of limbs over the same primes.
pub type Halves = [Vec<Limb>; 2];

/// A ciphertext within a plan, at any scale.
#[derive(Clone, Debug)]
pub struct Cipher {
    pub halves: Halves,
    pub level: Level,
    pub scale: Scale,
}

/// What one input buffer of a plan holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Binding {
    /// The next of the ciphertexts that it takes.
    Ciphertext,
    Key(KeySpec),
    /// The plain values that are encoded once.
    Constants,
    /// The plain values that are encoded for each run.
    Arguments,
}

/// A finished plan, with what it needs as inputs.
pub struct Built {
    pub plan: Plan,
    pub bindings: Vec<Binding>,
    pub constants: Constants,
    pub arguments: Constants,
}

/// A plan of ciphertext operations under construction.
pub struct Builder<'a> {
    pub parameters: &'a Parameters,
    pub plan: PlanBuilder,
    /// The keys that it may use.
    catalogue: &'a [KeySpec],
    bindings: Vec<Binding>,
    constants: Constants,
    arguments: Constants,
    key_limbs: HashMap<(u32, usize), Limb>,
    conversions: HashMap<Conversion, Arc<Conversion>>,
}

impl<'a> Builder<'a> {
    pub fn new(parameters: &'a Parameters, catalogue: &'a [KeySpec]) -> Self {
        Self {
            parameters,
            plan: PlanBuilder::new(parameters.ring().clone()),
            catalogue,
            bindings: Vec::new(),
            constants: Constants::default(),
            arguments: Constants::default(),
            key_limbs: HashMap::new(),
            conversions: HashMap::new(),
        }
    }

    /// Takes a ciphertext at its level's scale.
    pub fn input(&mut self, level: Level) -> Cipher {
        let window = self.parameters.window(level);
        let mut first = self.input_limbs(window.primes().chain(window.primes()));
        let second = first.split_off(window.limbs());
        Cipher { halves: [first, second], level, scale: self.parameters.scale(level) }
    }

    /// Takes a buffer of whole limbs.
    pub fn input_limbs(&mut self, primes: impl IntoIterator<Item = PrimeIndex>) -> Vec<Limb> {
        self.bindings.push(Binding::Ciphertext);
        self.plan.inputs(primes)
    }

    pub fn output(&mut self, cipher: &Cipher) {
        self.plan.output(cipher.halves.concat());
    }

    pub fn finish(self) -> Built {
        Built {
            plan: self.plan.finish(),
            bindings: self.bindings,
            constants: self.constants,
            arguments: self.arguments,
        }
    }

    /// The input buffer for something other than a ciphertext.
    fn buffer(&mut self, binding: Binding) -> u32 {
        if let Some(known) = self.bindings.iter().position(|other| *other == binding) {
            return known as u32;
        }
        self.bindings.push(binding);
        self.plan.input_buffer()
    }

    fn modulus(&self, prime: PrimeIndex) -> Modulus {
        self.parameters.ring().modulus(prime)
    }

    fn window(&self, level: Level) -> Window {
        self.parameters.window(level)
    }

    /// Adds one step for a prime, with a pair of sums for each entry of `terms`, and appends the results to `results`.
    fn sum_pairs(
        &mut self,
        prime: PrimeIndex,
        terms: impl IntoIterator<Item = [Vec<Term>; 2]>,
        results: &mut [Halves],
    ) {
        let mut sums = Vec::new();
        for (pair, result) in terms.into_iter().zip(results) {
            for (terms, half) in pair.into_iter().zip(result) {
                let output = self.plan.temporary(prime);
                half.push(output);
                sums.push(Sum { output, constant: 0, terms });
            }
        }
        self.plan.sums(sums);
    }
}
