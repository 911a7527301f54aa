//! A first look at some calibration samples, for the decisions that come before there are primitives to calibrate.

use comte_graph::shape::around;
use comte_graph::{Array, Error, Extent, Function, Graph, Interval, Op, Result, Value};
use rayon::prelude::*;

use super::softmax::{MOST_ROUNDS, Rounds};
use crate::sizes::MOST_COLUMNS;

/// The most samples that are looked at.
const MOST_SAMPLES: usize = 128;

/// A head gets a shift of its own if the samples give it this many rows.
const ROWS_FOR_A_SHIFT: usize = 64;

/// The channels of an activation with fewer elements are not worth sorting, since they share a ciphertext.
const LEAST_SORTED: usize = 1 << 10;

/// With this many samples or fewer, a margin's factor is squared. The excess shrinks as the root of their number.
const FEW_SAMPLES: f64 = 16.0;

pub(crate) struct Survey {
    /// All the calibration samples, whether they were looked at or not.
    samples: usize,
    /// For each live softmax, in order.
    pub(super) softmaxes: Vec<Rounds>,
    /// For each large activation, its channels from the narrowest range to the widest.
    pub channel_orders: Vec<(Value, Vec<usize>)>,
}

/// A tensor that is looked at.
enum Subject {
    /// Its intervals are those of [`log_sums`].
    Scores { softmax: Value, axis: usize, heads: Extent },
    /// Its intervals are those of its channels.
    Argument { activation: Value },
}

impl Survey {
    /// `sample` gives each of `count` samples, as the graph takes it.
    pub fn new(graph: &Graph, count: usize, sample: impl Fn(usize) -> Vec<Array> + Sync) -> Result<Self> {
        let looked_at = count.min(MOST_SAMPLES);
        let subjects = subjects(graph, looked_at);
        let samples = (0..if subjects.is_empty() { 0 } else { looked_at }).into_par_iter();
        let seen = samples.map(|index| observe(graph, &subjects, &sample(index * count / looked_at)));
        let seen = seen.try_reduce_with(|mut all, more| {
            all.iter_mut().flatten().zip(more.iter().flatten()).for_each(|(all, more)| *all = all.union(*more));
            Ok(all)
        });

        let mut survey = Self { samples: count, softmaxes: Vec::new(), channel_orders: Vec::new() };
        for ((_, subject), seen) in subjects.iter().zip(seen.transpose()?.unwrap_or_default()) {
            match *subject {
                Subject::Scores { softmax, heads, .. } if seen.iter().all(|sums| sums.is_finite()) => {
                    let rounds = Rounds::new(heads, &seen, &survey);
                    tracing::debug!(label = graph.nodes()[softmax.index()].label.text(), rounds.count, "a softmax");
                    survey.softmaxes.push(rounds);
                }
                Subject::Scores { softmax, .. } => return Err(without_scores(graph, softmax)),
                Subject::Argument { activation } => {
                    let mut order: Vec<usize> = (0..seen.len()).collect();
                    order.sort_by(|&a, &b| seen[a].magnitude().total_cmp(&seen[b].magnitude()));
                    survey.channel_orders.push((activation, order));
                }
            }
        }
        Ok(survey)
    }

    /// A factor for a margin, which grows if the samples are few.
    pub(super) fn margin(&self, factor: f64) -> f64 {
        factor.powf(1.0 + (FEW_SAMPLES / self.samples as f64).sqrt().min(1.0))
    }
}

/// Whether a tensor is GELU or the like, of the results of a product with weights along its last axis.
pub(super) fn is_activation(graph: &Graph, value: Value) -> bool {
    let Op::Apply { ref function, input } = *graph.op(value) else { return false };
    matches!(function, Function::Gelu | Function::GeluTanh | Function::Silu | Function::Custom(..))
        && graph.shape(value).last().is_some_and(|channels| (2..=MOST_COLUMNS).contains(channels))
        && follows_weights(graph, input)
}

fn follows_weights(graph: &Graph, value: Value) -> bool {
    match *graph.op(value) {
        Op::MatrixProduct(_, weights) => graph.as_constant(weights).is_some(),
        Op::View { input, .. } => graph.repeats(value).is_some() && follows_weights(graph, input),
        ref op @ (Op::Combine(_) | Op::Multiply(..)) => {
            let encrypted = op.operands().into_iter().find(|&operand| graph.as_constant(operand).is_none());
            encrypted.is_some_and(|operand| follows_weights(graph, operand))
        }
        _ => false,
    }
}

