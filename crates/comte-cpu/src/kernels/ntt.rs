//! The negacyclic transform: Cooley-Tukey forward and Gentleman-Sande back, with Shoup's products.
//!
//! The block of `size` words at `start` is node `(length + start) / size` of a binary tree, and that indexes its
//! twiddle. Passes of two stages run depth first, so most of them stay in the first cache. The last stages run on
//! *leaves* of eight vectors; interleaving two vectors brings the next stage's partners into the same lane.

use comte_math::Modulus;
use comte_plan::Direction;

use super::modular::{Factor, Field};
use crate::lanes::{Kernel, Lanes, Strip, Vector};
use crate::tables::Twiddles;

/// The words that are finished before the next are begun.
const CHUNK: usize = 2048;

/// The vectors in a leaf.
const LEAF: usize = 8;

/// One transform of canonical residues.
pub(crate) struct Ntt<'a> {
    twiddles: &'a Twiddles,
    from: *const u32,
    to: *mut u32,
    length: usize,
    scale: u32,
}

impl<'a> Ntt<'a> {
    /// An inverse transform multiplies its result by `scale`, which must hold the factor `1 / length`.
    ///
    /// # Safety
    /// Until it has run, `length` words must be readable at `from` and its own at `to`: the same words or disjoint
    /// ones. Lanes wider than one word need `length >= 8 WIDTH`.
    pub unsafe fn new(twiddles: &'a Twiddles, from: *const u32, to: *mut u32, length: usize, scale: u32) -> Self {
        assert!(length.is_power_of_two() && length <= twiddles.values().len(), "no subring has degree {length}");
        Self { twiddles, from, to, length, scale }
    }
}

impl Kernel for Ntt<'_> {
    #[inline(always)]
    fn run<L: Lanes>(self) {
        // SAFETY: the promises made to `new`.
        unsafe {
            if self.twiddles.modulus.value() < 1 << 30 {
                Passes::<L, true>::new(&self).run(self.twiddles.direction, self.from, self.scale);
            } else {
                Passes::<L, false>::new(&self).run(self.twiddles.direction, self.from, self.scale);
            }
        }
    }
}

/// Values stay below `2 bound` going forward and below `bound` going back. `bound` is `2q` where `4q` fits a word
/// (`ROOMY`, Harvey's butterflies), and otherwise `q`, at the price of correcting each product.
///
/// The unsafe methods take blocks that lie within `length` words, whose nodes are therefore in the table.
struct Passes<L, const ROOMY: bool> {
    modulus: Modulus,
    field: Field<Strip<L>>,
    bound: Strip<L>,
    values: *const u32,
    quotients: *const u32,
    to: *mut u32,
    length: usize,
}

impl<L: Lanes, const ROOMY: bool> Passes<L, ROOMY> {
    #[inline(always)]
    fn new(ntt: &Ntt) -> Self {
        let modulus = ntt.twiddles.modulus;
        let (field, bound) = (Field::new(modulus), Strip::splat(modulus.value() << u32::from(ROOMY)));
        let (values, quotients) = (ntt.twiddles.values().as_ptr(), ntt.twiddles.quotients().as_ptr());
        Self { modulus, field, bound, values, quotients, to: ntt.to, length: ntt.length }
    }

    #[inline(always)]
    unsafe fn run(&self, direction: Direction, from: *const u32, scale: u32) {
        // SAFETY: the caller's.
        unsafe {
            match direction {
                _ if self.length < LEAF * L::WIDTH => self.short(direction, from, scale),
                Direction::Forward => self.forward(from),
                Direction::Inverse => self.inverse(from, scale),
            }
        }
    }

    /// `y w`, below `bound`.
    #[inline(always)]
    fn product(&self, y: Strip<L>, w: Factor<Strip<L>>) -> Strip<L> {
        if ROOMY { self.field.scale_lazy(y, w) } else { self.field.scale(y, w) }
    }

