//! The cost model: what a schedule does, counted, and how long its GPU takes over it. It needs no GPU.

use std::iter::Sum;
use std::ops::Add;

use crate::task::{ROW_WORDS, Work};
use crate::{Home, Launch, Limits, Passes, Plan, Schedule};

/// The ceilings of an H100 SXM, by the second. Another card's are in proportion to its multiprocessors, or for
/// memory to its bandwidth.
const BUTTERFLIES: f64 = 3.4e12;
const WIDE_PRODUCTS: f64 = 6.5e12;
const TENSOR_PRODUCTS: f64 = 40e12;
const DRAM_BYTES: f64 = 3.15e12;
const L2_BYTES: f64 = 7.5e12;

/// Fitted to measured launches: the seconds that each takes beyond its work, and what share of the ceilings it gets.
const LAUNCH_SECONDS: f64 = 3.5e-6;
const ARITHMETIC_SHARE: f64 = 0.7;
const MOVED_BYTES: f64 = 3.5e12;

/// The cost of a plan or a launch. Transforms and products count whole limbs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// Forward and inverse transforms.
    pub transforms: u64,
    /// Inputs times outputs, over all base conversions.
    pub conversion_products: u64,
    /// Products of two limbs.
    pub products: u64,
    /// Bytes read and written, counting a limb once in each launch.
    pub bytes: u64,
    /// Kernel launches.
    pub launches: u64,
    /// An estimate of the time.
    pub seconds: f64,
    /// The time at the card's ceilings: for each launch, the longest of its arithmetic, of reading the plan's inputs
    /// from memory, and of moving all its bytes through the L2 cache.
    pub floor_seconds: f64,
}

impl Cost {
    /// The cost of a plan after some passes, on an H100.
    pub fn of(plan: &Plan, passes: Passes) -> Self {
        Self::of_schedule(&Schedule::new(plan, passes, Limits::H100))
    }

    /// The cost of all the launches.
    pub fn of_schedule(schedule: &Schedule) -> Self {
        schedule.launches.iter().map(|launch| Self::of_launch(schedule, launch)).sum()
    }

