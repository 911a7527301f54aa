//! Steps: operations on whole encrypted tensors, each of which becomes a few ciphertext operations.
//!
//! A step's elements are its graph node's, divided by a scale that keeps them within about `[-1, 1]`. Slots that hold
//! no element hold zero.

use std::sync::Arc;

use comte_math::chebyshev;
use serde::{Deserialize, Serialize};

use crate::analysis::{Channels, Interval};
use crate::array::Values;
use crate::map::Map;
use crate::pack::Route;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Step {
    pub kind: Kind,
    pub shape: Vec<usize>,
    /// What its elements stay within, in size.
    pub bound: f64,
    /// Its operation, as messages call it.
    pub name: Arc<str>,
    /// The index of its layout. Set by packing.
    pub layout: usize,
    /// The level of its result. Set by scheduling.
    pub level: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Input(usize),
    Linear { terms: Vec<Term>, offset: Values },
    Multiply { factor: i64, operands: [usize; 2] },
    Polynomial { input: usize, polynomial: Arc<Polynomial> },
    Bootstrap(usize),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Term {
    pub source: usize,
    pub map: Map,
    /// Set by packing.
    pub route: Route,
}

/// Chebyshev series of one degree on `[-1, 1]`, one for each channel.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Polynomial {
    pub channels: Option<Channels>,
    pub series: Vec<Vec<f64>>,
    /// What `[-1, 1]` stands for in each channel, for messages.
    pub intervals: Vec<Interval>,
}

impl Polynomial {
    #[inline(always)]
    pub fn channel(&self, element: usize) -> usize {
        self.channels.as_ref().map_or(0, |channels| channels[element] as usize)
    }

    pub fn degree(&self) -> usize {
        self.series[0].len() - 1
    }

    /// Whether it turns the noise in empty slots into something that a sum would notice.
    pub fn is_steep(&self) -> bool {
        let rise = |series| chebyshev::evaluate(series, 1e-6) - chebyshev::evaluate(series, 0.0);
        self.channels.is_none() && rise(&self.series[0]).abs() > 4e-6
    }
}

impl Step {
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// The bound that its bootstrap is given. The sine is gentle just beyond it, so a slight excess is not rounded up.
    pub fn bootstrap_bound(&self) -> f64 {
        (self.bound / 1.1).log2().ceil().max(0.0).exp2()
    }

    /// Each operand, and how many levels above the result it must be.
    pub fn operands(&self) -> Vec<(usize, usize)> {
        match &self.kind {
            Kind::Input(_) => Vec::new(),
            Kind::Linear { terms, .. } => terms.iter().map(|term| (term.source, term.route.depth())).collect(),
            Kind::Multiply { operands, .. } => operands.map(|operand| (operand, 1)).into(),
            Kind::Polynomial { input, polynomial } => vec![(*input, chebyshev::depth(polynomial.degree()))],
            Kind::Bootstrap(input) => vec![(*input, 0)],
        }
    }

    pub fn operands_mut(&mut self) -> Vec<&mut usize> {
        match &mut self.kind {
            Kind::Input(_) => Vec::new(),
            Kind::Linear { terms, .. } => terms.iter_mut().map(|term| &mut term.source).collect(),
            Kind::Multiply { operands, .. } => operands.iter_mut().collect(),
            Kind::Polynomial { input, .. } | Kind::Bootstrap(input) => vec![input],
        }
    }
}

/// Steps in order, beginning with the inputs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Steps {
    pub list: Vec<Step>,
    /// The steps whose ciphertexts go back to the client.
    pub results: Vec<usize>,
}

impl Steps {
    /// The levels on the longest path.
    pub fn depth(&self) -> usize {
        let mut depths: Vec<usize> = Vec::new();
        for step in &self.list {
            depths.push(step.operands().iter().map(|&(operand, levels)| depths[operand] + levels).max().unwrap_or(0));
        }
        depths.into_iter().max().unwrap_or(0)
    }
}
