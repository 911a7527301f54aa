//! The server's part of a forest: from the digits of the features to the sums of the leaves that they reach.

use std::collections::HashMap;

use comte_graph::{Graph, Interval, Result as Built, SparseMatrix, Value};

use super::digits::{self, BASE, Precision};
use super::forest::{Forest, Leaf};
use super::groups::{self, Comparison};
use crate::call::{Call, Result};

/// Points between two whole numbers at which a polynomial's range is sampled, and the share that is added to it.
const RANGE_SAMPLES: usize = 16;
const RANGE_MARGIN: f64 = 0.02;

/// One row of the matrix from comparisons to leaves.
#[derive(Clone, Default)]
struct Path<'a> {
    /// None for an element that only fills a gap.
    leaf: Option<&'a Leaf>,
    /// The features that miss their sets are `constant` plus these comparisons, each with its sign.
    terms: Vec<(usize, f64)>,
    constant: f64,
}

/// A row for each row of input 0, with the sum of the weights for each target.
pub fn sums(c: &mut Call, forest: &Forest) -> Result<Value> {
    let (comparisons, paths) = arrange(forest);
    let features: Vec<_> = comparisons.iter().step_by(BASE).map(|first| first.map(|(feature, _)| feature)).collect();
    let digits = digits::request(c, &features, forest.precision)?;
    c.reserve(&[c.graph.shape(digits[0])[0].max(forest.targets), paths.len()])?;
    let (passed, _) = compare(c.graph, &digits, 0, &comparisons, forest.precision)?;

    let depth = paths.iter().filter_map(|path| path.leaf).map(|leaf| leaf.conditions.len()).max().unwrap_or(0);
    let matrix = SparseMatrix::new(comparisons.len(), paths.iter().map(|path| path.terms.clone()).collect())?;
    let constants = c.array(&[paths.len()], paths.iter().map(|path| path.constant))?;
    let misses = c.graph.sparse_product(matrix, passed)?;
    let misses = c.graph.add(misses, constants)?;
    let reached = is_zero(c.graph, misses, depth)?;

    let mut weights = vec![0.0; paths.len() * forest.targets];
    for (row, path) in weights.chunks_mut(forest.targets).zip(&paths) {
        path.leaf.iter().flat_map(|leaf| &leaf.weights).for_each(|&(target, weight)| row[target] += weight);
    }
    let weights = c.array(&[paths.len(), forest.targets], weights)?;
    let sums = c.graph.matmul(reached, weights)?;
    let Interval { low, high } = range_of_sums(forest);
    Ok(c.graph.assume(sums, low, high)?)
}

/// The comparison in each element of one tensor, and the leaf in each of another. Neither is empty.
fn arrange(forest: &Forest) -> (Vec<Option<Comparison>>, Vec<Path<'_>>) {
    let groups = groups::cheapest(forest);
    let mut comparisons = Vec::new();
    let mut paths = Vec::new();
    for group in &groups {
        let start = comparisons.len();
        let elements: HashMap<Comparison, usize> = group
            .comparisons
            .iter()
            .zip(start..)
            .filter_map(|(comparison, element)| Some(((*comparison)?, element)))
            .collect();
        comparisons.extend(&group.comparisons);
        for &leaf in &group.leaves {
            let mut path = Path { leaf: Some(leaf), ..Path::default() };
            for (&feature, keys) in &leaf.conditions {
                let (constant, ends) = keys.indicator(forest.precision.largest_key());
                path.constant += 1.0 - constant;
                path.terms.extend(ends.map(|(threshold, sign)| (elements[&(feature, threshold)], -sign)));
            }
            paths.push(path);
        }
        if groups.len() > 1 {
            comparisons.resize(start + group.width(), None);
            paths.resize(start + group.width(), Path::default());
        }
    }
    comparisons.resize(comparisons.len().max(BASE), None);
    paths.resize(paths.len().max(1), Path::default());
    (comparisons, paths)
}

