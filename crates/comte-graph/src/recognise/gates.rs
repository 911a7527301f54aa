//! Activations that are spelled out, such as `x * sigmoid(x)` or GELU through `erf`.
//!
//! Each tensor has the element-wise formula that leads to it from one earlier tensor. When two formulas of the same
//! tensor are multiplied and one passes through a gate, the product becomes a single function, and so costs one
//! polynomial and no further multiplication.

use std::sync::Arc;

use crate::{Function, Graph, Op, Result, Value};

/// More steps than any activation takes to spell.
const LONGEST: usize = 16;

/// A formula this near to a named function is that function. It allows for constants that were rounded to 32 bits.
const ROUNDING: f64 = 1e-7;

/// Formulas are compared up to this far from zero, where every gate is fully open or shut, at so many points a unit.
const REACH: i32 = 40;
const PROBES: i32 = 8;

#[derive(Clone)]
struct Formula {
    /// `None` for a constant.
    root: Option<Value>,
    at: Arc<dyn Fn(f64) -> f64 + Send + Sync>,
    steps: usize,
    gate: Gate,
}

/// The least tame function in a formula.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Gate {
    None,
    Bounded,
    /// An exponential or an inverse. The formula may overflow or have a pole, unless it is a named function.
    Unbounded,
}

pub(super) fn fused(graph: &Graph) -> Result<Graph> {
    let readers = graph.readers();
    let mut formulas: Vec<Option<Formula>> = vec![None; graph.nodes().len()];
    graph.rewritten(|rewrite, value| {
        let Some(formula) = formula(graph, value, &formulas) else { return Ok(None) };
        let Some(root) = formula.root.filter(|&root| graph.shape(root) == graph.shape(value)) else { return Ok(None) };
        let is_product =
            matches!(*graph.op(value), Op::Multiply(a, b) if graph.as_constant(a).or(graph.as_constant(b)).is_none());
        if is_product && let Some((function, factor)) = formula.as_activation() {
            let result = rewrite.new.apply(function, rewrite.renamed(root))?;
            return if factor == 1.0 { Ok(Some(result)) } else { rewrite.new.scale(result, factor, 0.0).map(Some) };
        }
        // A gate that something else reads needs its own polynomial anyway.
        if formula.gate == Gate::None || readers[value.0].len() == 1 {
            formulas[value.0] = Some(formula);
        }
        Ok(None)
    })
}

fn formula(graph: &Graph, value: Value, known: &[Option<Formula>]) -> Option<Formula> {
    let operand = |operand: Value| match graph.as_constant(operand) {
        Some(_) => graph.as_number(operand).map(Formula::number),
        None => Some(known[operand.0].clone().unwrap_or_else(|| Formula::variable(operand))),
    };
    let formula = match graph.op(value) {
        Op::Apply { function, input } => operand(*input)?.through(function.clone())?,
        Op::Multiply(a, b) => operand(*a)?.with(operand(*b)?, |a, b| a * b)?,
        Op::Combine(terms) => match terms[..] {
            [(first, a), (second, b)] => operand(a)?.with(operand(b)?, move |a, b| first * a + second * b)?,
            _ => return None,
        },
        _ => return None,
    };
    (formula.steps <= LONGEST).then_some(formula)
}

impl Formula {
    fn number(number: f64) -> Self {
        Self { root: None, at: Arc::new(move |_| number), steps: 0, gate: Gate::None }
    }

    fn variable(root: Value) -> Self {
        Self { root: Some(root), at: Arc::new(|x| x), steps: 0, gate: Gate::None }
    }

    fn through(self, function: Function) -> Option<Self> {
        let gate = match function {
            Function::Sigmoid | Function::Erf | Function::Tanh => Gate::Bounded,
            Function::Exp | Function::Power(-1.0) => Gate::Unbounded,
            _ => return None,
        };
        let inner = self.at;
        let at = Arc::new(move |x| function.at(inner(x)));
        Some(Self { root: self.root, at, steps: self.steps + 1, gate: self.gate.max(gate) })
    }

    fn with(self, other: Self, combine: impl Fn(f64, f64) -> f64 + Send + Sync + 'static) -> Option<Self> {
        self.root.zip(other.root).is_none_or(|(a, b)| a == b).then_some(())?;
        Some(Self {
            root: self.root.or(other.root),
            steps: self.steps + other.steps + 1,
            gate: self.gate.max(other.gate),
            at: Arc::new(move |x| combine((self.at)(x), (other.at)(x))),
        })
    }

    /// A function, and the factor that makes it this formula.
    fn as_activation(&self) -> Option<(Function, f64)> {
        (self.gate != Gate::None).then_some(())?;
        let factor = (self.at)(f64::from(REACH)) / f64::from(REACH);
        let is_alike = |function: &Function| {
            let mut probes = (-REACH * PROBES..=REACH * PROBES).map(|probe| f64::from(probe) / f64::from(PROBES));
            probes.all(|x| ((self.at)(x) / factor - function.at(x)).abs() <= ROUNDING)
        };
        let named = [Function::Gelu, Function::GeluTanh, Function::Silu].into_iter().find(is_alike);
        let unnamed = || (self.gate == Gate::Bounded).then(|| (Function::Custom("gate".into(), self.at.clone()), 1.0));
        named.map(|function| (function, factor)).or_else(unnamed)
    }
}
