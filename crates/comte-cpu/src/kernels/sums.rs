//! Sums of products, as a short program that runs on one tile after another.
//!
//! Values that no other task reads live in tiles of scratch space and never leave the cache. Products accumulate in
//! 64 bits; the constant that a group of them shares is applied once, together with Montgomery's factor.

use std::ops::Range;

use comte_math::{Galois, Modulus};
use comte_plan::Limb;

use super::gather::{self, Tile};
use super::modular::{Factor, Field};
use super::{PADDING, STRIP};
use crate::lanes::{Kernel, Lanes, prefetch};
use crate::memory::Addresses;

/// How many words ahead second factors are prefetched: they are keys and plaintexts, which come from main memory.
const AHEAD: usize = 192;

/// Where a tile's words are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Limb(Limb),
    Scratch(u32),
}

/// A factor that is the same across a strip.
#[derive(Clone, Copy)]
pub(crate) enum Uniform {
    Constant(u32),
    Periodic { limb: Limb, shift: u32 },
}

/// What an instruction computes.
pub(crate) enum Value {
    Permuted(Limb, Galois),
    Spread {
        limb: Limb,
        shift: u32,
    },
    Constant(u32),
    Plain(Place),
    Negated(Place),
    Scaled(Place, Factor),
    /// The factor times a sum of products, over 2^32.
    Products(Box<[(Place, Place)]>, Factor),
    /// The same, where the second of each pair is uniform.
    UniformProducts(Box<[(Place, Uniform)]>, Factor),
}

/// `to = base + value`. Permuted and spread values have no base.
pub(crate) struct Instruction {
    pub to: Place,
    pub base: Option<Place>,
    pub value: Value,
}

/// The sums of one task.
pub(crate) struct Program {
    pub modulus: Modulus,
    pub log_degree: u32,
    pub instructions: Vec<Instruction>,
    /// The words in a tile.
    pub tile: usize,
    /// The tiles of scratch space.
    pub slots: usize,
}

impl Program {
    /// The least shift that makes a periodic limb uniform under lanes of this width.
    pub fn uniform_shift(width: usize) -> u32 {
        (STRIP * width).ilog2()
    }

    pub fn scratch_words(&self) -> usize {
        self.slots * (self.tile + PADDING)
    }
}

/// A product's operands in the current tile. Position `i` of the second is word `i >> shift`.
#[derive(Clone, Copy)]
pub(crate) struct Pair {
    first: *const u32,
    second: *const u32,
    shift: u32,
}

// SAFETY: a pair is only followed within the call that made it; between calls it is dead storage.
unsafe impl Send for Pair {}

/// A program on some positions.
pub(crate) struct SumTiles<'a> {
    pub program: &'a Program,
    pub addresses: Addresses<'a>,
    /// Whole tiles.
    pub positions: Range<usize>,
    pub scratch: &'a mut [u32],
    pub pairs: &'a mut Vec<Pair>,
}

impl Kernel for SumTiles<'_> {
    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self { program, addresses, .. } = self;
        let scratch = self.scratch[..program.scratch_words()].as_mut_ptr();
        let (field, headroom) = (Field::<L>::new(program.modulus), Headroom::new(program.modulus));
        for start in self.positions.step_by(program.tile) {
            let tile = Tile { start, length: program.tile, log_degree: program.log_degree };
            let frame = Frame { field, headroom, addresses, scratch, tile };
            for instruction in &program.instructions {
                // SAFETY: `Addresses` vouches for the limbs, and scratch holds the program's slots.
                unsafe { frame.execute(instruction, self.pairs) };
            }
        }
    }
}

/// How a 64-bit sum of products is kept from overflowing.
///
/// Taking a multiple `bound` of `q` from the high half, where it fits, leaves that below `max(bound, 2^32 - bound)`.
/// The room above is at least `q 2^32`, which is enough for `run >= 2` more products or for the final reduction.
#[derive(Clone, Copy)]
struct Headroom {
    bound: u32,
    run: usize,
}

impl Headroom {
    fn new(modulus: Modulus) -> Self {
        let q = u64::from(modulus.value());
        let bound = ((1 << 31) + q / 2) / q * q;
        Self { bound: bound as u32, run: ((bound.min((1 << 32) - bound) << 32) / (q * q)) as usize }
    }
}

/// One tile of one program. The unsafe methods need every place they are given to hold that tile.
struct Frame<'a, L> {
    field: Field<L>,
    headroom: Headroom,
    addresses: Addresses<'a>,
    scratch: *mut u32,
    tile: Tile,
}

