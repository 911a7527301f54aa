//! Chooses a polynomial approximation for each function, sharing one budget of error among them.
//!
//! Errors of different functions are taken as independent, each weighted by its sensitivity. The deepest approximation
//! sets the length of the prime chain, and with it the price of everything else, so the search first finds the least
//! depth that meets the budget. It then spends what is left on lowering the degrees that matter least.

mod ladder;

use rayon::prelude::*;

pub(crate) use self::ladder::{Approximation, Form, Ladder};

/// The most levels that one function may take.
const DEEPEST: usize = 30;

/// Every function's approximations, and the ones chosen.
pub(crate) struct Approximator<'a> {
    /// With each ladder, its sensitivity.
    ladders: Vec<(Ladder<'a>, f64)>,
}

/// A rung for each function.
#[derive(Clone, PartialEq)]
pub(crate) struct Choice {
    rungs: Vec<usize>,
    /// The root mean square error that it should give the outputs.
    pub error: f64,
}

impl<'a> Approximator<'a> {
    pub fn new(ladders: Vec<(Ladder<'a>, f64)>) -> Self {
        Self { ladders }
    }

    /// The best choice at the least depth that meets `budget`, or the best there is.
    pub fn shallowest(&mut self, budget: f64) -> Choice {
        // A function whose error is below this share needs no better one, however deep the others go.
        let negligible = budget / (4.0 * (self.ladders.len() as f64).sqrt());
        let mut rungs = Vec::new();
        for depth in 1..=DEEPEST {
            let climb = |(ladder, weight): &mut (Ladder, f64)| ladder.climb(depth, negligible / *weight);
            rungs = self.ladders.par_iter_mut().map(climb).collect();
            if self.variance(&rungs) <= budget * budget {
                break;
            }
        }
        Choice { error: self.variance(&rungs).sqrt(), rungs }
    }

    /// A choice with as many degrees lowered as `budget` allows.
    pub fn relaxed(&self, choice: &Choice, budget: f64) -> Choice {
        let mut rungs = choice.rungs.clone();
        let mut spare = budget * budget - self.variance(&rungs);
        loop {
            let step_down = |(function, &rung): (usize, &usize)| {
                let (ladder, weight) = &self.ladders[function];
                let (now, lower) = (ladder.rung(rung), ladder.rung(ladder.below(rung)?));
                let added = weight * weight * (lower.error.powi(2) - now.error.powi(2));
                (added <= spare).then_some((function, added, added / (now.cost - lower.cost)))
            };
            let best = rungs.iter().enumerate().filter_map(step_down).min_by(|a, b| a.2.total_cmp(&b.2));
            let Some((function, added, _)) = best else { break };
            rungs[function] -= 1;
            spare -= added;
        }
        Choice { error: self.variance(&rungs).sqrt(), rungs }
    }

    /// Each function's node and approximation.
    pub fn chosen(&self, choice: &Choice) -> impl Iterator<Item = (usize, &Approximation)> {
        self.ladders.iter().zip(&choice.rungs).map(|((ladder, _), &rung)| (ladder.node, ladder.rung(rung)))
    }

    /// The node whose error counts most.
    pub fn worst(&self, choice: &Choice) -> Option<usize> {
        let errors = self.errors(&choice.rungs).zip(&self.ladders);
        errors.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, (ladder, _))| ladder.node)
    }

    fn errors(&self, rungs: &[usize]) -> impl Iterator<Item = f64> {
        self.ladders.iter().zip(rungs).map(|((ladder, weight), &rung)| weight * ladder.rung(rung).error)
    }

    fn variance(&self, rungs: &[usize]) -> f64 {
        self.errors(rungs).map(|error| error * error).sum()
    }
}
