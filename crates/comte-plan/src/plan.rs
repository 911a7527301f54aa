//! What a plan is: limbs, each written once, and three kinds of step between them.
//!
//! Every stored residue is canonical, in `[0, q)`, with no Montgomery factor. A plan fixes its results exactly, so
//! passes and back ends may reorder and merge as they like but never approximate.

use std::sync::Arc;

use comte_math::{Galois, Modulus, PrimeIndex, Ring};

/// A polynomial modulo one prime: an index into [`Plan::limbs`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Limb(pub u32);

/// Where a limb's words are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Home {
    /// `offset` words into an input buffer. The offset is a multiple of the limb's length.
    Input { buffer: u32, offset: u64 },
    /// `offset` words into an output buffer. Later steps may read it.
    Output { buffer: u32, offset: u64 },
    /// Wherever the back end likes, for as long as a step needs it.
    Temporary,
}

/// What is known about a limb.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LimbInfo {
    /// Its prime.
    pub prime: PrimeIndex,
    /// Position `i` is stored word `i >> shift`. Only inputs are periodic (`shift > 0`), and only sums read those.
    pub shift: u32,
    /// Where it is.
    pub home: Home,
}

/// A limb as a sum reads it: position `i` is the limb's position `galois.source(i)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Operand {
    /// What is read.
    pub limb: Limb,
    /// The identity for periodic limbs and for those written in the same step.
    pub galois: Galois,
}

impl From<Limb> for Operand {
    fn from(limb: Limb) -> Self {
        Self { limb, galois: Galois::IDENTITY }
    }
}

/// `constant * first * second`, position by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Term {
    pub constant: u32,
    pub first: Operand,
    pub second: Option<Operand>,
}

impl Term {
    /// `constant * operand`.
    pub fn scaled(constant: u32, operand: impl Into<Operand>) -> Self {
        Self { constant, first: operand.into(), second: None }
    }

    /// `constant * first * second`.
    pub fn product(constant: u32, first: impl Into<Operand>, second: impl Into<Operand>) -> Self {
        Self { constant, first: first.into(), second: Some(second.into()) }
    }

    /// The one or two operands.
    pub fn operands(&self) -> impl Iterator<Item = Operand> + use<> {
        std::iter::once(self.first).chain(self.second)
    }
}

/// `output = constant + terms`, at every position. All its limbs share a prime; there may be no terms.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Sum {
    pub output: Limb,
    pub constant: u32,
    pub terms: Vec<Term>,
}

/// Which way a transform goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Direction {
    /// From coefficients to evaluation form.
    Forward,
    /// Its exact inverse, with the factor 1/N.
    Inverse,
}

/// The negacyclic transform of one limb.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Transform {
    /// Which way.
    pub direction: Direction,
    /// What is transformed.
    pub input: Limb,
    /// The result.
    pub output: Limb,
}

/// The constants of a base conversion, shared by all steps that use the same ones.
///
/// With `y_i` the inputs' residues centred into `(-q_i/2, q_i/2)`, output `j` is
/// `sum_i y_i matrix[j][i] + v rounding[j]` modulo its prime. `v` is the integer nearest to `sum_i y_i / q_i`, in
/// the fixed point of [`Conversion::overflow`]: subtracting `v` times the inputs' product leaves the centred
/// representative, which the plain sum misses by a few multiples.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Conversion {
    /// One row for each output, one residue for each input, row after row.
    pub matrix: Vec<u32>,
    /// One residue for each output, where the conversion is rounded.
    pub rounding: Option<Vec<u32>>,
}

impl Conversion {
    /// The fractional bits of the estimate behind `v`.
    pub const FRACTION_BITS: u32 = 20;

    /// `floor(2^52 / q)`, which is below 2^30 for every prime of a ring.
    pub fn reciprocal(modulus: Modulus) -> i32 {
        ((1u64 << (32 + Self::FRACTION_BITS)) / u64::from(modulus.value())) as i32
    }

    /// `v`, from each input's centred residue and reciprocal: the sum of their signed high products, rounded.
    pub fn overflow(inputs: impl IntoIterator<Item = (i32, i32)>) -> i32 {
        let fractions = inputs.into_iter().map(|(y, reciprocal)| ((i64::from(y) * i64::from(reciprocal)) >> 32) as i32);
        (fractions.sum::<i32>() + (1 << (Self::FRACTION_BITS - 1))) >> Self::FRACTION_BITS
    }
}

/// A base conversion of coefficients, from at most [`Convert::MAX_INPUTS`] limbs to any number.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Convert {
    pub inputs: Vec<Limb>,
    pub outputs: Vec<Limb>,
    pub conversion: Arc<Conversion>,
}

impl Convert {
    /// The most limbs that one conversion reads.
    pub const MAX_INPUTS: usize = 40;
}

/// One unit of work.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Sums over one prime, in order; a sum may read an earlier one's output. Builders group those that share
    /// operands, so that a back end can read each operand once.
    Sums(Vec<Sum>),
    /// A transform.
    Transform(Transform),
    /// A base conversion.
    Convert(Convert),
}

impl Step {
    /// Its sums, in order.
    pub fn sums(&self) -> impl Iterator<Item = &Sum> {
        if let Self::Sums(sums) = self { sums.iter() } else { [].iter() }
    }

    /// Every limb it reads, with repeats, those it writes itself included.
    pub fn reads(&self) -> impl Iterator<Item = Limb> {
        let whole = match self {
            Self::Sums(_) => &[],
            Self::Transform(transform) => std::slice::from_ref(&transform.input),
            Self::Convert(convert) => convert.inputs.as_slice(),
        };
        let operands = self.sums().flat_map(|sum| &sum.terms).flat_map(Term::operands);
        operands.map(|operand| operand.limb).chain(whole.iter().copied())
    }

    /// Every limb it writes.
    pub fn writes(&self) -> impl Iterator<Item = Limb> {
        let whole = match self {
            Self::Sums(_) => &[],
            Self::Transform(transform) => std::slice::from_ref(&transform.output),
            Self::Convert(convert) => convert.outputs.as_slice(),
        };
        self.sums().map(|sum| sum.output).chain(whole.iter().copied())
    }
}

/// A computation from input buffers to output buffers.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The degree and the primes.
    pub ring: Arc<Ring>,
    /// Every limb. Some may be unused.
    pub limbs: Vec<LimbInfo>,
    /// The steps, each after those whose results it reads.
    pub steps: Vec<Step>,
    /// For each step, the phase it belongs to, for profiles.
    pub phases: Vec<&'static str>,
    /// The least number of words in each input buffer.
    pub inputs: Vec<usize>,
    /// The number of words in each output buffer, all of which are written.
    pub outputs: Vec<usize>,
}

impl Plan {
    /// What is known about a limb.
    #[inline]
    pub fn info(&self, limb: Limb) -> LimbInfo {
        self.limbs[limb.0 as usize]
    }

    /// A limb's prime.
    #[inline]
    pub fn modulus(&self, limb: Limb) -> Modulus {
        self.ring.modulus(self.info(limb).prime)
    }
}
