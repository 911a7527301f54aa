//! The range of every tensor: interval arithmetic from the inputs' bounds, narrowed by calibration where there is any.

use comte_graph::{Error, Function, Interval, Result};

use super::Calibration;
use crate::map::Map;
use crate::stage::{Fact, Node, NodeId, Primitive, Primitives};
use crate::striped::Striped;

/// The share of its radius by which a function's interval exceeds its argument's range, for noise and earlier errors.
const SLACK: f64 = 1.0 / 64.0;

/// The least slack, as a share of the range's size, so that a constant argument still has an interval.
const LEAST_SLACK: f64 = 1e-6;

/// The most that a margin on a function's argument may multiply the size of its result.
const GROWTH: f64 = 32.0;

/// A range seen on samples is not believed if it is below this share of what independent operands would give. Terms
/// that cancel on the samples, as in the mean of a centred column, need not cancel on other data, and their noise
/// never does.
const CANCELLED: f64 = 1.0 / 1024.0;

/// No range may be larger than this, so that products of scales stay finite.
const LARGEST: f64 = 1e150;

pub(crate) struct Ranges {
    /// Of each element of each input.
    pub inputs: Vec<Striped<Interval>>,
    /// Of all the elements of each live node.
    values: Vec<Interval>,
    /// For each function, the interval that its approximation must cover.
    domains: Vec<Interval>,
}

impl Ranges {
    pub fn new(
        primitives: &Primitives,
        inputs: &[Striped<Interval>],
        calibration: Option<&Calibration>,
    ) -> Result<Self> {
        let count = primitives.nodes.len();
        let mut ranges =
            Self { inputs: inputs.to_vec(), values: vec![Interval::ALL; count], domains: vec![Interval::ALL; count] };
        let unknown = Striped::uniform(Interval::ALL);
        let mut elements = vec![unknown.clone(); count];
        let liveness = primitives.liveness();
        let exempt = primitives.exempt();
        for index in liveness.needed() {
            let node = &primitives.nodes[index];
            elements[index] = ranges.propagate(NodeId(index), node, &elements, calibration)?;
            if let Some(calibration) = calibration.filter(|_| follows_the_samples(node) && !exempt[index]) {
                let limits = believed(calibration.expected[index], node, &elements[index], &elements);
                elements[index] = elements[index].map(|interval| interval.within(limits));
            }
            ranges.values[index] = hull(&elements[index]);
            if ranges.values[index].magnitude() > LARGEST {
                return Err(Error::Range(format!(
                    "{} can exceed {LARGEST:e} within the inputs' bounds; narrow them, state its range with \
                     assume_bounds, or calibrate with samples",
                    node.describe()
                )));
            }
            liveness.expiring(index).iter().for_each(|&expired| elements[expired] = unknown.clone());
        }
        Ok(ranges)
    }

    pub fn of(&self, node: NodeId) -> Interval {
        self.values[node.0]
    }

    pub fn domain(&self, function: NodeId) -> Interval {
        self.domains[function.0]
    }

    /// The range of each element of a node, from those of its operands.
    fn propagate(
        &mut self,
        id: NodeId,
        node: &Node,
        elements: &[Striped<Interval>],
        calibration: Option<&Calibration>,
    ) -> Result<Striped<Interval>> {
        Ok(match &node.primitive {
            Primitive::Input(input) => self.inputs[*input].clone(),
            Primitive::Affine { terms, offset } => {
                let centres = terms.iter().map(|(source, map)| map.image(&elements[source.0].map(Interval::centre)));
                let centre = centres.fold(offset.clone(), |sum, centre| sum.plus(&centre));
                centre.zip(&spread(terms, elements, f64::abs), Interval::around)
            }
            Primitive::Product(a, b) if a == b => elements[a.0].map(Interval::squared),
            Primitive::Product(a, b) => elements[a.0].zip(&elements[b.0], Interval::times),
            Primitive::Apply { function, input, .. } => {
                let range = self.of(*input);
                let seen = calibration.map(|calibration| calibration.seen[input.0]);
                let domain =
                    domain(function, range, seen).ok_or_else(|| outside_domain(node, seen.unwrap_or(range)))?;
                self.domains[id.0] = domain;
                Striped::uniform(function.image(range.within(domain)))
            }
            Primitive::Known(input, fact) => {
                let (limits, margin) = match fact {
                    Fact::Within(limits) => (*limits, 0.0),
                    Fact::Shifted { within, by } => (*within, *by),
                    Fact::Between { nodes, constants } => {
                        (nodes.iter().fold(*constants, |hull, &node| hull.union(self.of(node))), 0.0)
                    }
                };
                elements[input.0].map(|interval| interval.widened(margin).within(limits))
            }
        })
    }
}

