//! The range of every tensor: interval arithmetic from the inputs' bounds, narrowed by calibration where there is any.

use std::collections::{HashMap, HashSet};

use comte_graph::{Error, Extent, Function, Interval, Result};

use super::domain::{domain, ratio_domain};
use super::{Calibration, Gap};
use crate::grid::shared;
use crate::map::Map;
use crate::matrix_vector;
use crate::sizes::{by_class, classes, hull};
use crate::stage::{Fact, Margin, Node, NodeId, Primitive, Primitives};
use crate::striped::Striped;

/// A range seen on samples is not believed if it is below this share of what independent operands would give. Terms
/// that cancel on the samples, as in the mean of a centred column, need not cancel on other data, and their noise
/// never does.
const CANCELLED: f64 = 1.0 / 1024.0;

/// No range may be larger than this, so that products of scales stay finite.
const LARGEST: f64 = 1e150;

/// A range whose margin is a ratio takes a proven end instead, if that is within this factor of what the samples show.
const PROVEN_RATIO: f64 = 8.0;

/// One that lies on a grid reaches down to its step, unless its ends would then be more than this ratio apart.
const LONGEST_COUNT: f64 = 1024.0;

pub(crate) struct Ranges {
    /// Of each element of each input.
    pub inputs: Vec<Striped<Interval>>,
    /// For each live node, the range of each element's class of like size.
    classes: Vec<Striped<Interval>>,
    /// For each node, the extent along which its scale may vary.
    extents: Vec<Extent>,
    /// For each function, the interval that its approximation must cover for each element.
    domains: HashMap<NodeId, Striped<Interval>>,
    graded: HashSet<NodeId>,
    gaps: HashMap<NodeId, Gap>,
    /// Whether each node keeps to its range, and each function's argument to its interval, for every accepted input.
    proven: Vec<bool>,
}

impl Ranges {
    /// `resolution` is the least difference that the user wants comparisons to decide.
    pub fn new(
        primitives: &Primitives,
        inputs: &[Striped<Interval>],
        calibration: Option<&Calibration>,
        resolution: Option<f64>,
    ) -> Result<Self> {
        let count = primitives.nodes.len();
        let unknown = vec![Striped::uniform(Interval::ALL); count];
        let ranges = Self {
            inputs: inputs.to_vec(),
            classes: unknown.clone(),
            extents: vec![Extent::POINT; count],
            domains: HashMap::new(),
            graded: HashSet::new(),
            gaps: HashMap::new(),
            proven: vec![true; count],
        };
        let may_jump = primitives.downstream_of(|node| matches!(node.primitive, Primitive::Compare(..)));
        let feeds_a_polynomial = primitives.upstream_of(Node::is_approximated);
        let is_exempt = primitives.exempt();
        let mut propagation = Propagation {
            primitives,
            calibration,
            resolution,
            is_exempt,
            may_jump,
            feeds_a_polynomial,
            ranges,
            elements: unknown,
        };
        let liveness = primitives.liveness();

        for index in liveness.needed() {
            propagation.add(NodeId(index))?;
            for &expired in liveness.expiring(index) {
                propagation.elements[expired] = Striped::uniform(Interval::ALL);
            }
        }
        Ok(propagation.ranges)
    }

    /// Of all of a node's elements.
    pub fn of(&self, node: NodeId) -> Interval {
        hull(&self.classes[node.0])
    }

    pub fn classes(&self, node: NodeId) -> &Striped<Interval> {
        &self.classes[node.0]
    }

    pub fn extent(&self, node: NodeId) -> Extent {
        self.extents[node.0]
    }

    /// Whether it is an activation whose channels have their own ranges.
    pub fn is_graded(&self, node: NodeId) -> bool {
        self.graded.contains(&node)
    }

    pub fn domains(&self, function: NodeId) -> &Striped<Interval> {
        &self.domains[&function]
    }

    pub fn gap(&self, comparison: NodeId) -> &Gap {
        &self.gaps[&comparison]
    }

