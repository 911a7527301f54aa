//! The server's operations, written once, as plans.
//!
//! A [`Builder`] holds ciphertexts as lists of limbs and adds the steps of each operation. Every choice that changes
//! residues is made here: hoisting, merged rescaling, lazy relinearization and digits.

mod arithmetic;
mod blend;
mod block;
mod compact;
mod derivation;
mod inner_products;
mod inner_sums;
mod key_switch;
mod linear;
mod polynomial;
mod rescale;
mod series;
mod weights;

use std::collections::HashMap;
use std::sync::Arc;

pub use arithmetic::Combination;
pub use blend::Blend;
pub use block::Block;
use comte_math::chain::Window;
use comte_math::{Level, Modulus, PrimeIndex, Scale};
use comte_plan::{Conversion, Limb, Plan, PlanBuilder, Sum, Term};
pub use key_switch::Raised;
pub use linear::MatrixSum;
pub use weights::Storage;
use weights::{PlannedBlock, Table};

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
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Binding {
    /// The next of the ciphertexts that it takes.
    Ciphertext,
    Key(KeySpec),
    /// One of the blocks of plain values that are encoded once.
    Constants(usize),
    /// The plain values that are encoded for each run.
    Arguments,
}

/// A finished plan, with what it needs as inputs.
pub struct Built {
    pub plan: Plan,
    pub bindings: Vec<Binding>,
    pub layout: PlainLayout,
}

/// Where a plan expects its plain values.
pub struct PlainLayout {
    pub blocks: Vec<PlannedBlock>,
    pub arguments: Block,
}

/// A plan of ciphertext operations under construction.
pub struct Builder<'a> {
    pub parameters: &'a Parameters,
    pub plan: PlanBuilder,
    /// The keys that it may use.
    catalogue: &'a [KeySpec],
    bindings: Vec<Binding>,
    buffers: HashMap<Binding, u32>,
    table: Table,
    key_limbs: HashMap<(u32, usize), Limb>,
    conversions: HashMap<Conversion, Arc<Conversion>>,
    /// For the first half of each sum of rotations, its limbs before the division by P.
    undivided: HashMap<Vec<Limb>, Vec<Limb>>,
}

impl<'a> Builder<'a> {
    pub fn new(parameters: &'a Parameters, catalogue: &'a [KeySpec], storage: Storage) -> Self {
        Self {
            parameters,
            plan: PlanBuilder::new(parameters.ring().clone()),
            catalogue,
            bindings: Vec::new(),
            buffers: HashMap::new(),
            table: Table::new(parameters, storage),
            key_limbs: HashMap::new(),
            conversions: HashMap::new(),
            undivided: HashMap::new(),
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
            layout: PlainLayout { blocks: self.table.blocks, arguments: self.table.arguments },
        }
    }

    /// The input buffer for something other than a ciphertext.
    fn buffer(&mut self, binding: Binding) -> u32 {
        *self.buffers.entry(binding).or_insert_with_key(|binding| {
            self.bindings.push(binding.clone());
            self.plan.input_buffer()
        })
    }

    fn modulus(&self, prime: PrimeIndex) -> Modulus {
        self.parameters.ring().modulus(prime)
    }

    fn window(&self, level: Level) -> Window {
        self.parameters.window(level)
    }

    /// Adds one step for a prime, with a pair of sums for each entry of `terms`, and returns their results.
    fn pairs(&mut self, prime: PrimeIndex, terms: impl IntoIterator<Item = [Vec<Term>; 2]>) -> Vec<[Limb; 2]> {
        let mut sums = Vec::new();
        let mut sum = |terms| {
            let output = self.plan.temporary(prime);
            sums.push(Sum { output, constant: 0, terms });
            output
        };
        let results = terms.into_iter().map(|pair| pair.map(&mut sum)).collect();
        self.plan.sums(sums);
        results
    }

    /// Adds one pair of sums for a prime, and appends the results to `total`.
    fn append_pair(&mut self, prime: PrimeIndex, terms: [Vec<Term>; 2], total: &mut Halves) {
        total.iter_mut().zip(self.pairs(prime, [terms])[0]).for_each(|(half, limb)| half.push(limb));
    }
}
