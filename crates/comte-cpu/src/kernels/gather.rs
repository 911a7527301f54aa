//! Copies one tile of a permuted or periodic limb into plain order.

use comte_math::{Galois, bit_reverse};

use crate::lanes::{LANE_NUMBERS, Lanes, MAX_WIDTH};

/// The most words in a tile.
pub(crate) const MAX_TILE: usize = 2048;

/// Each position of the largest tile, bit-reversed.
static REVERSED: [u16; MAX_TILE] = {
    let mut table = [0; MAX_TILE];
    let mut index = 0;
    while index < MAX_TILE {
        table[index] = (index as u16).reverse_bits() >> (16 - MAX_TILE.ilog2());
        index += 1;
    }
    table
};

/// An aligned run of positions, a power of two and whole strips long.
#[derive(Clone, Copy)]
pub(crate) struct Tile {
    pub start: usize,
    pub length: usize,
    pub log_degree: u32,
}

/// Writes a tile of a limb's image under an automorphism.
///
/// With positions bit-reversed, the automorphism is `j -> c + g j` on the tile. The low bits of that choose a vector
/// and the high bits a lane, so each vector of the result is one vector of the limb in one of `WIDTH` orders.
///
/// # Safety
/// `limb` must hold `N` words, and `to` the tile's length in other words.
#[inline(always)]
pub(crate) unsafe fn permute<L: Lanes>(to: *mut u32, limb: *const u32, galois: Galois, tile: Tile) {
    let lanes = L::read(&const { reversed_lanes(L::WIDTH) });
    let steps = lanes.multiply(L::splat(galois.exponent()));
    let mut orders = [lanes; MAX_WIDTH];
    for first in 0..L::WIDTH {
        orders[first] = lanes.permute(steps.add(L::splat(first as u32)));
    }
    let (source, vectors) = (galois.source(tile.start, tile.log_degree), tile.length / L::WIDTH);
    let (first, step) = (bit_reverse(source, tile.length.trailing_zeros()), galois.exponent() as usize);
    // Shifted up, an image has its vector's number where the largest tile's would be, and its lane above.
    let (spacing, largest) = (MAX_TILE / tile.length, MAX_TILE / L::WIDTH);
    // SAFETY: reversing a number below `vectors` within the tile gives the position of one of its vectors.
    unsafe {
        let from = limb.add(source & !(tile.length - 1));
        for index in 0..vectors {
            let reversed = usize::from(*REVERSED.get_unchecked(index * L::WIDTH));
            let image = (first * spacing).wrapping_add(reversed.wrapping_mul(step));
            let vector = L::load(from.add(usize::from(REVERSED[image % largest])));
            vector.permute(orders[image / largest % L::WIDTH]).store(to.add(index * L::WIDTH));
        }
    }
}

const fn reversed_lanes(width: usize) -> [u32; MAX_WIDTH] {
    let mut lanes = [0; MAX_WIDTH];
    let mut lane = 1;
    while lane < width {
        lanes[lane] = (lane as u32).reverse_bits() >> (32 - width.ilog2());
        lane += 1;
    }
    lanes
}

/// Writes a tile of a periodic limb, with each word repeated `2^shift` times.
///
/// # Safety
/// `limb` must hold `N >> shift` words, `to` the tile's length in other words, and `N >= WIDTH^2`.
#[inline(always)]
pub(crate) unsafe fn spread<L: Lanes>(to: *mut u32, limb: *const u32, shift: u32, tile: Tile) {
    let lanes = L::read(&LANE_NUMBERS).shift_right(shift);
    for offset in (0..tile.length).step_by(L::WIDTH) {
        let word = (tile.start + offset) >> shift;
        // SAFETY: a limb whose runs are shorter than a vector is whole vectors long.
        unsafe {
            let vector = if 1 << shift >= L::WIDTH {
                L::load_repeated::<1>(limb.add(word))
            } else {
                L::load(limb.add(word & !(L::WIDTH - 1))).permute(lanes.add(L::splat(word as u32)))
            };
            vector.store(to.add(offset));
        }
    }
}
