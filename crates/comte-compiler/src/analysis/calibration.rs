//! Ranges and histograms seen on calibration samples.

use std::sync::OnceLock;

use comte_graph::{Error, Extent, Interval, Result};
use rayon::prelude::*;

use super::channels::{channel_classes, channel_extents, median_size};
use super::histogram::{Distribution, Histogram, channel_runs};
use super::leads;
use crate::batch::{Batch, MOST_LANES, sample};
use crate::sizes::{MOST_COLUMNS, by_class};
use crate::stage::{Node, NodeId, Primitive, Primitives};
use crate::striped::Striped;

/// A range is taken to be this many times as wide as the samples show.
const MARGIN: f64 = 2.0;

/// Some channels have long tails. Their tensor's margin is this many times the factor by which any one sample lies
/// outside the range of all the others, up to the widest margin.
const TAIL_MARGIN: f64 = 1.25;
const WIDEST_MARGIN: f64 = 4.0;

/// A channel's range is at least this share of its tensor's: a quiet channel may wake on other data.
const CHANNEL_FLOOR: f64 = 0.25;

/// The fewest values from which a histogram is worth fitting to.
const OBSERVATIONS: usize = 4096;

/// The most samples that fill the histograms; and the same in a program that normalises, whose ranges vary less between samples.
const HISTOGRAM_SAMPLES: usize = 256;
const NORMALISED_SAMPLES: usize = 64;

/// The largest argument of a product with weights whose columns are watched apart.
const LARGEST_TABLE: usize = 1 << 16;

/// What the samples show of each node.
pub(crate) struct Calibration {
    /// For each column of a table or channel with its own range, and otherwise for the whole tensor.
    pub seen: Vec<Striped<Interval>>,
    /// Whether each node's columns may be of unlike sizes: the inputs' are, and no weights have mixed them yet.
    pub has_unlike_columns: Vec<bool>,
    /// For each node that feeds a piecewise-linear function, if the samples are many enough.
    pub distributions: Vec<Option<Distribution>>,
    /// For each node whose channels have their own ranges.
    pub channels: Vec<Option<Channels>>,
    /// For each sample, the least lead of the first output's rows. It is infinite unless those are class scores.
    pub leads: Vec<f64>,
    margins: Vec<Widening>,
}

pub(crate) struct Channels {
    pub extent: Extent,
    /// For each channel, what the samples show of its class.
    pub classes: Striped<Interval>,
}

/// How a range that was seen is widened.
#[derive(Clone, Copy)]
struct Widening {
    factor: f64,
    /// The values that were seen.
    observations: f64,
}

impl Widening {
    /// For a range of this share of the values. A handful says little about their spread, so their size widens it too.
    fn widened(self, seen: Interval, share: f64) -> Interval {
        seen.widened((self.factor - 1.0) * seen.radius() + seen.magnitude() / (share * self.observations))
    }
}

/// The values of a channel over all samples, and without the sample that reaches furthest at either end.
#[derive(Clone, Copy)]
struct Extremes {
    all: Interval,
    others: Interval,
}

impl Extremes {
    const NONE: Self = Self { all: Interval::EMPTY, others: Interval::EMPTY };

    fn union(self, other: Self) -> Self {
        let nearer = Interval { low: self.all.low.max(other.all.low), high: self.all.high.min(other.all.high) };
        Self { all: self.all.union(other.all), others: self.others.union(other.others).union(nearer) }
    }
}

