//! Ranges and histograms seen on calibration samples.

use std::sync::Arc;

use rayon::prelude::*;

use super::{Interval, Samples};
use crate::batch::{Batch, LANES, Lanes, lanes};
use crate::error::{Error, Result};
use crate::graph::{Graph, Node, Op};
use crate::map::Map;

/// A range is taken to be this many times as wide as the samples show.
const MARGIN: f64 = 2.0;

/// A channel's range is at least this share of its tensor's: a quiet channel may wake on other data.
const CHANNEL_FLOOR: f64 = 0.25;

/// The fewest values from which a histogram is worth fitting to.
const OBSERVATIONS: usize = 4096;

/// The most batches that fill the histograms.
const HISTOGRAM_BATCHES: usize = 48;

const BINS: usize = 256;

/// The channel of each element. Elements of a channel come from the same weights, so their values are alike.
pub(crate) type Channels = Arc<[u32]>;

/// How one channel's values are spread over the interval that its polynomial must cover.
#[derive(Clone)]
pub(crate) struct Histogram {
    pub interval: Interval,
    counts: Vec<u32>,
}

impl Histogram {
    /// The density, up to a factor, at a place in `[-1, 1]`.
    pub fn density(&self, place: f64) -> f64 {
        let position = ((place + 1.0) / 2.0 * BINS as f64 - 0.5).clamp(0.0, BINS as f64 - 1.001);
        let (bin, beyond) = (position as usize, position.fract());
        f64::from(self.counts[bin]) * (1.0 - beyond) + f64::from(self.counts[bin + 1]) * beyond
    }
}

/// The values that reach one piecewise linear function.
#[derive(Clone)]
pub(crate) struct Distribution {
    /// `None` puts all the elements in one channel.
    pub channels: Option<Channels>,
    pub histograms: Vec<Histogram>,
}

impl Distribution {
    fn channel(&self, element: usize) -> usize {
        self.channels.as_ref().map_or(0, |channels| channels[element] as usize)
    }
}

pub(crate) struct Calibration {
    /// The values seen at each node.
    pub seen: Vec<Interval>,
    /// The same with a margin.
    pub expected: Vec<Interval>,
    /// For each node that feeds a piecewise linear function, if the samples are many enough.
    pub distributions: Vec<Option<Distribution>>,
}

impl Calibration {
    /// Takes ranges from all the samples, and histograms from the first `fitting` batches alone.
    pub fn new(graph: &Graph, samples: &Samples, fitting: usize) -> Result<Self> {
        let fitting = &samples.batches[..fitting.min(HISTOGRAM_BATCHES)];
        let mut distributions = blank_distributions(graph, fitting.len() * LANES);
        let seen = ranges_by_channel(graph, &samples.batches, &distributions);
        let whole = |channels: &Vec<Interval>| channels.iter().copied().fold(Interval::EMPTY, Interval::union);
        let wholes: Vec<Interval> = seen.iter().map(whole).collect();
        if let Some(node) = wholes.iter().position(|&seen| seen != Interval::EMPTY && !seen.is_finite()) {
            return Err(Error::Range(format!(
                "{} is not finite on a calibration sample; remove that sample, or keep the argument in its domain",
                graph.describe(node)
            )));
        }
        // A handful of values says little about their spread, so their size widens the range too.
        let with_margin = |(seen, node): (&Interval, &Node)| {
            let few = seen.magnitude() / (samples.count * node.size().max(1)) as f64;
            seen.widened((MARGIN - 1.0) * seen.radius() + few)
        };
        let expected: Vec<Interval> = wholes.iter().zip(&graph.nodes).map(with_margin).collect();
        for (node, distribution) in distributions.iter_mut().enumerate() {
            for (histogram, seen) in distribution.iter_mut().flat_map(|d| &mut d.histograms).zip(&seen[node]) {
                let radius = (MARGIN * seen.radius()).max(CHANNEL_FLOOR * expected[node].radius());
                histogram.interval = Interval::around(seen.centre(), radius);
            }
            distribution.take_if(|_| expected[node].radius() == 0.0);
        }
        Ok(Self { seen: wholes, expected, distributions: count(graph, fitting, distributions) })
    }
}