fn subjects(graph: &Graph, samples: usize) -> Vec<(Value, Subject)> {
    let subjects = graph.live().filter_map(|value| match *graph.op(value) {
        Op::Softmax { input, axis, logarithm: false } => {
            let shape = graph.shape(value);
            let heads = axis.checked_sub(2).map(|heads| Extent::all(shape)[heads]);
            let has_enough_rows =
                |heads: &Extent| samples * graph.size(value) / shape[axis] / heads.length >= ROWS_FOR_A_SHIFT;
            let heads = heads.filter(has_enough_rows).unwrap_or(Extent::POINT);
            Some((input, Subject::Scores { softmax: value, axis, heads }))
        }
        Op::Apply { input, .. } if is_activation(graph, value) && graph.size(value) >= LEAST_SORTED => {
            Some((input, Subject::Argument { activation: value }))
        }
        _ => None,
    });
    subjects.collect()
}

/// The intervals of each subject on one sample.
fn observe(graph: &Graph, subjects: &[(Value, Subject)], sample: &[Array]) -> Result<Vec<Vec<Interval>>> {
    let mut seen = vec![Vec::new(); subjects.len()];
    graph.observe(sample, |value, array| {
        for ((_, subject), seen) in subjects.iter().zip(&mut seen).filter(|((own, _), _)| *own == value) {
            *seen = match *subject {
                Subject::Scores { axis, heads, .. } => log_sums(array, axis, heads),
                Subject::Argument { .. } => channel_ranges(array),
            };
        }
    })?;
    Ok(seen)
}

/// For each number of rounds `r` from 1, and then for each head: the range of `log(sum(exp(s / 2^(r - 1))))` over its rows.
fn log_sums(scores: &Array, axis: usize, heads: Extent) -> Vec<Interval> {
    let (outer, length, inner) = around(scores.shape(), axis).expect("the graph has checked the axis");
    let temperature = |round: usize| f64::from(1 << round);
    let mut ranges = vec![Interval::EMPTY; MOST_ROUNDS * heads.length];
    for start in (0..outer * inner).map(|row| row / inner * length * inner + row % inner) {
        let row =
            scores.data()[start..].iter().step_by(inner).take(length).filter(|&&score| score != f64::NEG_INFINITY);
        let largest = row.clone().copied().fold(f64::NEG_INFINITY, f64::max);
        let mut terms: Vec<f64> = row.map(|score| ((score - largest) / temperature(MOST_ROUNDS - 1)).exp()).collect();
        for round in (0..MOST_ROUNDS).rev() {
            let log_sum = largest / temperature(round) + terms.iter().sum::<f64>().ln();
            let range = &mut ranges[round * heads.length + heads.index(start)];
            *range = range.union(Interval::new(log_sum, log_sum));
            terms.iter_mut().for_each(|term| *term *= *term);
        }
    }
    ranges
}

fn channel_ranges(array: &Array) -> Vec<Interval> {
    let mut ranges = vec![Interval::EMPTY; array.shape()[array.shape().len() - 1]];
    for row in array.data().chunks(ranges.len()) {
        ranges.iter_mut().zip(row).for_each(|(range, &x)| *range = range.union(Interval { low: x, high: x }));
    }
    ranges
}

fn without_scores(graph: &Graph, softmax: Value) -> Error {
    let label = &graph.nodes()[softmax.index()].label;
    let place =
        if label.text().is_empty() { format!("of shape {:?}", graph.shape(softmax)) } else { format!("in {label}") };
    Error::Range(format!(
        "on a calibration sample, the softmax {place} has a row whose scores are all masked, or not finite; return \
         nothing that depends on the rows of padding, remove that sample, or use a mask that leaves each row a key"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::graph;

    fn survey(spread: f64, offsets: [f64; 2]) -> Result<Survey> {
        let sample = |index: usize| {
            let level = spread * (index % 2) as f64;
            vec![Array::new(&[2, 1, 2], [offsets[0] + level, f64::NEG_INFINITY, offsets[1] - level, -1e3]).unwrap()]
        };
        Survey::new(&graph(&[2, 1, 2], |g, x| g.softmax(x, 2)), 1000, |index| sample(index / 8))
    }

    #[test]
    fn each_doubling_of_the_spread_takes_a_round_and_each_head_has_its_own_shift() {
        let rounds = |spread| survey(spread, [100.0, -50.0]).unwrap().softmaxes.remove(0);
        assert_eq!([1.0, 10.0, 20.0, 40.0].map(|spread| rounds(spread).count), [1, 2, 3, 4]);
        let shifts = rounds(10.0).shifts;
        assert!((shifts.at(1) - 105.0).abs() < 1e-9 && (shifts.at(2) + 55.0).abs() < 1e-9, "{shifts:?}");
    }

    #[test]
    fn a_row_without_scores_is_refused() {
        let refusal = survey(1.0, [f64::NEG_INFINITY, 0.0]).err().unwrap();
        assert!(refusal.to_string().contains("all masked"), "{refusal}");
    }
}