impl Calibration {
    /// Takes ranges from all `count` samples, which `batch` gives by the index of their batch, and histograms from the
    /// first `fitting` batches alone. `has_unlike_inputs` says whether the inputs' elements are of unlike sizes.
    pub fn new(
        primitives: &Primitives,
        has_unlike_inputs: bool,
        batch: impl Fn(usize) -> Vec<Batch> + Sync,
        lanes: usize,
        count: usize,
        fitting: usize,
    ) -> Result<Self> {
        let fitting = fitting.min(if primitives.normalises() { NORMALISED_SAMPLES } else { HISTOGRAM_SAMPLES } / lanes);
        let fitted = fitted_channels(primitives, fitting * lanes);
        let is_mixed = primitives.downstream_of(|node| weighted_operands(node).next().is_some());
        let has_unlike_columns: Vec<bool> = is_mixed.iter().map(|is_mixed| has_unlike_inputs && !is_mixed).collect();
        let columns = watched_columns(primitives, &is_mixed, &has_unlike_columns);
        let is_taken: Vec<bool> = columns.iter().zip(&fitted).map(|(a, b)| a.or(*b).is_some()).collect();
        let channels = channel_extents(primitives, &is_taken, count);
        let columns: Vec<Option<Extent>> = columns.iter().zip(&channels).map(|(a, b)| a.or(*b)).collect();
        let watched: Vec<Extent> =
            columns.iter().zip(&fitted).map(|(a, b)| a.or(*b).unwrap_or(Extent::POINT)).collect();
        let leads = vec![OnceLock::new(); count.div_ceil(lanes)];
        let note_leads =
            |index: usize, outputs: &[Batch]| _ = leads[index].set(least_leads(primitives, outputs, lanes));
        let extremes = extremes(primitives, (0..leads.len()).into_par_iter().map(&batch), lanes, &watched, note_leads);
        let mut calibration = Self {
            seen: Vec::new(),
            has_unlike_columns,
            distributions: Vec::new(),
            channels: Vec::new(),
            leads: leads.into_iter().filter_map(OnceLock::into_inner).flatten().take(count).collect(),
            margins: Vec::new(),
        };
        for (index, (node, mut extremes)) in primitives.nodes.iter().zip(extremes).enumerate() {
            let whole = extremes.iter().copied().fold(Extremes::NONE, Extremes::union);
            if whole.all != Interval::EMPTY && !whole.all.is_finite() {
                return Err(Error::Range(format!(
                    "{} is not finite on a calibration sample; remove that sample, or keep the argument in its domain",
                    node.describe()
                )));
            }
            calibration.seen.push(match columns[index] {
                Some(columns) => Striped::new(columns.stride, extremes.iter().map(|column| column.all).collect()),
                None => Striped::uniform(whole.all),
            });
            let seen = &calibration.seen[index];
            calibration
                .channels
                .push(channels[index].map(|extent| Channels { extent, classes: channel_classes(seen) }));
            let of_channels = channels[index].map(|_| tail(&extremes, median_size(seen.values())));
            if columns[index].is_some() {
                extremes = vec![whole];
            }
            let of_fitted = fitted[index].map(|_| TAIL_MARGIN * tail(&extremes, CHANNEL_FLOOR * whole.all.radius()));
            let factor = of_channels.or(of_fitted).map_or(MARGIN, |factor| factor.clamp(MARGIN, WIDEST_MARGIN));
            let margin = Widening { factor, observations: (count * node.size()) as f64 };
            let radius = margin.widened(whole.all, 1.0).radius();
            let histograms = extremes.iter().map(|Extremes { all, .. }| {
                Histogram::new(Interval::around(all.centre(), (factor * all.radius()).max(CHANNEL_FLOOR * radius)))
            });
            let channels = fitted[index].filter(|_| radius > 0.0);
            let distribution = channels.map(|channels| Distribution { channels, histograms: histograms.collect() });
            calibration.distributions.push(distribution);
            calibration.margins.push(margin);
        }
        if calibration.is_fitted() {
            calibration.count(primitives, (0..fitting).into_par_iter().map(&batch), lanes);
        }
        Ok(calibration)
    }

    /// For each element of a node, what the samples show of its class, with a margin.
    pub fn expected(&self, node: NodeId, classes: &Striped<Interval>) -> Striped<Interval> {
        let own = self.channels[node.0].as_ref().map(|channels| channels.classes.clone());
        let seen = own.unwrap_or_else(|| by_class(classes, &self.seen[node.0]));
        let share = |class: Interval| {
            seen.values().iter().filter(|&&other| other == class).count() as f64 / seen.values().len() as f64
        };
        seen.map_distinct(|class| self.margins[node.0].widened(class, share(class)))
    }

    /// Whether any polynomial can be fitted to the samples.
    pub fn is_fitted(&self) -> bool {
        self.distributions.iter().any(Option::is_some)
    }