    /// The cost of one launch. A transform counts where its row half runs.
    pub fn of_launch(schedule: &Schedule, launch: &Launch) -> Self {
        let (mut transforms, mut column_halves, mut conversion_products, mut products) = (0, 0, 0, 0);
        for work in &launch.tasks {
            match work {
                Work::Rows(rows) => {
                    transforms += rows.terms.iter().filter(|term| term.forward).count();
                    transforms += rows.results.iter().filter(|result| result.inverse.is_some()).count();
                    products += rows.terms.iter().flat_map(|term| term.factors()).flatten().count();
                }
                Work::Columns(_) => column_halves += 1,
                Work::Convert(convert) => {
                    column_halves += convert.inputs.iter().filter(|input| input.scale.is_some()).count();
                    column_halves += usize::from(convert.forward) * convert.outputs.len();
                    conversion_products += convert.inputs.len() * convert.outputs.len();
                }
                Work::Matrix(matrix) => {
                    products += 2 * matrix.babies.iter().map(|baby| baby.products.len()).sum::<usize>();
                    products += 2 * matrix.giants.iter().flat_map(|giant| &giant.diagonals).flatten().count();
                }
            }
        }
        let mut limbs: Vec<_> = launch.tasks.iter().flat_map(|work| [work.reads(), work.writes()]).flatten().collect();
        limbs.sort_unstable();
        limbs.dedup();
        let (degree, mut bytes, mut input_bytes) = (schedule.ring.degree(), 0, 0);
        for info in limbs.into_iter().map(|limb| schedule.info(limb)) {
            let size = (4 * degree as u64) >> info.shift;
            bytes += size;
            input_bytes += if matches!(info.home, Home::Input { .. }) { size } else { 0 };
        }
        let row_stages = degree.min(ROW_WORDS).ilog2() as usize;
        let stages = transforms * row_stages + column_halves * (degree.ilog2() as usize - row_stages);
        let integer = stages as f64 / 2.0 / BUTTERFLIES + products as f64 / WIDE_PRODUCTS;
        let width = schedule.limits.multiprocessors as f64 / Limits::H100.multiprocessors as f64;
        let bandwidth = schedule.limits.bandwidth / Limits::H100.bandwidth;
        let arithmetic = degree as f64 * (integer + conversion_products as f64 / TENSOR_PRODUCTS) / width;
        let reading = input_bytes as f64 / (DRAM_BYTES * bandwidth);
        Self {
            transforms: transforms as u64,
            conversion_products: conversion_products as u64,
            products: products as u64,
            bytes,
            launches: 1,
            seconds: LAUNCH_SECONDS + (arithmetic / ARITHMETIC_SHARE).hypot(bytes as f64 / (MOVED_BYTES * bandwidth)),
            floor_seconds: arithmetic.max(reading).max(bytes as f64 / (L2_BYTES * width)),
        }
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            transforms: self.transforms + other.transforms,
            conversion_products: self.conversion_products + other.conversion_products,
            products: self.products + other.products,
            bytes: self.bytes + other.bytes,
            launches: self.launches + other.launches,
            seconds: self.seconds + other.seconds,
            floor_seconds: self.floor_seconds + other.floor_seconds,
        }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Self::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Ciphertext, Generator, Switching, ring};

    const SWITCHING: Switching = Switching { auxiliary: 12, digit: 12 };

    fn plan(operations: impl FnOnce(&mut Generator, Ciphertext) -> Ciphertext) -> Plan {
        let mut generator = Generator::new(ring(4, 59), 0);
        let input = generator.ciphertext(47);
        let output = operations(&mut generator, input);
        generator.output(&output);
        generator.finish().plan
    }

    fn limbs_moved(cost: Cost) -> u64 {
        cost.bytes / 64
    }

    #[test]
    fn a_key_switch_is_five_launches_and_each_pass_saves_something() {
        let plan = plan(|generator, input| generator.rotate(&input, SWITCHING));
        let all = Passes::default();
        let cost = Cost::of(&plan, all);
        assert_eq!((cost.transforms, cost.products, cost.launches), (6 * 59, 8 * 59, 5));
        assert_eq!(cost.conversion_products, 3 * 12 * 47 + 11 * 48 + 2 * 12 * 47);
        // Only the 12 auxiliary limbs of the two key products are written and read again.
        assert_eq!(limbs_moved(cost), 2 * 47 + (47 + 189) + (4 + 8) * 59 + 4 * 12 + 7 * 47);
        for passes in [
            Passes { sequential_fusion: false, ..all },
            Passes { parallel_fusion: false, ..all },
            Passes { batching: false, ..all },
        ] {
            let without = Cost::of(&plan, passes);
            assert_eq!((without.transforms, without.products), (cost.transforms, cost.products));
            assert!(without.launches > cost.launches && without.bytes >= cost.bytes, "{passes:?}");
        }
    }

    #[test]
    fn independent_products_share_their_launches() {
        let plan = plan(|generator, input| {
            let other = generator.multiply(&input, &input, SWITCHING, 3, 1);
            generator.output(&other);
            generator.multiply(&input, &input, SWITCHING, 0, 1)
        });
        assert_eq!(Cost::of(&plan, Passes::default()).launches, 5);
    }

    #[test]
    fn a_card_with_slower_memory_gets_shorter_waves_and_a_higher_floor() {
        let mut generator = Generator::new(ring(12, 59), 0);
        for _ in 0..16 {
            let input = generator.ciphertext(47);
            let output = generator.rotate(&input, SWITCHING);
            generator.output(&output);
        }
        let plan = generator.finish().plan;
        let cost = |limits| Cost::of_schedule(&Schedule::new(&plan, Passes::default(), limits));
        let [fast, slow] = [Limits::H100, Limits { bandwidth: Limits::H100.bandwidth / 4.0, ..Limits::H100 }].map(cost);
        assert!(fast.transforms == slow.transforms && fast.launches < slow.launches, "{fast:?}, {slow:?}");
        assert!(slow.floor_seconds > 2.0 * fast.floor_seconds, "{fast:?}, {slow:?}");
    }

    #[test]
    fn baby_steps_are_never_stored() {
        let slots = |babies| {
            let plan = plan(|generator, input| generator.linear_transform(&input, SWITCHING, babies, 4, 2));
            Schedule::new(&plan, Passes::default(), Limits::H100).slots
        };
        assert_eq!(slots(16), slots(4));
    }
}