fn blank_distributions(graph: &Graph, samples: usize) -> Vec<Option<Distribution>> {
    let (channels, live) = (channels(graph), graph.live());
    let mut distributions = vec![None; graph.nodes.len()];
    for (node, _) in graph.nodes.iter().zip(live).filter(|(node, live)| *live && node.size() * samples >= OBSERVATIONS)
    {
        let Op::Apply { function, input, tolerance: None } = &node.op else { continue };
        if function.kinks().is_none() {
            continue;
        }
        let mut members = Vec::new();
        for &channel in channels[input.0].iter().flat_map(|channels| channels.iter()) {
            members.resize(members.len().max(channel as usize + 1), 0);
            members[channel as usize] += samples;
        }
        let channels = channels[input.0].clone().filter(|_| members.iter().all(|&count| count >= OBSERVATIONS));
        let blank = Histogram { interval: Interval::EMPTY, counts: vec![0; BINS] };
        let histograms = vec![blank; if channels.is_some() { members.len() } else { 1 }];
        distributions[input.0] = Some(Distribution { channels, histograms });
    }
    distributions
}

/// Channels begin at a convolution's outputs, and follow the elements from there.
fn channels(graph: &Graph) -> Vec<Option<Channels>> {
    let mut all: Vec<Option<Channels>> = Vec::new();
    for node in &graph.nodes {
        let through = |(source, map): &(crate::Value, Map)| match map {
            Map::Convolve { convolution, .. } if convolution.groups * convolution.outputs > 1 => {
                Some((0..node.size()).map(|row| convolution.locate(row).1 as u32).collect())
            }
            _ if map.as_diagonal(graph.size(*source)).is_some() => all[source.0].clone(),
            _ => {
                let channels = all[source.0].as_ref()?;
                Some((0..node.size()).map(|row| channels[map.anchor(row).unwrap_or(0)]).collect())
            }
        };
        all.push(match &node.op {
            Op::Affine { terms, .. } => terms.iter().find_map(through),
            _ => node.operands().into_iter().find_map(|operand| all[operand].clone()),
        });
    }
    all
}

fn ranges_by_channel(graph: &Graph, batches: &[Vec<Batch>], by: &[Option<Distribution>]) -> Vec<Vec<Interval>> {
    let channels = |distribution: &Option<Distribution>| distribution.as_ref().map_or(1, |d| d.histograms.len());
    let empty = || by.iter().map(|d| vec![Interval::EMPTY; channels(d)]).collect::<Vec<_>>();
    let observe = |mut seen: Vec<Vec<Interval>>, inputs: &Vec<Batch>| {
        graph.run(inputs, |node, values| {
            let mut start = 0;
            let mut extend = |channel: usize, length: usize| {
                seen[node][channel] = seen[node][channel].union(span(&values[start..start + length]));
                start += length;
            };
            match by[node].as_ref().and_then(|distribution| distribution.channels.as_ref()) {
                Some(channels) => channels.chunk_by(|a, b| a == b).for_each(|run| extend(run[0] as usize, run.len())),
                None => extend(0, values.len()),
            }
        });
        seen
    };
    batches.par_iter().fold(empty, observe).reduce(empty, |mut a, b| {
        a.iter_mut().flatten().zip(b.iter().flatten()).for_each(|(a, b)| *a = a.union(*b));
        a
    })
}

fn span(values: &[Lanes]) -> Interval {
    // The sum is NaN if any value is, which comparisons would miss.
    let (mut low, mut high, mut sum) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES], [0.0; LANES]);
    for x in values {
        low = lanes(|l| if x[l] < low[l] { x[l] } else { low[l] });
        high = lanes(|l| if x[l] > high[l] { x[l] } else { high[l] });
        sum = lanes(|l| sum[l] + x[l]);
    }
    if sum.iter().any(|sum| sum.is_nan()) { Interval::ALL } else { Interval::of(low.into_iter().chain(high)) }
}

fn count(graph: &Graph, batches: &[Vec<Batch>], blank: Vec<Option<Distribution>>) -> Vec<Option<Distribution>> {
    if blank.iter().all(Option::is_none) {
        return blank;
    }
    let observe = |mut distributions: Vec<Option<Distribution>>, inputs: &Vec<Batch>| {
        graph.run(inputs, |node, values| {
            let Some(distribution) = &mut distributions[node] else { return };
            for (element, values) in values.iter().enumerate() {
                let channel = distribution.channel(element);
                let Histogram { interval, counts } = &mut distribution.histograms[channel];
                let density = BINS as f64 / (interval.high - interval.low);
                values.iter().for_each(|x| counts[(((x - interval.low) * density) as usize).min(BINS - 1)] += 1);
            }
        });
        distributions
    };
    let merge = |mut a: Vec<Option<Distribution>>, b: Vec<Option<Distribution>>| {
        let more = b.iter().flatten().flat_map(|d| &d.histograms).flat_map(|histogram| &histogram.counts);
        let counts = a.iter_mut().flatten().flat_map(|d| &mut d.histograms).flat_map(|histogram| &mut histogram.counts);
        counts.zip(more).for_each(|(count, more)| *count += more);
        a
    };
    batches.par_iter().fold(|| blank.clone(), observe).reduce(|| blank.clone(), merge)
}
