//! Steps: operations on whole encrypted tensors, each of which becomes a few operations on each ciphertext.
//!
//! A step's elements are those of a tensor of the model, divided by a scale that keeps them within about `[-1, 1]`.
//! Slots that hold no element hold zero, except between a route that spills and its mask.

use std::sync::Arc;

use comte_graph::{Extent, Interval, PAD};
use comte_math::chebyshev;

use super::Id;
use crate::contraction::{self, Contraction};
use crate::layout::{Empty, Layout, Pattern, map_shared};
use crate::map::Map;
use crate::striped::Striped;

/// The bootstrap's sine is gentle up to this many times its bound, so such an excess is not rounded up.
const BOOTSTRAP_EXCESS: f64 = 1.1;

/// A polynomial whose slope at zero is above this turns the noise in empty slots into something that a sum notices.
const STEEP_SLOPE: f64 = 4.0;

/// What a step computes. `I` names earlier steps, and `R` is what is known of how a map is carried out.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind<I, R> {
    /// The program's input with this index.
    Input(usize),
    /// There is at least one term.
    Linear {
        terms: Vec<Term<I, R>>,
        offset: Striped<f64>,
    },
    Multiply {
        factor: i64,
        operands: [I; 2],
    },
    /// An encrypted matrix, laid out by its diagonals, times an encrypted vector.
    MatrixVector([I; 2]),
    /// A product of two encrypted matrices, times a number.
    MatrixProduct {
        contraction: Contraction,
        factor: f64,
        operands: [I; 2],
    },
    Polynomial {
        input: I,
        polynomial: Arc<Polynomial>,
    },
    /// Clears the slots that hold no element.
    Mask(I),
    /// A bootstrap, which can do a mask's work at no level.
    Bootstrap {
        input: I,
        masks: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Term<I, R> {
    pub source: I,
    pub map: Map,
    pub route: R,
}

/// The levels that a term takes.
pub(crate) trait Depth {
    fn depth(&self) -> usize;
}

/// What a step holds.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tensor {
    pub shape: Vec<usize>,
    /// What its elements stay within, in size.
    pub bound: f64,
    /// Its operation, as messages call it.
    pub name: Arc<str>,
}

/// Chebyshev series on `[-1, 1]`, one for each channel. Zeros bring them to one length.
#[derive(Debug, PartialEq)]
pub(crate) struct Polynomial {
    /// Each element's index in the other two lists.
    pub channels: Striped<u32>,
    pub series: Vec<Vec<f64>>,
    /// What `[-1, 1]` stands for in each channel, for messages.
    pub intervals: Vec<Interval>,
    /// How many times its alarm doubles the highest power that the evaluation forms, as far as there are levels for that.
    pub doublings: usize,
}

/// What a polynomial comes to for some of its channels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SeriesSize {
    pub degree: usize,
    /// The terms that evaluating it has to form: half of them if it is even apart from its slope.
    pub terms: usize,
}

impl Tensor {
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// The bound that its bootstrap is given: a power of two.
    pub fn bootstrap_bound(&self) -> f64 {
        (self.bound / BOOTSTRAP_EXCESS).log2().ceil().max(0.0).exp2()
    }
}

impl Polynomial {
    /// Series for the positions along `channels`, without the highest terms that are zero in all of them.
    pub fn new(channels: Extent, series: Vec<Vec<f64>>, intervals: Vec<Interval>) -> Self {
        Self::of_classes(Striped::new(channels.stride, (0..channels.length as u32).collect()), series, intervals)
    }

    /// The same, given each element's index in the lists.
    pub fn of_classes(channels: Striped<u32>, mut series: Vec<Vec<f64>>, intervals: Vec<Interval>) -> Self {
        let degrees = series.iter().map(|series| series.iter().rposition(|&coefficient| coefficient != 0.0));
        let degree = degrees.max().flatten().unwrap_or(0).max(1);
        series.iter_mut().for_each(|series| series.resize(degree + 1, 0.0));
        Self { channels, series, intervals, doublings: 0 }
    }

    pub fn degree(&self) -> usize {
        self.series[0].len() - 1
    }

    pub fn terms(&self) -> usize {
        self.size_among(0..self.series.len()).terms
    }

    /// For the series with these indices.
    pub fn size_among(&self, indices: impl Iterator<Item = usize> + Clone) -> SeriesSize {
        let mut series = indices.map(|index| &self.series[index]);
        let degrees = series.clone().filter_map(|series| series.iter().rposition(|&coefficient| coefficient != 0.0));
        let degree = degrees.max().unwrap_or(0).max(1);
        let is_even = series.all(|series| series.iter().skip(3).step_by(2).all(|&odd| odd == 0.0));
        SeriesSize { degree, terms: if is_even { degree.div_ceil(2) } else { degree } }
    }

