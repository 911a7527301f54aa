//! Sums of products, as a short program that runs on one tile after another.
//!
//! Values that no other task reads live in tiles of scratch space and never leave the cache. Products accumulate in
//! 64 bits; the constant that a group of them shares is applied once, together with Montgomery's factor.

use std::ops::Range;

use comte_math::{Galois, Modulus};
use comte_plan::{Limb, Operand};

use super::PADDING;
use super::gather::{self, Tile};
use super::modular::{Factor, Field};
use crate::lanes::{Kernel, Lanes, Strip, Vector, prefetch};
use crate::memory::Addresses;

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
    Spread { limb: Limb, shift: u32 },
    Constant(u32),
    Plain(Place),
    Negated(Place),
    Scaled(Place, Factor),
    Products(Products),
}

/// `factor / 2^32` times a sum of products.
pub(crate) struct Products {
    pub varying: Vec<(Place, Place)>,
    pub uniform: Vec<(Place, Uniform)>,
    pub factor: Factor,
}

/// `to = base + value`. Permuted and spread values have no base, and fetch nothing.
pub(crate) struct Instruction {
    pub to: Place,
    pub base: Option<Place>,
    pub value: Value,
    /// What to fetch meanwhile for the instructions that follow, and whether from the next tile.
    pub ahead: Vec<(Operand, bool)>,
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
        (4 * width).ilog2()
    }

    pub fn scratch_words(&self) -> usize {
        self.slots * (self.tile + PADDING)
    }
}

/// The addresses that one instruction needs in one tile. They are kept only to reuse their storage.
#[derive(Default)]
pub(crate) struct Operands {
    /// Position `i` of each second factor is its word `i >> shift`.
    pairs: Vec<(*const u32, *const u32, u32)>,
    ahead: Vec<*const u32>,
}

// SAFETY: the addresses are only followed within the call that wrote them.
unsafe impl Send for Operands {}

/// A program on some positions.
pub(crate) struct SumTiles<'a> {
    pub program: &'a Program,
    pub addresses: Addresses<'a>,
    /// Whole tiles.
    pub positions: Range<usize>,
    pub scratch: &'a mut [u32],
    pub operands: &'a mut Operands,
}

impl Kernel for SumTiles<'_> {
    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self { program, addresses, .. } = self;
        let scratch = self.scratch[..program.scratch_words()].as_mut_ptr();
        let (field, headroom) = (Field::<Strip<L>>::new(program.modulus), Headroom::new(program.modulus));
        for start in self.positions.step_by(program.tile) {
            let tile = Tile { start, length: program.tile, log_degree: program.log_degree };
            let frame = Frame { field, headroom, addresses, scratch, tile };
            for instruction in &program.instructions {
                // SAFETY: `Addresses` vouches for the limbs, and scratch holds the program's slots.
                unsafe { frame.execute(instruction, self.operands) };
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
    /// The products that can be reduced with no correction at all.
    first_run: usize,
}

impl Headroom {
    fn new(modulus: Modulus) -> Self {
        let q = u64::from(modulus.value());
        let bound = ((1 << 31) + q / 2) / q * q;
        let products = |room: u64| ((room << 32) / (q * q)) as usize;
        Self { bound: bound as u32, run: products(bound.min((1 << 32) - bound)), first_run: products((1 << 32) - q) }
    }
}

/// One tile of one program. The unsafe methods need every place they are given to hold that tile.
struct Frame<'a, L> {
    field: Field<Strip<L>>,
    headroom: Headroom,
    addresses: Addresses<'a>,
    scratch: *mut u32,
    tile: Tile,
}

