//! The steps for a function: its argument in `[-1, 1]`, and then one polynomial or the stages of a composite sign.

use std::sync::Arc;

use comte_graph::{Corner, Extent, Interval, PiecewiseLinear};
use comte_math::chebyshev;
use comte_math::sign::Composite;

use super::pending::Pending;
use super::{Sign, Writer};
use crate::approximate::{Form, Part};
use crate::scaling::Scaling;
use crate::sizes::{MOST_COLUMNS, hull};
use crate::stage::{Kind, LoweredId, NodeId, Polynomial};
use crate::striped::Striped;

/// Where an activation's size is looked at. Such a function has one dip at most, and a bootstrap has a margin.
const PROBES: [f64; 9] = [-1.0, -0.75, -0.5, -0.25, 0.0, 0.25, 0.5, 0.75, 1.0];

/// A function's node, and its argument's.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub node: NodeId,
    pub input: NodeId,
}

impl Writer<'_> {
    pub(super) fn function(&mut self, call: Call, form: &Form) -> Pending {
        match form {
            Form::Series(polynomial) => self.series(call, polynomial),
            Form::Comparison { offset, parts, reach } => self.comparison(call, *offset, parts, *reach),
            Form::Corners { sign, function, intervals } => self.corners(call, sign, function, intervals),
        }
    }

    /// The step that holds a function's argument, with each element's interval mapped to `[-1, 1]`.
    fn argument(&mut self, call: Call, intervals: &Striped<Interval>) -> LoweredId {
        let radii = intervals.map(Interval::radius);
        let value = self.value(call.input).normalised(&radii, &intervals.map(Interval::centre));
        let step = self.linear(call.input, value, 1.0, &radii);
        self.lowering.meanings[step.0].may_leave_range |= !self.ranges.is_proven(call.node);
        step
    }

    fn comparison(&mut self, call: Call, offset: f64, parts: &[Part], reach: f64) -> Pending {
        let mut sum = Pending { terms: Vec::new(), offset: Striped::uniform(offset) };
        for (index, part) in parts.iter().enumerate() {
            let gaps = &self.ranges.gap(call.node).intervals;
            let intervals =
                gaps.map(|gap| Interval::around(gap.centre() + part.shift * gap.radius(), reach * gap.radius()));
            let argument = self.argument(call, &intervals);
            let step = self.stages(call.node, argument, &intervals, part.stages.clone());
            sum.terms.extend(self.scaled(step, Striped::uniform(part.weight), Striped::zero()).terms);
            if index == 0 {
                let rises_at_zero = part.shift == 0.0;
                let sign = Sign { node: call.node, argument, intervals, reach, step, rises_at_zero, error: part.error };
                self.lowering.signs.push(sign);
            }
        }
        sum
    }

    fn series(&mut self, call: Call, polynomial: &Polynomial) -> Pending {
        let Polynomial { channels, series, intervals, doublings } = polynomial;
        let argument = self.argument(call, &channels.map(|channel| intervals[channel as usize]));
        let Scaling { scale, offset } = Scaling::new(self.ranges.classes(call.node));
        // The elements of a channel have results of one class.
        let mut members = vec![0; series.len()];
        for (position, &channel) in channels.values().iter().enumerate() {
            members[channel as usize] = position * channels.extent().stride;
        }
        let mut series = series.clone();
        for (coefficients, element) in series.iter_mut().zip(members) {
            coefficients[0] -= offset.at(element);
            coefficients.iter_mut().for_each(|coefficient| *coefficient /= scale.at(element));
        }
        // A channel that the samples leave nearly silent has a small scale, but can wake anywhere within its interval.
        let values = series.iter().flat_map(|series| PROBES.map(|x| chebyshev::evaluate(series, x).abs()));
        let bound = if self.ranges.is_graded(call.node) { values.fold(1.0, f64::max) } else { 1.0 };
        let doublings = usize::from(self.normalises).max(*doublings);
        let polynomial =
            Arc::new(Polynomial { channels: channels.clone(), series, intervals: intervals.clone(), doublings });
        let step = self.push(call.node, Kind::Polynomial { input: argument, polynomial }, bound, &scale);
        self.scaled(step, scale, offset)
    }

    /// Applies series in turn. The first is listed for each channel, so that messages can give that channel's interval.
    fn stages(
        &mut self,
        node: NodeId,
        argument: LoweredId,
        intervals: &Striped<Interval>,
        stages: Vec<Vec<f64>>,
    ) -> LoweredId {
        stages.into_iter().fold(argument, |input, series| {
            let is_listed = input == argument && intervals.values().len() <= MOST_COLUMNS;
            let channels = if is_listed { intervals.extent() } else { Extent::POINT };
            let intervals = if is_listed { intervals.values().to_vec() } else { vec![hull(intervals)] };
            let polynomial = Arc::new(Polynomial::new(channels, vec![series; channels.length], intervals));
            let step = self.push(node, Kind::Polynomial { input, polynomial }, 1.0, &Striped::one());
            // It is in range if its argument is, which is watched by itself.
            self.lowering.meanings[step.0].may_leave_range = false;
            step
        })
    }

    /// About a corner at t, `slope x + weight |x - t| = (x - t) (slope + weight sign(x - t)) + slope t`. The first corner
    /// takes the function's slope.
    fn corners(
        &mut self,
        call: Call,
        sign: &Composite,
        function: &PiecewiseLinear,
        intervals: &Striped<Interval>,
    ) -> Pending {
        let offset = function.offset + function.slope * function.corners[0].position;
        let mut sum = Pending { terms: Vec::new(), offset: Striped::uniform(offset) };
        let slopes = [function.slope].into_iter().chain(std::iter::repeat(0.0));
        for (&Corner { position, weight }, slope) in function.corners.iter().zip(slopes) {
            let size = slope.abs() + weight.abs();
            let mut stages = sign.stages.clone();
            if let Some(last) = stages.last_mut() {
                last.iter_mut().for_each(|coefficient| *coefficient *= weight / size);
                last[0] += slope / size;
            }
            let centred = intervals.map(|interval| Interval::around(position, interval.radius_about(position)));
            let argument = self.argument(call, &centred);
            let factor = self.stages(call.node, argument, &centred, stages);
            let scale = centred.map(|interval| interval.radius() * size);
            let step = self.push(call.node, Kind::Multiply { factor: 1, operands: [argument, factor] }, 1.0, &scale);
            sum.terms.extend(self.scaled(step, scale, Striped::zero()).terms);
        }
        sum
    }
}