    pub fn gap_mut(&mut self, comparison: NodeId) -> &mut Gap {
        self.gaps.get_mut(&comparison).expect("each comparison has a gap")
    }

    pub fn is_proven(&self, node: NodeId) -> bool {
        self.proven[node.0]
    }
}

struct Propagation<'a> {
    primitives: &'a Primitives,
    calibration: Option<&'a Calibration>,
    resolution: Option<f64>,
    is_exempt: Vec<bool>,
    /// Whether a comparison comes before each node. One that the samples never pass may yet be passed.
    may_jump: Vec<bool>,
    feeds_a_polynomial: Vec<bool>,
    ranges: Ranges,
    /// The range of each element of the nodes that are still needed.
    elements: Vec<Striped<Interval>>,
}

impl Propagation<'_> {
    fn add(&mut self, id: NodeId) -> Result<()> {
        let node = &self.primitives[id];
        self.ranges.proven[id.0] = node.operands().iter().all(|operand| self.ranges.proven[operand.0]);
        self.ranges.proven[id.0] &= self.primitives.links.is_checked_by_client(id.0);
        let mut own = self.derived(id, node)?;
        match (self.calibration, node.margin) {
            (None, _) | (_, Margin::Derived) => {}
            (Some(calibration), Margin::Ratio { factor, limits }) => {
                let seen = by_class(&self.classes(id, &own), &calibration.seen[id.0]);
                let proven = if std::mem::take(&mut self.ranges.proven[id.0]) { hull(&own) } else { Interval::ALL };
                let step = shared(&node.grids).filter(|grid| grid.origin == 0.0).map(|grid| grid.step);
                own = seen.map(|seen| widened_by_ratio(seen, factor, proven, step).within(limits));
            }
            (Some(calibration), Margin::Above(margin)) => {
                let high = hull(&calibration.seen[id.0]).high + margin;
                own =
                    own.zip(&self.believed(id, &own, calibration), |own, usual| own.within(Interval { high, ..usual }));
                self.ranges.proven[id.0] = false;
            }
            (Some(calibration), _)
                if follows_the_samples(node) && !self.is_exempt[id.0] && !self.is_final_count(id) =>
            {
                let narrowed = own.zip(&self.believed(id, &own, calibration), Interval::within);
                self.ranges.proven[id.0] &= narrowed == own;
                own = narrowed;
            }
            _ => {}
        }
        if hull(&own).magnitude() > LARGEST {
            let remedy = match self.calibration {
                Some(_) => "scale the inputs down",
                None => "narrow them, state its range with assume_bounds, or calibrate with samples",
            };
            let name = node.describe();
            return Err(Error::Range(format!("{name} can exceed {LARGEST:e} within the inputs' bounds; {remedy}")));
        }
        self.ranges.classes[id.0] = self.classes(id, &own);
        let channels = self.calibration.and_then(|calibration| calibration.channels[id.0].as_ref());
        self.ranges.extents[id.0] = channels.map_or(self.ranges.classes[id.0].extent(), |channels| channels.extent);
        self.ranges.graded.extend((channels.is_some() && node.is_approximated()).then_some(id));
        self.elements[id.0] = own;
        Ok(())
    }

    fn classes(&self, node: NodeId, own: &Striped<Interval>) -> Striped<Interval> {
        if let Some(channels) = self.calibration.and_then(|calibration| calibration.channels[node.0].as_ref()) {
            return by_class(&channels.classes, own);
        }
        let has_columns = self.calibration.is_none_or(|calibration| calibration.has_unlike_columns[node.0]);
        if has_columns { classes(own) } else { Striped::uniform(hull(own)) }
    }

    /// The range of each element of a node, from those of its operands.
    fn derived(&mut self, id: NodeId, node: &Node) -> Result<Striped<Interval>> {
        let elements = &self.elements;
        Ok(match &node.primitive {
            Primitive::Input(input) => self.ranges.inputs[*input].clone(),
            Primitive::Affine { terms, offset } => {
                let centres = terms.iter().map(|(source, map)| map.image(&elements[source.0].map(Interval::centre)));
                let centre = centres.fold(offset.clone(), |sum, centre| sum.plus(&centre));
                let radius = spread(terms, |source, _| elements[source.0].map(Interval::radius), f64::abs);
                centre.zip(&radius, Interval::around)
            }
            Primitive::Product(a, b) if a == b => elements[a.0].map(Interval::squared),
            Primitive::Product(a, b) => elements[a.0].zip(&elements[b.0], Interval::times),
            Primitive::MatrixVector(a, b) => {
                Striped::uniform(matrix_vector::range(&elements[a.0], &elements[b.0], self.primitives[*b].size()))
            }
            Primitive::MatrixProduct(contraction, [a, b]) => contraction.ranges(&elements[a.0], &elements[b.0]),
            Primitive::Apply { function, input, .. } => self.function(id, function, *input)?,
            Primitive::Compare(input, test) => {
                let Node { primitive, grids, .. } = &self.primitives[*input];
                let offsets = if let Primitive::Affine { offset, .. } = primitive { offset } else { &Striped::zero() };
                let gap = Gap::new(*test, &elements[input.0], grids, offsets, self.resolution);
                let gap = gap.ok_or_else(|| needs_a_grid(node))?;
                // A range that is only believed cannot rule an answer out.
                self.ranges.gaps.insert(id, Gap { constant: gap.constant.filter(|_| self.ranges.proven[id.0]), ..gap });
                Striped::uniform(Interval::new(0.0, 1.0))
            }
            Primitive::Known(input, fact) => {
                let (limits, margin) = match fact {
                    Fact::Promised(limits) | Fact::Within(limits) => (*limits, 0.0),
                    Fact::Shifted { within, by } => (*within, *by),
                    Fact::Between { nodes, constants } => {
                        (nodes.iter().fold(*constants, |hull, &node| hull.union(self.ranges.of(node))), 0.0)
                    }
                };
                let own = elements[input.0].map(|interval| interval.widened(margin).within(limits));
                self.ranges.proven[id.0] &= !matches!(fact, Fact::Promised(_)) || own == elements[input.0];
                own
            }
        })
    }

    fn function(&mut self, id: NodeId, function: &Function, input: NodeId) -> Result<Striped<Interval>> {
        let classes = &self.ranges.classes[input.0];
        let arguments = match self.calibration {
            Some(calibration) => classes.zip(&by_class(classes, &calibration.seen[input.0]), |a, seen| (a, Some(seen))),
            None => classes.map(|range| (range, None)),
        };
        let (places, arguments) = arguments.indexed();
        let is_relative = matches!(self.primitives[id].primitive, Primitive::Apply { is_relative: true, .. });
        let mut domains = Vec::new();
        let mut images = Vec::new();
        for (range, seen) in arguments {
            let found = match is_relative {
                true => ratio_domain(range).filter(|&found| function.image(found).is_finite()),
                false => domain(function, range, seen),
            };
            let found = found.ok_or_else(|| outside_domain(&self.primitives[id], range, seen))?;
            self.ranges.proven[id.0] &= seen.is_none() || range.within(found) == range;
            domains.push(found);
            images.push(function.image(range.within(found)));
        }
        self.ranges.domains.insert(id, places.map(|place| domains[place as usize]));
        Ok(places.map(|place| images[place as usize]))
    }

    /// The limits that the samples give each class of a node's elements, widened if its terms have cancelled on them or
    /// can jump.
    fn believed(&self, id: NodeId, own: &Striped<Interval>, calibration: &Calibration) -> Striped<Interval> {
        let classes = self.classes(id, own);
        let largest = |radii: Striped<f64>| by_class(&classes, &radii.map(|radius| Interval::around(0.0, radius)));
        let has_cancelled = |limits: Interval, spread: Interval| {
            limits.magnitude() < CANCELLED * spread.high || (self.may_jump[id.0] && limits.radius() < spread.high)
        };
        let limits = calibration.expected(id, &classes);
        let worst_case = largest(own.map(Interval::radius));
        let independent = match &self.primitives[id].primitive {
            _ if !limits.zip(&worst_case, has_cancelled).values().contains(&true) => return limits,
            Primitive::Affine { terms, .. } => {
                let variances = spread(terms, |source, map| self.typical_radii(source, map, calibration), |x| x * x);
                largest(variances.map(f64::sqrt))
            }
            Primitive::MatrixProduct(contraction, _) => {
                worst_case.map(|range| Interval::around(0.0, range.high / (contraction.summands() as f64).sqrt()))
            }
            _ => worst_case,
        };
        limits.zip(&independent, |own, spread| if has_cancelled(own, spread) { own.widened(spread.high) } else { own })
    }

    /// Whether a node counts comparisons, and no polynomial would pay for a range that covers all their answers.
    fn is_final_count(&self, id: NodeId) -> bool {
        let is_whole = || shared(&self.primitives[id].grids).is_some_and(|grid| grid.is_certain);
        self.may_jump[id.0] && !self.feeds_a_polynomial[id.0] && is_whole()
    }

    /// A column that hardly varies on the samples may have far wider bounds. Weights that were fitted to it do not cancel.
    fn typical_radii(&self, source: NodeId, map: &Map, calibration: &Calibration) -> Striped<f64> {
        let radii = self.elements[source.0].map(Interval::radius);
        match map.as_convolution() {
            Some(_) => radii.zip(&calibration.seen[source.0], |radius, seen| radius.min(2.0 * seen.magnitude())),
            None => radii,
        }
    }
}