impl<L: Lanes> Frame<'_, L> {
    #[inline(always)]
    fn address(&self, place: Place) -> *const u32 {
        match place {
            Place::Limb(limb) => self.addresses.get(limb).wrapping_add(self.tile.start),
            Place::Scratch(slot) => self.scratch.wrapping_add(slot as usize * (self.tile.length + PADDING)),
        }
    }

    fn find_operands(&self, instruction: &Instruction, operands: &mut Operands) {
        let Tile { start, length, log_degree } = self.tile;
        operands.ahead.clear();
        operands.ahead.extend(instruction.ahead.iter().map(|&(Operand { limb, galois }, next)| {
            let source = galois.source(start + usize::from(next) * length, log_degree);
            self.addresses.get(limb).wrapping_add(source & !(length - 1)).cast_const()
        }));
        let Value::Products(Products { varying, uniform, .. }) = &instruction.value else { return };
        operands.pairs.clear();
        operands.pairs.extend(varying.iter().map(|&(first, second)| (self.address(first), self.address(second), 0)));
        operands.pairs.extend(uniform.iter().map(|(first, second)| match *second {
            Uniform::Constant(ref constant) => (self.address(*first), &raw const *constant, log_degree),
            Uniform::Periodic { limb, shift } => {
                (self.address(*first), self.addresses.get(limb).wrapping_add(start >> shift).cast_const(), shift)
            }
        }));
    }

    #[inline(always)]
    unsafe fn execute(&self, instruction: &Instruction, operands: &mut Operands) {
        let (field, to) = (self.field, self.address(instruction.to).cast_mut());
        // SAFETY: the caller's.
        unsafe {
            let from = match instruction.value {
                Value::Permuted(limb, galois) => {
                    return gather::permute::<L>(to, self.addresses.get(limb), galois, self.tile);
                }
                Value::Spread { limb, shift } => {
                    return gather::spread::<L>(to, self.addresses.get(limb), shift, self.tile);
                }
                Value::Plain(place) | Value::Negated(place) | Value::Scaled(place, _) => self.address(place),
                Value::Constant(_) | Value::Products(_) => to,
            };
            let base = instruction.base.map(|base| self.address(base));
            self.find_operands(instruction, operands);
            for at in (0..self.tile.length).step_by(Strip::<L>::WIDTH) {
                for &address in &operands.ahead {
                    prefetch(address.wrapping_add(at), Strip::<L>::WIDTH);
                }
                let value = match instruction.value {
                    Value::Products(ref products) => self.products(products, &operands.pairs, at),
                    Value::Scaled(_, factor) => field.scale(Strip::load(from.add(at)), factor.splat()),
                    Value::Negated(_) => field.subtract(Strip::splat(0), Strip::load(from.add(at))),
                    Value::Constant(constant) => Strip::splat(constant),
                    _ => Strip::load(from.add(at)),
                };
                match base {
                    Some(base) => field.add(value, Strip::load(base.add(at))).store(to.add(at)),
                    None => value.store(to.add(at)),
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn products(&self, products: &Products, pairs: &[(*const u32, *const u32, u32)], at: usize) -> Strip<L> {
        let Headroom { bound, run, first_run } = self.headroom;
        let (mut total, mut done, mut end) = (Strip::<L>::wide_zero(), 0, first_run.min(pairs.len()));
        // SAFETY: the caller's, and `end` never passes the last pair.
        unsafe {
            loop {
                while done < end.min(products.varying.len()) {
                    let (first, second, _) = *pairs.get_unchecked(done);
                    total = Strip::<L>::multiply_add(total, Strip::load(first.add(at)), Strip::load(second.add(at)));
                    done += 1;
                }
                while done < end {
                    let (first, second, shift) = *pairs.get_unchecked(done);
                    let second = Strip::splat(*second.add(at >> shift));
                    total = Strip::<L>::multiply_add(total, Strip::load(first.add(at)), second);
                    done += 1;
                }
                if pairs.len() > first_run {
                    total = Strip::<L>::correct_high(total, bound);
                }
                if done == pairs.len() {
                    return self.field.scale(self.field.reduce_lazy(total), products.factor.splat());
                }
                end = pairs.len().min(end + run);
            }
        }
    }
}