    fn count(&mut self, primitives: &Primitives, batches: impl ParallelIterator<Item = Vec<Batch>>, lanes: usize) {
        let blank = || self.distributions.clone();
        let counted = batches.fold(blank, |mut distributions, inputs| {
            primitives.run(&inputs, lanes, |node, values| {
                distributions[node.0].iter_mut().for_each(|distribution| distribution.count(values, lanes));
            });
            distributions
        });
        self.distributions = counted.reduce(blank, |mut all, more| {
            all.iter_mut().flatten().zip(more.iter().flatten()).for_each(|(all, more)| all.merge(more));
            all
        });
    }
}

/// The largest factor by which the extreme sample of a channel exceeds the range of the others, or the least radius.
fn tail(channels: &[Extremes], least_radius: f64) -> f64 {
    let excesses = channels
        .iter()
        .filter(|channel| channel.others.is_finite())
        .map(|Extremes { all, others }| all.radius_about(others.centre()) / others.radius().max(least_radius));
    excesses.fold(0.0, f64::max)
}

/// For each sample of a batch.
fn least_leads(primitives: &Primitives, outputs: &[Batch], lanes: usize) -> Vec<f64> {
    let leads =
        (0..lanes).map(|lane| leads(&primitives[primitives.outputs[0]].shape, sample(&outputs[0], lanes, lane)));
    leads.map(|rows| rows.into_iter().fold(f64::INFINITY, f64::min)).collect()
}

/// The operands that a node multiplies by plain weights.
fn weighted_operands(node: &Node) -> impl Iterator<Item = NodeId> {
    let terms = if let Primitive::Affine { terms, .. } = &node.primitive { &terms[..] } else { &[] };
    terms.iter().filter(|(_, map)| map.as_convolution().is_some()).map(|&(source, _)| source)
}

/// For each node whose columns are watched apart, the extent along which they lie.
fn watched_columns(primitives: &Primitives, is_mixed: &[bool], has_unlike_columns: &[bool]) -> Vec<Option<Extent>> {
    let mut is_watched = has_unlike_columns.to_vec();
    for table in primitives.nodes.iter().flat_map(weighted_operands) {
        is_watched[table.0] |= !is_mixed[table.0] && primitives[table].size() <= LARGEST_TABLE;
    }
    let columns = primitives.nodes.iter().zip(is_watched).map(|(node, is_watched)| {
        let axes = Extent::all(&node.shape).into_iter().rev();
        let mut candidates = [Extent { stride: 1, length: node.size() }].into_iter().chain(axes);
        candidates.find(|extent| is_watched && (2..=MOST_COLUMNS).contains(&extent.length))
    });
    columns.collect()
}

/// For each node that gets histograms, the channels that have one each.
fn fitted_channels(primitives: &Primitives, samples: usize) -> Vec<Option<Extent>> {
    let channels = channels(primitives);
    let mut fitted = vec![None; primitives.nodes.len()];
    for (node, function, input) in primitives.functions() {
        let observations = primitives[node].size() * samples;
        let is_exact = matches!(primitives[node].primitive, Primitive::Apply { tolerance: None, .. });
        if is_exact && function.piecewise_linear().is_some() && observations >= OBSERVATIONS {
            let own = channels[input.0];
            fitted[input.0] = Some(if observations / own.length >= OBSERVATIONS { own } else { Extent::POINT });
        }
    }
    fitted
}

/// Channels begin at a convolution's outputs, and follow the elements from there. The elements of a channel come from
/// the same weights, so their values are alike.
fn channels(primitives: &Primitives) -> Vec<Extent> {
    let mut all = vec![Extent::POINT; primitives.nodes.len()];
    for node in primitives.live() {
        let candidates: Vec<Extent> = match &primitives[node].primitive {
            Primitive::Affine { terms, .. } => terms.iter().map(|(source, map)| map.channels(all[source.0])).collect(),
            _ => primitives[node].operands().into_iter().map(|operand| all[operand.0]).collect(),
        };
        all[node.0] = candidates.into_iter().find(|extent| extent.length > 1).unwrap_or(Extent::POINT);
    }
    all
}