fn hull(elements: &Striped<Interval>) -> Interval {
    elements.values().iter().copied().fold(Interval::EMPTY, Interval::union)
}

fn follows_the_samples(node: &Node) -> bool {
    !matches!(node.primitive, Primitive::Input(_) | Primitive::Known(_, Fact::Shifted { .. }))
}

/// For each row, the sum over its entries of `measure(weight times the radius of its column)`.
fn spread(terms: &[(NodeId, Map)], elements: &[Striped<Interval>], measure: fn(f64) -> f64) -> Striped<f64> {
    terms.iter().fold(Striped::zero(), |sum, (source, map)| {
        sum.plus(&map.with_entries(measure).image(&elements[source.0].map(|interval| measure(interval.radius()))))
    })
}

/// The limits that the samples give a node, widened if its terms have cancelled on them.
fn believed(limits: Interval, node: &Node, own: &Striped<Interval>, elements: &[Striped<Interval>]) -> Interval {
    let worst_case = own.map(Interval::radius).magnitude();
    let independent = match &node.primitive {
        _ if limits.magnitude() >= CANCELLED * worst_case => return limits,
        Primitive::Affine { terms, .. } => spread(terms, elements, |x| x * x).magnitude().sqrt(),
        _ => worst_case,
    };
    if limits.magnitude() < CANCELLED * independent { limits.widened(independent) } else { limits }
}

fn outside_domain(node: &Node, range: Interval) -> Error {
    Error::Range(format!(
        "{} is not finite on all of its argument's range, {range}; narrow the inputs' bounds, add a constant to the \
         argument, or in a traced function state its range with assume_bounds",
        node.describe()
    ))
}

/// The interval on which to fit a function: as much of the range and its slack as the function behaves well on.
fn domain(function: &Function, range: Interval, seen: Option<Interval>) -> Option<Interval> {
    let mut core = seen.map_or(range, |seen| seen.within(range));
    // Rounding can take a range that starts at zero slightly below it.
    if function.needs_positive() && core.low < 0.0 && core.low > -1e-9 * core.high {
        core.low = 0.0;
    }
    let size = function.image(core).magnitude();
    if !size.is_finite() {
        return None;
    }
    let least_slack = LEAST_SLACK * if range.magnitude() == 0.0 { 1.0 } else { range.magnitude() };
    let mut wanted = range.widened((SLACK * range.radius()).max(least_slack));
    if function.has_pole() || function.needs_positive() {
        if core.low >= 0.0 {
            wanted.low = wanted.low.max(nearest_to_zero(range.low, core.low));
        } else {
            wanted.high = wanted.high.min(-nearest_to_zero(-range.high, -core.high));
        }
    } else if matches!(function, Function::Exp | Function::Power(_) | Function::Custom(..)) {
        let [low, high] =
            [(core.low, wanted.low), (core.high, wanted.high)].map(|(from, to)| reach(function, from, to, size));
        wanted = Interval::new(low, high);
    }
    (wanted.radius() > 0.0).then_some(wanted)
}

/// Towards a pole at zero, a margin is a ratio: an eighth of the range's end, or three quarters of the least value seen.
fn nearest_to_zero(range: f64, seen: f64) -> f64 {
    (0.875 * range).max(seen / 4.0)
}

/// How far a margin can go from `from` towards `to` before the function outgrows its size on the samples.
fn reach(function: &Function, from: f64, to: f64, size: f64) -> f64 {
    let mut ends = (0..16).map(|halvings| from + (to - from) * 0.5f64.powi(halvings));
    ends.find(|&end| function.image(Interval::of([from, end])).magnitude() <= GROWTH * size).unwrap_or(from)
}

#[cfg(test)]
mod tests {
    use comte_graph::Array;

    use super::*;
    use crate::testing::{analysed, graph};

    #[test]
    fn each_column_keeps_its_own_range_through_a_product_with_weights() {
        let (primitives, ranges) = analysed(&graph(&[1000, 2], |g, x| {
            let [sizes, weights] =
                [[1000.0, 1.0], [0.001, -2.0]].map(|values| g.constant(Array::vector(values.into())));
            let columns = g.mul(x, sizes)?;
            let squares = g.mul(columns, columns)?;
            g.matmul(squares, weights)
        }));
        assert_eq!(ranges.of(primitives.outputs[0]), Interval::new(-2.0, 1000.0));
    }

    #[test]
    fn a_functions_interval_has_slack_except_towards_its_pole() {
        assert_eq!(domain(&Function::Tanh, Interval::new(-64.0, 64.0), None), Some(Interval::new(-65.0, 65.0)));
        assert_eq!(domain(&Function::Log, Interval::new(1.0, 129.0), None), Some(Interval::new(0.875, 130.0)));
        assert_eq!(domain(&Function::Log, Interval::new(0.0, 1.0), None), None);
    }
}
