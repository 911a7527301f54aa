//! Makes a trial as hard for a comparison as any input that it must decide.
//!
//! A comparison is least accurate at the ends of its gap, where random samples seldom fall. So a trial moves elements of the
//! argument there: each to the end that has its own answer, and with the error that it has gathered so far. The exact results
//! stay as they are. Elements within the gap, whose answer is not promised, always move.

use crate::analysis::{GUARD, Gap};
use crate::batch::Batch;
use crate::lower::Sign;
use crate::stage::LoweredId;

/// The argument of one comparison in one run.
pub(super) struct Argument<'a> {
    sign: &'a Sign,
    gap: &'a Gap,
    exact: &'a [f64],
    lanes: usize,
    /// The distance from the gap's centre beyond which it must be right, in halves of the gap.
    edge: f64,
    moves_all: bool,
    /// In those halves: where each number should be, and how far off it was when last seen. Empty until it is first seen.
    wanted: Batch,
    deviations: Batch,
}

impl<'a> Argument<'a> {
    /// `target` is the error that the argument may have. Every other run moves all the elements.
    pub fn new(sign: &'a Sign, gap: &'a Gap, exact: &'a [f64], lanes: usize, target: f64, run: usize) -> Self {
        let edge = 1.0 + (target - GUARD).max(0.0);
        Self {
            sign,
            gap,
            exact,
            lanes,
            edge,
            moves_all: run.is_multiple_of(2),
            wanted: Vec::new(),
            deviations: Vec::new(),
        }
    }

    /// Sees the slots of a step. The argument comes by again after each mask or bootstrap.
    pub fn visit(&mut self, origin: LoweredId, slots: &mut [f64]) {
        if origin != self.sign.argument {
            return;
        }
        let reach = self.sign.reach;
        if self.wanted.is_empty() {
            self.wanted.reserve(slots.len());
            for (index, slot) in slots.iter_mut().enumerate() {
                let interval = self.sign.intervals.at(index / self.lanes);
                let position = (self.exact[index] - interval.centre()) / interval.radius() * reach;
                let moved = self.moved(position, self.exact[index]);
                *slot += (moved - position) / reach;
                self.wanted.push(moved);
            }
        }
        self.deviations = slots.iter().zip(&self.wanted).map(|(slot, wanted)| slot * reach - wanted).collect();
    }

    fn moved(&self, position: f64, difference: f64) -> f64 {
        let is_near = position.abs() < self.edge;
        if !(self.sign.rises_at_zero && (is_near || self.moves_all)) {
            return position;
        }
        let holds = if is_near && self.gap.is_counted() { self.gap.test.holds(difference) } else { position > 0.0 };
        if holds { self.edge } else { -self.edge }
    }

    pub fn into_deviations(self) -> Batch {
        self.deviations
    }
}