fn extremes(
    primitives: &Primitives,
    batches: impl IndexedParallelIterator<Item = Vec<Batch>>,
    lanes: usize,
    watched: &[Extent],
    note_outputs: impl Fn(usize, &[Batch]) + Sync,
) -> Vec<Vec<Extremes>> {
    let channels = |node: NodeId| watched[node.0];
    let none =
        || (0..watched.len()).map(|node| vec![Extremes::NONE; channels(NodeId(node)).length]).collect::<Vec<_>>();
    let observed = batches.enumerate().fold(none, |mut seen, (index, inputs)| {
        let outputs = primitives.run(&inputs, lanes, |node, values| {
            let mut spans = vec![Spans::NONE; channels(node).length];
            channel_runs(channels(node), values, lanes).for_each(|(channel, run)| spans[channel].extend(run));
            for (seen, spans) in seen[node.0].iter_mut().zip(spans) {
                *seen = seen.union(spans.extremes(lanes));
            }
        });
        note_outputs(index, &outputs);
        seen
    });
    observed.reduce(none, |mut all, more| {
        all.iter_mut().flatten().zip(more.iter().flatten()).for_each(|(all, more)| *all = all.union(*more));
        all
    })
}

/// The least and the greatest of every eighth number. The lanes of a batch divide eight, so each is of one sample.
#[derive(Clone, Copy)]
struct Spans {
    low: [f64; MOST_LANES],
    high: [f64; MOST_LANES],
    /// NaN if any value is, which comparisons would miss.
    sum: [f64; MOST_LANES],
}

impl Spans {
    const NONE: Self =
        Self { low: [f64::INFINITY; MOST_LANES], high: [f64::NEG_INFINITY; MOST_LANES], sum: [0.0; MOST_LANES] };

    #[inline(always)]
    fn extend(&mut self, values: &[f64]) {
        // A channel on the last axis comes one element at a time.
        if values.len() <= MOST_LANES {
            return self.include(values);
        }
        let (blocks, rest) = values.as_chunks::<MOST_LANES>();
        let mut spans = *self;
        blocks.iter().for_each(|block| spans.include(block));
        spans.include(rest);
        *self = spans;
    }

    #[inline(always)]
    fn include(&mut self, block: &[f64]) {
        for (index, &x) in block.iter().enumerate() {
            self.low[index] = if x < self.low[index] { x } else { self.low[index] };
            self.high[index] = if x > self.high[index] { x } else { self.high[index] };
            self.sum[index] += x;
        }
    }

    fn extremes(self, lanes: usize) -> Extremes {
        let samples = (0..lanes).map(|lane| {
            let own = (lane..MOST_LANES).step_by(lanes).map(|index| match self.sum[index].is_nan() {
                true => Interval::ALL,
                false => Interval { low: self.low[index], high: self.high[index] },
            });
            Extremes { all: own.fold(Interval::EMPTY, Interval::union), others: Interval::EMPTY }
        });
        samples.fold(Extremes::NONE, Extremes::union)
    }
}

#[cfg(test)]
mod tests {
    use comte_graph::{Array, Function};

    use super::*;
    use crate::testing::{expanded, graph};

    /// The intervals of a ReLU's channels, which have gains of 1, 1/2 and 1/100, on 64 samples within `[-1, 1]`.
    fn radii(spike: f64) -> Vec<f64> {
        let primitives = expanded(&graph(&[1, 128], |g, x| {
            let gains = g.constant(Array::new(&[3, 1], [1.0, 0.5, 0.01])?);
            let channels = g.matmul(gains, x)?;
            g.apply(Function::Relu, channels)
        }));
        let sample =
            |index| vec![[1.0, -1.0].repeat(64).into_iter().map(|x| if index == 9 { spike * x } else { x }).collect()];
        let calibration = Calibration::new(&primitives, false, sample, 1, 64, 48).unwrap();
        let distribution = calibration.distributions.iter().flatten().next().unwrap();
        distribution.histograms.iter().map(|histogram| (100.0 * histogram.interval.radius()).round() / 100.0).collect()
    }

    #[test]
    fn each_channel_gets_twice_its_range_and_a_quiet_one_a_share_of_the_tensors() {
        assert_eq!(radii(1.0), [2.0, 1.0, 0.5]);
    }

    #[test]
    fn a_sample_far_outside_the_others_widens_the_margin() {
        assert_eq!(radii(2.0)[0], 2.5 * 2.0);
    }
}