    /// The series for a position of a pattern. A slot that is empty in every repeat takes the first channel's.
    pub fn index_at(&self, position: u32) -> usize {
        self.channels.values()[if position == PAD { 0 } else { position as usize }] as usize
    }

    /// The indices of the series that a ciphertext with this pattern has, without repeats.
    pub fn indices_in(&self, pattern: &Pattern) -> Vec<usize> {
        let mut is_present = vec![false; self.series.len()];
        pattern.iter().for_each(|&position| is_present[self.index_at(position)] = true);
        (0..self.series.len()).filter(|&index| is_present[index]).collect()
    }

    /// For each ciphertext of a layout, which evaluates no higher degree than its own channels have.
    pub fn sizes(&self, layout: &Layout) -> Vec<SeriesSize> {
        let whole = self.size_among(0..self.series.len());
        if (0..self.series.len()).all(|index| self.size_among(index..=index) == whole) {
            return vec![SeriesSize { degree: self.degree(), ..whole }; layout.ciphertexts];
        }
        let patterns = layout.patterns(self.channels.extent(), Empty::Any);
        map_shared(&patterns, |pattern| self.size_among(self.indices_in(pattern).into_iter()))
    }

    pub fn depth(&self) -> usize {
        chebyshev::depth(self.degree())
    }

    /// Whether the empty slots of its result hold more than ordinary noise.
    pub fn is_steep(&self) -> bool {
        self.slope_at_zero() > STEEP_SLOPE
    }

    /// The largest of any channel. That of `T_k` is `k` for every fourth `k` from 1, and `-k` for every fourth from 3.
    pub fn slope_at_zero(&self) -> f64 {
        let slope = |series: &Vec<f64>| -> f64 {
            let odd = series.iter().enumerate().skip(1).step_by(2);
            odd.map(|(k, coefficient)| coefficient * if k % 4 == 1 { k as f64 } else { -(k as f64) }).sum()
        };
        self.series.iter().map(|series| slope(series).abs()).fold(0.0, f64::max)
    }
}

impl<I: Id, R> Kind<I, R> {
    /// The steps that it reads, with repeats.
    pub fn operands(&self) -> Vec<I> {
        match self {
            Self::Input(_) => Vec::new(),
            Self::Linear { terms, .. } => terms.iter().map(|term| term.source).collect(),
            Self::Multiply { operands, .. } | Self::MatrixVector(operands) | Self::MatrixProduct { operands, .. } => {
                operands.to_vec()
            }
            Self::Polynomial { input, .. } | Self::Mask(input) | Self::Bootstrap { input, .. } => vec![*input],
        }
    }

    /// Each operand, and how many levels above the result it must be.
    pub fn needs(&self) -> Vec<(I, usize)>
    where
        Term<I, R>: Depth,
    {
        let depth = match self {
            Self::Linear { terms, .. } => return terms.iter().map(|term| (term.source, term.depth())).collect(),
            Self::MatrixProduct { operands, .. } => return operands.iter().copied().zip(contraction::DEPTHS).collect(),
            Self::Input(_) | Self::Bootstrap { .. } => 0,
            Self::Multiply { .. } | Self::MatrixVector(_) | Self::Mask(_) => 1,
            Self::Polynomial { polynomial, .. } => polynomial.depth(),
        };
        self.operands().into_iter().map(|operand| (operand, depth)).collect()
    }

    /// The same operation in the next stage, with new names for its operands and more known of each term.
    pub fn advanced<J, S>(&self, rename: impl Fn(I) -> J, mut route: impl FnMut(&Term<I, R>) -> S) -> Kind<J, S> {
        match self {
            Self::Input(index) => Kind::Input(*index),
            Self::Linear { terms, offset } => {
                let terms =
                    terms.iter().map(|t| Term { source: rename(t.source), map: t.map.clone(), route: route(t) });
                Kind::Linear { terms: terms.collect(), offset: offset.clone() }
            }
            Self::Multiply { factor, operands } => Kind::Multiply { factor: *factor, operands: operands.map(rename) },
            Self::Polynomial { input, polynomial } => {
                Kind::Polynomial { input: rename(*input), polynomial: polynomial.clone() }
            }
            Self::MatrixVector(operands) => Kind::MatrixVector(operands.map(rename)),
            &Self::MatrixProduct { contraction, factor, operands } => {
                Kind::MatrixProduct { contraction, factor, operands: operands.map(rename) }
            }
            Self::Mask(input) => Kind::Mask(rename(*input)),
            Self::Bootstrap { input, masks } => Kind::Bootstrap { input: rename(*input), masks: *masks },
        }
    }
}
