//! The steps for tensors that pass between runs, whose scaling both ends must agree on.

use comte_graph::Interval;

use super::Writer;
use crate::scaling::Scaling;
use crate::sizes::hull;
use crate::stage::{LoweredId, NodeId};
use crate::striped::Striped;

/// The user promises that a carried value stays within its input's bounds. Interval arithmetic seldom proves it, and is
/// believed up to this many times those bounds, which the lowest level still holds.
const LARGEST_CARRIED_BOUND: f64 = 4.0;

/// A result that a later run can take.
#[derive(Clone, Copy)]
pub(crate) struct Passed {
    pub node: NodeId,
    /// What its scaling is made for.
    pub range: Interval,
    step: LoweredId,
}

impl Writer<'_> {
    /// The scaling of an input that an earlier run makes.
    pub(super) fn linked_scaling(&self, input: usize) -> Option<Scaling> {
        let links = &self.primitives.links;
        let given = links.given.iter().find(|given| given.input == input).map(|given| given.scaling.clone());
        let is_carried = links.carried.iter().any(|carried| carried.input == input);
        given.or_else(|| is_carried.then(|| scaling_for(hull(&self.ranges.inputs[input]))))
    }

    /// Follows each input from another program with a step that can take any layout. It costs nothing if that is the same.
    pub(super) fn copy_given_inputs(&mut self) {
        for given in &self.primitives.links.given {
            let Scaling { scale, offset } = given.scaling.clone();
            let same = self.scaled(LoweredId(given.input), Striped::one(), Striped::zero());
            let copy = self.new_linear(NodeId(given.input), same, 1.0, &scale);
            self.pending[given.input] = Some(self.scaled(copy, scale, offset));
        }
    }

    /// Makes a carried node its result at once, so that its other readers do not give it a scale that takes a level.
    pub(super) fn store_if_carried(&mut self, node: NodeId) -> bool {
        let Some(range) = self.carried_range(node) else { return false };
        let Scaling { scale, offset } = scaling_for(range);
        let step = self.pass_on(node, range);
        self.pending[node.0] = Some(self.scaled(step, scale, offset));
        true
    }

    /// The step and the scaling of a result, if a later run can take it.
    pub(super) fn passed_result(&mut self, node: NodeId) -> Option<(LoweredId, Scaling)> {
        let spared = self.primitives.links.spare_levels.map(|_| self.ranges.of(node));
        let range = self.carried_range(node).or(spared)?;
        let known = self.lowering.passed.iter().find(|passed| passed.node == node).map(|passed| passed.step);
        Some((known.unwrap_or_else(|| self.pass_on(node, range)), scaling_for(range)))
    }

    fn carried_range(&self, node: NodeId) -> Option<Interval> {
        let carried = self.primitives.links.carried.iter().find(|carried| carried.result == node)?;
        Some(hull(&self.ranges.inputs[carried.input]))
    }

    /// The step is a linear one of its own, so it can take any layout, and its empty slots are as clean as an input's.
    fn pass_on(&mut self, node: NodeId, range: Interval) -> LoweredId {
        let Scaling { scale, offset } = scaling_for(range);
        let bound = (self.ranges.of(node).radius_about(offset.at(0)) / scale.at(0)).min(LARGEST_CARRIED_BOUND);
        let step = self.new_linear(node, self.value(node).normalised(&scale, &offset), bound, &scale);
        self.lowering.passed.push(Passed { node, range, step });
        step
    }
}

fn scaling_for(range: Interval) -> Scaling {
    Scaling::new(&Striped::uniform(range))
}
