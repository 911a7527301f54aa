//! Chooses a polynomial approximation for each function, sharing one budget of error among them.
//!
//! Errors of different functions are taken as independent, each weighted by its sensitivity. The deepest approximation
//! sets the length of the prime chain, and with it the price of everything else, so the search first finds the least
//! depth that meets the budget. It then spends what is left on lowering the degrees that matter least.

mod comparisons;
mod fitted;
mod functions;
mod graded;
mod ladder;
mod relative;
mod rung;

use std::collections::HashMap;

use rayon::prelude::*;

use self::comparisons::Comparisons;
use self::functions::{Polynomials, Task};
use self::graded::Graded;
use self::ladder::{DEEPEST, Ladder};
use self::relative::Relative;
pub(crate) use self::rung::{Form, Part};
use crate::analysis::{Calibration, Ranges, Sensitivity};
use crate::options::Options;
use crate::stage::{NodeId, Primitive, Primitives};

/// Functions that together use this share of the budget need no better polynomials, however deep the others go.
const NEGLIGIBLE: f64 = 0.25;

/// Every function's approximations.
pub(crate) struct Approximator<'a> {
    functions: Vec<Approximated<'a>>,
}

struct Approximated<'a> {
    node: NodeId,
    ladder: Ladder<'a>,
    sensitivity: f64,
}

impl Approximated<'_> {
    /// What a rung adds to the mean square error of the outputs.
    fn variance(&self, rung: usize) -> f64 {
        (self.sensitivity * self.ladder.rung(rung).error).powi(2)
    }
}

/// A rung for each function.
#[derive(Clone, PartialEq)]
pub(crate) struct Choice {
    rungs: Vec<usize>,
    /// The root mean square error that it should give the outputs.
    pub error: f64,
}

impl<'a> Approximator<'a> {
    pub fn new(
        primitives: &'a Primitives,
        ranges: &'a Ranges,
        calibration: Option<&'a Calibration>,
        sensitivities: &[Sensitivity],
        options: &Options,
    ) -> Self {
        let is_inexact = primitives.inexact();
        let functions = primitives.live().into_iter().filter_map(|node| {
            let ladder = match &primitives[node].primitive {
                Primitive::Apply { function, tolerance, is_relative: true, .. } => {
                    Ladder::new(Relative { function, domains: ranges.domains(node), tolerance: *tolerance })
                }
                Primitive::Apply { function, .. } if ranges.is_graded(node) => Ladder::new(Graded::new(
                    function,
                    ranges.domains(node),
                    ranges.classes(node),
                    &sensitivities[node.0],
                )),
                Primitive::Apply { function, input, tolerance, .. } => {
                    let task = Task {
                        function,
                        domains: ranges.domains(node),
                        ranges: ranges.classes(node),
                        proven: ranges.is_proven(*input).then(|| ranges.of(*input)),
                        distribution: calibration.and_then(|calibration| calibration.distributions[input.0].as_ref()),
                        tolerance: *tolerance,
                    };
                    Ladder::new(Polynomials::new(task, options.relu))
                }
                Primitive::Compare(input, _) => Ladder::new(Comparisons::new(ranges.gap(node), !is_inexact[input.0])),
                _ => return None,
            };
            Some(Approximated { node, ladder, sensitivity: sensitivities[node.0].typical })
        });
        Self { functions: functions.collect() }
    }

    /// The best choice at the least depth that meets `budget`, or the best there is.
    pub fn shallowest(&mut self, budget: f64) -> Choice {
        let negligible = NEGLIGIBLE * budget / (self.functions.len() as f64).sqrt();
        let mut depth = 1;
        loop {
            let rungs =
                self.functions.par_iter_mut().map(|f| f.ladder.climb(depth, negligible / f.sensitivity)).collect();
            let choice = self.choice(rungs);
            if choice.error <= budget || depth == DEEPEST {
                return choice;
            }
            depth += 1;
        }
    }

    /// A choice with as many degrees lowered as `budget` allows, those first that save the most for their error.
    pub fn relaxed(&self, choice: &Choice, budget: f64) -> Choice {
        let mut rungs = choice.rungs.clone();
        let mut spare = budget * budget - choice.error * choice.error;
        loop {
            let steps = self.functions.iter().zip(&rungs).enumerate().filter_map(|(index, (function, &rung))| {
                let lower = function.ladder.below(rung)?;
                let added = function.variance(lower) - function.variance(rung);
                let saved = function.ladder.rung(rung).cost - function.ladder.rung(lower).cost;
                (added <= spare).then_some(StepDown { function: index, added, price: added / saved })
            });
            let Some(step) = steps.min_by(|a, b| a.price.total_cmp(&b.price)) else { return self.choice(rungs) };
            rungs[step.function] -= 1;
            spare -= step.added;
        }
    }

    /// The approximation for each function's node.
    pub fn forms(&self, choice: &Choice) -> HashMap<NodeId, Form> {
        self.functions.par_iter().zip(&choice.rungs).map(|(f, &rung)| (f.node, f.ladder.form(rung))).collect()
    }

    /// The worst error of each approximation that is not fitted to samples.
    pub fn worst_errors(&self, choice: &Choice) -> Vec<(NodeId, f64)> {
        self.functions.iter().zip(&choice.rungs).map(|(f, &rung)| (f.node, 2.0 * f.ladder.rung(rung).error)).collect()
    }

    /// What each function adds to the mean square error of the outputs.
    pub fn variances(&self, choice: &Choice) -> Vec<(NodeId, f64)> {
        self.functions
            .iter()
            .zip(&choice.rungs)
            .map(|(function, &rung)| (function.node, function.variance(rung)))
            .collect()
    }

    fn choice(&self, rungs: Vec<usize>) -> Choice {
        let variances = self.functions.iter().zip(&rungs).map(|(function, &rung)| function.variance(rung));
        Choice { error: variances.sum::<f64>().sqrt(), rungs }
    }
}

/// Lowering one function by a rung.
struct StepDown {
    function: usize,
    /// To the mean square error.
    added: f64,
    /// The same for each key switch that it saves.
    price: f64,
}

#[cfg(test)]
mod tests {
    use comte_graph::Function;

    use super::*;
    use crate::testing::{analysed, graph};

    #[test]
    fn the_function_that_matters_less_gets_the_lower_degree() {
        let (primitives, ranges) = analysed(&graph(&[1], |g, x| {
            let wide = g.scale(x, 6.0, 0.0)?;
            let first = g.apply(Function::Tanh, wide)?;
            let second = g.apply(Function::Tanh, wide)?;
            g.add(first, second)
        }));
        let nodes: Vec<NodeId> = primitives.functions().map(|(node, ..)| node).collect();
        let mut sensitivities = vec![Sensitivity::uniform(1.0); primitives.nodes.len()];
        sensitivities[nodes[0].0] = Sensitivity::uniform(1e4);
        let mut approximator = Approximator::new(&primitives, &ranges, None, &sensitivities, &Options::default());
        let shallowest = approximator.shallowest(0.01);
        let choice = approximator.relaxed(&shallowest, 0.01);
        let forms = approximator.forms(&choice);
        let degrees =
            nodes.iter().map(|node| if let Form::Series(series) = &forms[node] { series.degree() } else { 0 });
        assert_eq!(degrees.collect::<Vec<_>>(), [63, 23]);
        assert!(choice.error <= 0.01);
    }
}
