//! Where a tensor's elements lie among the slots of its ciphertexts.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::array::offsets;
use crate::map::{Map, PAD};

/// How many times its own size a tensor may spread over.
const SPREAD: usize = 8;

/// A tensor smaller than a ciphertext repeats with a power-of-two period. A larger one fills several, and its period
/// is the slot count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub period: usize,
    pub ciphertexts: usize,
    /// For each element, its ciphertext times the period, plus its slot. No two are equal.
    pub positions: Arc<[u32]>,
}

/// An order of the axes, from the slowest, and whether each is padded to a power of two.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    Padded,
    Compact,
    Reversed,
    /// For images whose channels come last.
    LastAxisFirst,
}

impl Order {
    pub const ALL: [Self; 4] = [Self::Padded, Self::Compact, Self::Reversed, Self::LastAxisFirst];
}

impl Layout {
    fn new(positions: Vec<u32>, slots: usize) -> Self {
        let span = positions.iter().max().map_or(1, |&last| last as usize + 1);
        let period = span.next_power_of_two().min(slots);
        Self { period, ciphertexts: span.div_ceil(period), positions: positions.into() }
    }

    pub fn ordered(shape: &[usize], order: Order, slots: usize) -> Self {
        let mut axes: Vec<usize> = (0..shape.len()).collect();
        match order {
            Order::Reversed => axes.reverse(),
            Order::LastAxisFirst => axes.rotate_right(shape.len().min(1)),
            Order::Padded | Order::Compact => {}
        }
        let padded = shape.iter().map(|length| length.next_power_of_two() as f64).product::<f64>();
        let pad = order != Order::Compact && padded <= (SPREAD * shape.iter().product::<usize>()) as f64;
        let (mut strides, mut stride) = (vec![0; shape.len()], 1);
        for axis in axes.into_iter().rev() {
            strides[axis] = stride;
            stride *= if pad { shape[axis].next_power_of_two() } else { shape[axis] };
        }
        Self::new(offsets(shape, &strides), slots)
    }

    /// Layouts that put each row of a map close to its anchor in `source`, from the tightest that exists.
    ///
    /// Rows with one anchor, such as the channels of one pixel, go to separate *planes*, and each plane is shifted as a
    /// whole into the first gaps that hold it. After a strided convolution this gives the multiplexed packing of Lee
    /// et al. (2022); a slice or a transposition stays where it is.
    pub fn anchored(map: &Map, source: &Self, slots: usize) -> Vec<Self> {
        let anchors: Vec<Option<usize>> =
            (0..map.rows()).map(|row| map.anchor(row).map(|column| source.positions[column] as usize)).collect();
        let first = anchors.iter().flatten().copied().min().unwrap_or(0);
        let sizes = std::iter::successors(Some(anchors.len().next_power_of_two()), |size| Some(2 * size));
        let widest = (2 * anchors.len()).next_power_of_two().max(source.capacity().next_power_of_two());
        let sizes = sizes.take_while(|&size| size <= widest);
        let mut layouts: Vec<Self> =
            sizes.filter_map(|size| place(&anchors, first, size)).take(2).map(|at| Self::new(at, slots)).collect();
        // What is left of several ciphertexts after a sum can stay in its slots, and interleave in one.
        if source.ciphertexts > 1 && anchors.len() <= slots {
            layouts.extend(place(&anchors, first, slots).map(|at| Self::new(at, slots)));
        }
        layouts
    }

    /// The slots in one period of all its ciphertexts.
    pub fn capacity(&self) -> usize {
        self.period * self.ciphertexts
    }

    /// The element at each position, or [`PAD`].
    pub fn elements(&self) -> Vec<u32> {
        let mut elements = vec![PAD; self.capacity()];
        self.positions.iter().enumerate().for_each(|(element, &position)| elements[position as usize] = element as u32);
        elements
    }
}

/// First-fit placement of planes in a cycle of `size` positions.
fn place(anchors: &[Option<usize>], first: usize, size: usize) -> Option<Vec<u32>> {
    let mut ranks = vec![0u32; size];
    let mut planes: Vec<Vec<(usize, usize)>> = Vec::new();
    for (row, anchor) in anchors.iter().enumerate() {
        let Some(anchor) = anchor.map(|anchor| (anchor - first) % size) else { continue };
        planes.resize_with(planes.len().max(ranks[anchor] as usize + 1), Vec::new);
        planes[ranks[anchor] as usize].push((row, anchor));
        ranks[anchor] += 1;
    }
    let (mut positions, mut taken, mut shift) = (vec![PAD; anchors.len()], vec![false; size], 0);
    for plane in planes {
        // The element that clashed at one shift is the likeliest to clash at the next.
        let mut clash = 0;
        shift = (shift..size).find(|shift| {
            let found = (clash..plane.len()).chain(0..clash).find(|&i| taken[(plane[i].1 + shift) & (size - 1)]);
            found.inspect(|&i| clash = i).is_none()
        })?;
        for (row, anchor) in plane {
            positions[row] = ((anchor + shift) % size) as u32;
            taken[positions[row] as usize] = true;
        }
    }
    let free = (0..size).filter(|&position| !taken[position]);
    positions
        .iter_mut()
        .filter(|position| **position == PAD)
        .zip(free)
        .for_each(|(position, free)| *position = free as u32);
    Some(positions)
}