/// Compares the `digits` from place `first` on with those of the thresholds. Returns whether they are less, and whether
/// they are equal. If they end with the lowest digit, it returns only whether they are less or equal.
fn compare(
    graph: &mut Graph,
    digits: &[Value],
    first: usize,
    comparisons: &[Option<Comparison>],
    precision: Precision,
) -> Built<(Value, Option<Value>)> {
    let &[digit] = digits else {
        let (high, low) = digits.split_at(digits.len() / 2);
        let (high_less, high_equal) = compare(graph, high, first, comparisons, precision)?;
        let (low_less, low_equal) = compare(graph, low, first + high.len(), comparisons, precision)?;
        let high_equal = high_equal.expect("a lower digit follows");
        let carried = graph.mul(high_equal, low_less)?;
        let less = graph.add(high_less, carried)?;
        let equal = low_equal.map(|low_equal| graph.mul(high_equal, low_equal)).transpose()?;
        return Ok((graph.assume(less, 0.0, 1.0)?, equal));
    };
    // Weighs, for each comparison, whether the digit is at most the threshold's and whether it is below it.
    let mut read = |at_most: f64, below: f64| {
        let rows = comparisons.iter().enumerate().map(|(element, comparison)| {
            let Some((_, threshold)) = *comparison else { return Vec::new() };
            let (block, own) = (element - element % BASE, precision.digit(threshold, first));
            let entries = [Some((block + own, at_most)), own.checked_sub(1).map(|lower| (block + lower, below))];
            entries.into_iter().flatten().filter(|&(_, weight)| weight != 0.0).collect()
        });
        let flags = graph.sparse_product(SparseMatrix::new(comparisons.len(), rows.collect())?, digit)?;
        graph.assume(flags, 0.0, 1.0)
    };
    if first + 1 == precision.digits() {
        Ok((read(1.0, 0.0)?, None))
    } else {
        Ok((read(0.0, 1.0)?, Some(read(1.0, -1.0)?)))
    }
}

/// 1 where a count is 0, and 0 where it is from 1 to `most`.
///
/// That is the product of 1 - count / k over those k. Its roots lie in pairs around their centre, so one square gives
/// the factor of every pair.
fn is_zero(graph: &mut Graph, counts: Value, most: usize) -> Built<Value> {
    let pairs = most.div_ceil(2).max(1);
    let centre = pairs as f64 + 0.5;
    let counts = graph.assume(counts, 0.0, 2.0 * pairs as f64)?;
    let centred = graph.scale(counts, 1.0, -centre)?;
    let squares = graph.mul(centred, centred)?;
    let distances: Vec<f64> = (0..pairs).map(|pair| pair as f64 + 0.5).collect();
    product_of_pairs(graph, squares, centre, &distances)
}

/// The product of the factors whose roots are at these distances from the centre. Each half takes every other one, so
/// that no partial product grows large.
fn product_of_pairs(graph: &mut Graph, squares: Value, centre: f64, distances: &[f64]) -> Built<Value> {
    let slope = |distance: f64| 1.0 / (centre * centre - distance * distance);
    if let &[distance] = distances {
        return graph.scale(squares, slope(distance), -distance * distance * slope(distance));
    }
    let [even, odd] = [0, 1].map(|start| distances.iter().copied().skip(start).step_by(2).collect::<Vec<f64>>());
    let even = product_of_pairs(graph, squares, centre, &even)?;
    let odd = product_of_pairs(graph, squares, centre, &odd)?;
    let product = graph.mul(even, odd)?;
    let at = |x: f64| distances.iter().map(|&d| (x * x - d * d) * slope(d)).product::<f64>();
    let points = (0..=(centre * RANGE_SAMPLES as f64) as usize).map(|point| point as f64 / RANGE_SAMPLES as f64);
    let range = Interval::of(points.map(at));
    let Interval { low, high } = range.widened(RANGE_MARGIN * range.radius());
    graph.assume(product, low, high.min(range.high.max(1.0)))
}

/// Each tree adds one of its leaves.
fn range_of_sums(forest: &Forest) -> Interval {
    let mut sums: HashMap<usize, Interval> = HashMap::new();
    for leaves in &forest.trees {
        let mut ranges: HashMap<usize, Interval> = HashMap::new();
        for leaf in leaves {
            let mut weights: HashMap<usize, f64> = HashMap::new();
            leaf.weights.iter().for_each(|&(target, weight)| *weights.entry(target).or_default() += weight);
            for (target, weight) in weights {
                let range = ranges.entry(target).or_insert(Interval::new(0.0, 0.0));
                *range = range.union(Interval::new(weight, weight));
            }
        }
        for (target, range) in ranges {
            let sum = sums.entry(target).or_insert(Interval::new(0.0, 0.0));
            *sum = Interval::new(sum.low + range.low, sum.high + range.high);
        }
    }
    sums.into_values().fold(Interval::new(0.0, 0.0), Interval::union)
}
