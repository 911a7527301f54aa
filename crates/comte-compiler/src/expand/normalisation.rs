//! Division by a statistic of each row, in calibrated programs: a deviation, a norm, a sum or a count.
//!
//! Its range is wide, and its result multiplies the row. So its margins are ratios, its polynomial has an even relative error,
//! and a root before the division joins it in one function. A few channels of the row may be far larger than the others, so
//! each gets its own range.

use std::sync::Arc;

use comte_graph::{Function, Graph, Interval, Op, Reduction, Value};

use super::Expansion;
use super::builder::Operand;
use crate::stage::Margin;

/// The factor by which a statistic may exceed those of the samples, either way. On BERT's kin, new sentences need up to 1.5.
const MARGIN: f64 = 1.75;

/// A floor or an offset up to this is only there to avoid dividing by zero.
const EPSILON: f64 = 1e-4;

/// A limit beyond this stands for none.
const UNLIMITED: f64 = 1e30;

/// How many element-wise operations before a divisor its reduction may come.
const LOOK_BACK: usize = 8;

/// A negative power, with the operations before it that join it.
struct Division {
    argument: Value,
    /// The last comes first.
    functions: Vec<Function>,
    /// The reshapes and broadcasts among them, in the same order. They are made of the result instead.
    views: Vec<Value>,
}

impl Expansion<'_> {
    /// `None` unless it is a negative power of a statistic.
    pub(super) fn division(&mut self, exponent: f64, input: Value) -> Option<Operand> {
        let factor = self.survey.filter(|_| exponent < 0.0)?.margin(MARGIN);
        let Division { argument, functions, views } = Division::new(self.graph, exponent, input);
        let (terms, axes) = reduction(self.graph, argument, LOOK_BACK)?;
        if axes == [self.graph.shape(terms).len() - 1] {
            self.builder.set_margin(&self.operand(terms), Margin::Channels);
        }
        let margin = Margin::Ratio { factor, limits: Interval::ALL };
        let mut result = self.builder.apply_relative(composed(functions), &self.operand(argument), margin, None);
        for value in views.into_iter().rev() {
            let Op::View { view, .. } = self.graph.op(value) else { unreachable!("only views are listed") };
            result = self.builder.view(&result, view.clone(), self.graph.shape(value));
        }
        Some(result)
    }
}

impl Division {
    fn new(graph: &Graph, exponent: f64, input: Value) -> Self {
        let mut division = Self { argument: input, functions: vec![Function::Power(exponent)], views: Vec::new() };
        loop {
            let (function, input) = match *graph.op(division.argument) {
                Op::View { input, .. } if graph.repeats(division.argument).is_some() => {
                    division.views.push(division.argument);
                    (None, input)
                }
                Op::Apply { function: Function::Power(0.5), input } => (Some(Function::Power(0.5)), input),
                Op::Apply { function: Function::Clip(low, high), input } if low <= EPSILON && high >= UNLIMITED => {
                    (Some(Function::Clip(low, high)), input)
                }
                Op::Combine(ref terms) => match offset_root(graph, terms, graph.shape(division.argument)) {
                    Some((offset, root)) => {
                        (Some(Function::Custom("offset".into(), Arc::new(move |x| x + offset))), root)
                    }
                    None => return division,
                },
                _ => return division,
            };
            division.functions.extend(function);
            division.argument = input;
        }
    }
}

/// The two parts of `sqrt(x) + epsilon`.
fn offset_root(graph: &Graph, terms: &[(f64, Value)], shape: &[usize]) -> Option<(f64, Value)> {
    let [(1.0, root), (1.0, offset)] = *terms else { return None };
    let mut inner = root;
    while let Some(input) = graph.repeats(inner) {
        inner = input;
    }
    let is_root = matches!(graph.op(inner), Op::Apply { function: Function::Power(0.5), .. });
    let offset = graph.as_number(offset).filter(|offset| (0.0..=EPSILON).contains(offset))?;
    (is_root && graph.shape(root) == shape).then_some((offset, root))
}

/// The one function that applies all of these, the last first.
fn composed(functions: Vec<Function>) -> Function {
    let exponents = functions.iter().map(|function| if let Function::Power(own) = function { Some(own) } else { None });
    match exponents.product::<Option<f64>>() {
        Some(exponent) => Function::Power(exponent),
        None => {
            let name = functions[0].to_string().into();
            Function::Custom(name, Arc::new(move |x| functions.iter().rev().fold(x, |x, function| function.at(x))))
        }
    }
}

/// The tensor and the axes of a sum or a variance from which this value is made by arithmetic.
fn reduction(graph: &Graph, value: Value, depth: usize) -> Option<(Value, &[usize])> {
    let depth = depth.checked_sub(1)?;
    match graph.op(value) {
        Op::Reduce { reduction: Reduction::Sum | Reduction::Variance, input, axes } if !axes.is_empty() => {
            Some((*input, axes))
        }
        op @ (Op::Combine(_) | Op::Multiply(..) | Op::View { .. } | Op::Assume { .. }) => {
            let as_large = op.operands().into_iter().filter(|&operand| graph.size(operand) == graph.size(value));
            as_large.into_iter().find_map(|operand| reduction(graph, operand, depth))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use comte_graph::Array;

    use super::*;
    use crate::stage::Primitive;
    use crate::testing::{assert_close, graph, surveyed};

    #[test]
    fn a_norm_with_its_root_floor_and_broadcast_is_one_narrow_function() {
        let graph = graph(&[2, 2], |g, x| {
            let squares = g.mul(x, x)?;
            let sums = g.sum(squares, &[1], true)?;
            let norms = g.apply(Function::Power(0.5), sums)?;
            let floored = g.apply(Function::Clip(1e-12, f64::INFINITY), norms)?;
            let wide = g.broadcast_to(floored, &[2, 2])?;
            g.div(x, wide)
        });
        let x = vec![0.3, 0.4, 0.0, 0.0];
        let primitives = surveyed(&graph, &[vec![Array::new(&[2, 2], x.clone()).unwrap()]]);
        let functions: Vec<_> = primitives.functions().map(|(node, ..)| &primitives[node]).collect();
        assert!(matches!(functions[..], [only] if only.size() == 2
            && matches!(only.primitive, Primitive::Apply { is_relative: true, .. })));
        assert_close(&primitives.run(&[x], 1, |_, _| ())[0], &[0.6, 0.8, 0.0, 0.0], 1e-12, 0);
    }
}