/// What the samples show, with each end moved outwards by a factor, within what is proven. A sum of flags may be as small
/// as their step.
fn widened_by_ratio(seen: Interval, factor: f64, proven: Interval, step: Option<f64>) -> Interval {
    let mut range = seen.times(Interval::new(factor.recip(), factor));
    if seen.low > 0.0 {
        range.high = if proven.high <= PROVEN_RATIO * seen.high { proven.high } else { range.high };
        range.low = if PROVEN_RATIO * proven.low >= seen.low { proven.low } else { range.low };
        range.low =
            step.filter(|&step| LONGEST_COUNT * step >= range.high).map_or(range.low, |step| step.min(range.low));
    }
    range.within(proven)
}

fn follows_the_samples(node: &Node) -> bool {
    !matches!(node.primitive, Primitive::Input(_) | Primitive::Compare(..) | Primitive::Known(_, Fact::Shifted { .. }))
}

/// For each row, the sum over its entries of `measure(weight times the radius of its column)`.
fn spread(
    terms: &[(NodeId, Map)],
    radii: impl Fn(NodeId, &Map) -> Striped<f64>,
    measure: fn(f64) -> f64,
) -> Striped<f64> {
    terms.iter().fold(Striped::zero(), |sum, (source, map)| {
        sum.plus(&map.with_entries(measure).image(&radii(*source, map).map(measure)))
    })
}

fn outside_domain(node: &Node, range: Interval, seen: Option<Interval>) -> Error {
    Error::Range(format!(
        "{} is not finite on all of its argument's range, {}; narrow the inputs' bounds, add a constant to the \
         argument, or in a traced function state its range with assume_bounds",
        node.describe(),
        seen.unwrap_or(range)
    ))
}

fn needs_a_grid(node: &Node) -> Error {
    Error::Unsupported(format!(
        "{} tests for equality, and encrypted values are approximate unless they lie on a grid of up to 2^28 steps; \
         declare a step for the inputs, such as 1 for whole numbers, or compare abs(a - b) < gap",
        node.describe()
    ))
}

#[cfg(test)]
mod tests {
    use comte_graph::Array;

    use super::*;
    use crate::testing::{analysed, graph};

    #[test]
    fn a_divisor_has_a_ratio_for_its_margin_and_a_count_all_its_values() {
        let widened = |proven, step| widened_by_ratio(Interval::new(10.0, 40.0), 2.0, proven, step);
        assert_eq!(widened(Interval::ALL, None), Interval::new(5.0, 80.0));
        assert_eq!(widened(Interval::new(0.0, 128.0), Some(1.0)), Interval::new(1.0, 128.0));
    }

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
}