impl<L: Lanes> Frame<'_, L> {
    #[inline(always)]
    fn address(&self, place: Place) -> *mut u32 {
        match place {
            Place::Limb(limb) => self.addresses.get(limb).wrapping_add(self.tile.start),
            Place::Scratch(slot) => self.scratch.wrapping_add(slot as usize * (self.tile.length + PADDING)),
        }
    }

    #[inline(always)]
    unsafe fn execute(&self, instruction: &Instruction, pairs: &mut Vec<Pair>) {
        let (field, vectors) = (self.field, (0..self.tile.length).step_by(L::WIDTH));
        let base = instruction.base.map(|base| self.address(base).cast_const());
        let target = Target { field, to: self.address(instruction.to), base };
        pairs.clear();
        // SAFETY: the caller's.
        unsafe {
            match instruction.value {
                Value::Permuted(limb, galois) => {
                    gather::permute::<L>(target.to, self.addresses.get(limb), galois, self.tile);
                }
                Value::Spread { limb, shift } => {
                    gather::spread::<L>(target.to, self.addresses.get(limb), shift, self.tile);
                }
                Value::Constant(constant) => {
                    for at in vectors {
                        target.write(at, L::splat(constant));
                    }
                }
                Value::Plain(place) => {
                    let from = self.address(place);
                    for at in vectors {
                        target.write(at, L::load(from.add(at)));
                    }
                }
                Value::Negated(place) => {
                    let from = self.address(place);
                    for at in vectors {
                        target.write(at, field.subtract(L::splat(0), L::load(from.add(at))));
                    }
                }
                Value::Scaled(place, factor) => {
                    let (from, factor) = (self.address(place), factor.splat());
                    for at in vectors {
                        target.write(at, field.scale(L::load(from.add(at)), factor));
                    }
                }
                Value::Products(ref terms, factor) => {
                    pairs.extend(terms.iter().map(|&(first, second)| Pair {
                        first: self.address(first),
                        second: self.address(second),
                        shift: 0,
                    }));
                    self.products::<false>(target, pairs, factor.splat());
                }
                Value::UniformProducts(ref terms, factor) => {
                    pairs.extend(terms.iter().map(|(first, second)| self.uniform_pair(*first, second)));
                    self.products::<true>(target, pairs, factor.splat());
                }
            }
        }
    }

    #[inline(always)]
    fn uniform_pair(&self, first: Place, second: &Uniform) -> Pair {
        let (second, shift) = match *second {
            Uniform::Constant(ref constant) => (&raw const *constant, self.tile.log_degree),
            Uniform::Periodic { limb, shift } => {
                (self.addresses.get(limb).wrapping_add(self.tile.start >> shift).cast_const(), shift)
            }
        };
        Pair { first: self.address(first), second, shift }
    }

    #[inline(always)]
    unsafe fn products<const UNIFORM: bool>(&self, target: Target<L>, pairs: &[Pair], factor: Factor<L>) {
        for at in (0..self.tile.length).step_by(STRIP * L::WIDTH) {
            let mut total = [L::wide_zero(); STRIP];
            // SAFETY: the caller's.
            unsafe {
                for run in pairs.chunks(self.headroom.run) {
                    for pair in run {
                        if !UNIFORM {
                            prefetch(pair.second.wrapping_add(at + AHEAD), STRIP * L::WIDTH);
                        }
                        for k in 0..STRIP {
                            let second = if UNIFORM {
                                L::load_repeated::<1>(pair.second.add(at >> pair.shift))
                            } else {
                                L::load(pair.second.add(at + k * L::WIDTH))
                            };
                            total[k] = L::multiply_add(total[k], L::load(pair.first.add(at + k * L::WIDTH)), second);
                        }
                    }
                    for k in 0..STRIP {
                        total[k] = L::correct_high(total[k], self.headroom.bound);
                    }
                }
                for k in 0..STRIP {
                    target.write(at + k * L::WIDTH, self.field.scale(self.field.reduce_lazy(total[k]), factor));
                }
            }
        }
    }
}

/// Where an instruction's values go.
#[derive(Clone, Copy)]
struct Target<L> {
    field: Field<L>,
    to: *mut u32,
    base: Option<*const u32>,
}

impl<L: Lanes> Target<L> {
    #[inline(always)]
    unsafe fn write(self, at: usize, value: L) {
        // SAFETY: the caller's.
        unsafe {
            match self.base {
                Some(base) => self.field.add(value, L::load(base.add(at))).store(self.to.add(at)),
                None => value.store(self.to.add(at)),
            }
        }
    }
}