    /// `(x + w y, x - w y)` for the four pairs that are `GAP` vectors apart.
    #[inline(always)]
    fn split<const GAP: usize>(&self, v: &mut [L; LEAF], w: Factor<Strip<L>>) {
        let (x, y) = pairs(v, GAP);
        let (product, x) = (self.product(y, w), x.correct(self.bound));
        set_pairs(v, GAP, x.add(product), x.add(self.bound).subtract(product));
    }

    /// `(x + y, (x - y) w)` for the same pairs.
    #[inline(always)]
    fn merge<const GAP: usize>(&self, v: &mut [L; LEAF], w: Factor<Strip<L>>) {
        let (x, y) = pairs(v, GAP);
        set_pairs(v, GAP, x.add(y).correct(self.bound), self.product(x.add(self.bound).subtract(y), w));
    }

    /// From `[0, 2 bound)` to `[0, q)`.
    #[inline(always)]
    fn canonical(&self, x: Strip<L>) -> Strip<L> {
        if ROOMY { x.correct(self.bound).correct(self.field.q) } else { x.correct(self.bound) }
    }

    #[inline(always)]
    fn node(&self, start: usize, size: usize) -> usize {
        (self.length + start) >> size.trailing_zeros()
    }

    /// The twiddles of a node's `COUNT` descendants, repeated across the lanes.
    #[inline(always)]
    unsafe fn twiddles<const COUNT: usize>(&self, node: usize) -> Factor<L> {
        // SAFETY: the caller's.
        unsafe {
            let value = L::load_repeated::<COUNT>(self.values.add(COUNT * node));
            Factor { value, quotient: L::load_repeated::<COUNT>(self.quotients.add(COUNT * node)) }
        }
    }

    /// The twiddles for pairs `GAP` vectors apart, whose blocks are the nodes from `node` on.
    #[inline(always)]
    unsafe fn stage<const GAP: usize, const COUNT: usize>(&self, node: usize) -> Factor<Strip<L>> {
        let mut w = Factor { value: self.bound, quotient: self.bound };
        for i in 0..4 {
            // SAFETY: the caller's.
            let Factor { value, quotient } = unsafe { self.twiddles::<COUNT>(node + i / GAP) };
            (w.value.0[i], w.quotient.0[i]) = (value, quotient);
        }
        w
    }

    /// The size of the blocks that the passes leave to the leaves: two vectors or four.
    #[inline(always)]
    fn leftover(&self) -> usize {
        (4 * L::WIDTH) >> ((self.length / L::WIDTH).trailing_zeros() % 2)
    }

    #[inline(always)]
    unsafe fn forward(&self, from: *const u32) {
        let (chunk, leftover) = (CHUNK.min(self.length), self.leftover());
        for first in (0..self.length).step_by(chunk) {
            let mut size = self.length;
            // SAFETY: every block lies within the limb.
            unsafe {
                while size > leftover {
                    let mut start = first;
                    while start < first + chunk && start & (size - 1) == 0 {
                        self.forward_pass(if size == self.length { from } else { self.to }, start, size);
                        start += size;
                    }
                    size /= 4;
                }
                for start in (first..first + chunk).step_by(LEAF * L::WIDTH) {
                    self.forward_leaf(start, leftover);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn inverse(&self, from: *const u32, scale: u32) {
        let (chunk, leftover) = (CHUNK.min(self.length), self.leftover());
        // SAFETY: every block lies within the limb.
        unsafe {
            for first in (0..self.length).step_by(chunk) {
                for start in (first..first + chunk).step_by(LEAF * L::WIDTH) {
                    self.inverse_leaf(from, start, leftover);
                }
                let (end, mut size) = (first + chunk, 4 * leftover);
                while size < self.length && end & (size - 1) == 0 {
                    let mut start = end - size.max(chunk);
                    while start < end {
                        self.inverse_pass(start, size, None);
                        start += size;
                    }
                    size *= 4;
                }
            }
            let twiddle = Factor::new(self.modulus.multiply(scale, *self.values.add(1)), self.modulus);
            self.inverse_pass(0, self.length, Some([Factor::new(scale, self.modulus).splat(), twiddle.splat()]));
        }
    }

    /// Two stages of a block of at least eight vectors, two vectors from each quarter at a time.
    #[inline(always)]
    unsafe fn forward_pass(&self, from: *const u32, start: usize, size: usize) {
        let (node, quarter) = (self.node(start, size), size / 4);
        // SAFETY: the caller's.
        unsafe {
            let (outer, inner) = (self.stage::<4, 1>(node), self.stage::<2, 1>(2 * node));
            let mut at = start;
            while at < start + quarter {
                let mut v = load(from.add(at), quarter);
                self.split::<4>(&mut v, outer);
                self.split::<2>(&mut v, inner);
                store(v, self.to.add(at), quarter);
                at += 2 * L::WIDTH;
            }
        }
    }

    /// Undoes [`Self::forward_pass`]. The last pass takes the scale, and its product with the twiddle.
    #[inline(always)]
    unsafe fn inverse_pass(&self, start: usize, size: usize, last: Option<[Factor<Strip<L>>; 2]>) {
        let (node, quarter) = (self.node(start, size), size / 4);
        // SAFETY: the caller's.
        unsafe {
            let (outer, inner) = (self.stage::<4, 1>(node), self.stage::<2, 1>(2 * node));
            let mut at = start;
            while at < start + quarter {
                let mut v = load(self.to.add(at), quarter);
                self.merge::<2>(&mut v, inner);
                if let Some([scale, twiddle]) = last {
                    let (x, y) = pairs(&v, 4);
                    let (sum, difference) = (x.add(y), x.add(self.bound).subtract(y));
                    set_pairs(&mut v, 4, self.field.scale(sum, scale), self.field.scale(difference, twiddle));
                } else {
                    self.merge::<4>(&mut v, outer);
                }
                store(v, self.to.add(at), quarter);
                at += 2 * L::WIDTH;
            }
        }
    }

    #[inline(always)]
    unsafe fn forward_leaf(&self, start: usize, leftover: usize) {
        let node = self.node(start, 2 * L::WIDTH);
        // SAFETY: the caller's.
        unsafe {
            let mut v = load(self.to.add(start), 2 * L::WIDTH);
            if leftover > 2 * L::WIDTH {
                self.split::<2>(&mut v, self.stage::<2, 1>(node / 2));
            }
            self.split_pairs::<1>(&mut v, node);
            self.split_pairs::<2>(&mut v, node);
            self.split_pairs::<4>(&mut v, node);
            self.split_pairs::<8>(&mut v, node);
            self.split_pairs::<16>(&mut v, node);
            let (x, y) = pairs(&v, 1);
            set_pairs(&mut v, 1, self.canonical(x), self.canonical(y));
            store(v, self.to.add(start), 2 * L::WIDTH);
        }
    }

    #[inline(always)]
    unsafe fn inverse_leaf(&self, from: *const u32, start: usize, leftover: usize) {
        let node = self.node(start, 2 * L::WIDTH);
        // SAFETY: the caller's.
        unsafe {
            let mut v = load(from.add(start), 2 * L::WIDTH);
            self.merge_pairs::<16>(&mut v, node);
            self.merge_pairs::<8>(&mut v, node);
            self.merge_pairs::<4>(&mut v, node);
            self.merge_pairs::<2>(&mut v, node);
            self.merge_pairs::<1>(&mut v, node);
            if leftover > 2 * L::WIDTH {
                self.merge::<2>(&mut v, self.stage::<2, 1>(node / 2));
            }
            store(v, self.to.add(start), 2 * L::WIDTH);
        }
    }

    /// The stage, if there is one, in which each pair of vectors holds `COUNT` blocks. `node` is the first pair's.
    #[inline(always)]
    unsafe fn split_pairs<const COUNT: usize>(&self, v: &mut [L; LEAF], node: usize) {
        if COUNT <= L::WIDTH {
            // SAFETY: the caller's.
            self.split::<1>(v, unsafe { self.stage::<1, COUNT>(node) });
            for i in 0..4 {
                (v[2 * i], v[2 * i + 1]) = L::interleave(v[2 * i], v[2 * i + 1]);
            }
        }
    }

    #[inline(always)]
    unsafe fn merge_pairs<const COUNT: usize>(&self, v: &mut [L; LEAF], node: usize) {
        if COUNT <= L::WIDTH {
            for i in 0..4 {
                (v[2 * i], v[2 * i + 1]) = L::deinterleave(v[2 * i], v[2 * i + 1]);
            }
            // SAFETY: the caller's.
            self.merge::<1>(v, unsafe { self.stage::<1, COUNT>(node) });
        }
    }

    /// A transform shorter than a leaf, on lanes of one word.
    #[inline(always)]
    unsafe fn short(&self, direction: Direction, from: *const u32, scale: u32) {
        assert_eq!(L::WIDTH, 1);
        let (stages, forward) = (self.length.ilog2(), direction == Direction::Forward);
        let (field, scale) =
            (Field::<L>::new(self.modulus), Factor::new(if forward { 1 } else { scale }, self.modulus).splat());
        // SAFETY: every position is below the length.
        unsafe {
            self.to.copy_from(from, self.length);
            for stage in 0..stages {
                let half = 1 << if forward { stages - 1 - stage } else { stage };
                for at in (0..self.length).filter(|at| at & half == 0) {
                    let (low, high) = (self.to.add(at), self.to.add(at + half));
                    let (x, y, w) = (L::load(low), L::load(high), self.twiddles::<1>(self.node(at, 2 * half)));
                    let y = if forward { field.scale(y, w) } else { y };
                    let (x, y) = (field.add(x, y), field.subtract(x, y));
                    let y = if forward { y } else { field.scale(y, w) };
                    x.store(low);
                    y.store(high);
                }
            }
            for at in 0..self.length {
                field.scale(L::load(self.to.add(at)), scale).store(self.to.add(at));
            }
        }
    }
}

/// The first vector of the `pair`-th pair, among pairs that are `gap` vectors apart.
const fn lower(pair: usize, gap: usize) -> usize {
    pair / gap * 2 * gap + pair % gap
}

#[inline(always)]
fn pairs<L: Lanes>(v: &[L; LEAF], gap: usize) -> (Strip<L>, Strip<L>) {
    let (mut x, mut y) = ([v[0]; 4], [v[0]; 4]);
    for i in 0..4 {
        (x[i], y[i]) = (v[lower(i, gap)], v[lower(i, gap) + gap]);
    }
    (Strip(x), Strip(y))
}

#[inline(always)]
fn set_pairs<L: Lanes>(v: &mut [L; LEAF], gap: usize, x: Strip<L>, y: Strip<L>) {
    for i in 0..4 {
        (v[lower(i, gap)], v[lower(i, gap) + gap]) = (x.0[i], y.0[i]);
    }
}

/// Four pairs of vectors, `stride` words apart.
#[inline(always)]
unsafe fn load<L: Lanes>(from: *const u32, stride: usize) -> [L; LEAF] {
    let mut v = [L::splat(0); LEAF];
    for i in 0..LEAF {
        // SAFETY: the caller's.
        v[i] = unsafe { L::load(from.add(i / 2 * stride + i % 2 * L::WIDTH)) };
    }
    v
}

#[inline(always)]
unsafe fn store<L: Lanes>(v: [L; LEAF], to: *mut u32, stride: usize) {
    for i in 0..LEAF {
        // SAFETY: the caller's.
        unsafe { v[i].store(to.add(i / 2 * stride + i % 2 * L::WIDTH)) };
    }
}
