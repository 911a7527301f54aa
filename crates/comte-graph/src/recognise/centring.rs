//! Layer normalisation begins with `x - x.mean(-1)`, which takes up to three levels. It is linear, so where `x` is a product
//! with weights plus a residual, it moves into both: the weights lose their own means, and the residual is centred while
//! the layer between is being computed.

use std::collections::{HashMap, HashSet};

use super::Rewrite;
use super::softmax::reduced;
use crate::{Graph, Op, Reduction, Result, Value};

/// A mean's factor may have been rounded to 32 bits.
const ROUNDING: f64 = 1e-7;

/// The graph stays as it is if something else needs the uncentred products too.
pub(super) fn folded(graph: Graph) -> Result<Graph> {
    let has_weights = has_weights(&graph);
    let uncentred = |value: Value| uncentred(&graph, value).filter(|x| has_weights[x.0]);
    let wanted: HashSet<Value> = graph.live().filter_map(uncentred).collect();
    if wanted.is_empty() {
        return Ok(graph);
    }
    let mut centring = Centring { has_weights: &has_weights, known: HashMap::new() };
    let folded = graph.rewritten(|rewrite, value| {
        let last = graph.shape(value).len().saturating_sub(1);
        if let Some(x) = reduced(&graph, value, Reduction::Variance, last).filter(|x| wanted.contains(x)) {
            let centred = centring.centred(rewrite, x)?;
            let squares = rewrite.new.mul(centred, centred)?;
            return rewrite.new.mean(squares, &[last], true).map(Some);
        }
        uncentred(value).map(|x| centring.centred(rewrite, x)).transpose()
    })?;
    let products =
        |graph: &Graph| graph.live().filter(|&value| matches!(graph.op(value), Op::MatrixProduct(..))).count();
    Ok(if products(&folded) <= products(&graph) { folded } else { graph })
}

/// `x`, if the value is `x - x.mean(-1)`.
fn uncentred(graph: &Graph, value: Value) -> Option<Value> {
    let Op::Combine(terms) = graph.op(value) else { return None };
    let [(1.0, x), (-1.0, mean)] = terms[..] else { return None };
    let shape = graph.shape(x);
    let last = shape.len().checked_sub(1).filter(|_| shape == graph.shape(value))?;
    let Op::Multiply(sum, factor) = *graph.op(graph.row_statistic(mean, shape, last)?) else { return None };
    let is_mean = (graph.as_number(factor)? * shape[last] as f64 - 1.0).abs() <= ROUNDING;
    (is_mean && reduced(graph, graph.before_reshapes(sum), Reduction::Sum, last) == Some(x)).then_some(x)
}

/// For each tensor, whether it is a sum in which a product with weights makes whole rows.
fn has_weights(graph: &Graph) -> Vec<bool> {
    let mut found = vec![false; graph.nodes().len()];
    for value in graph.live() {
        let has_rows = |operand: Value| graph.shape(operand).last() == graph.shape(value).last();
        found[value.0] = match *graph.op(value) {
            Op::MatrixProduct(_, weights) => graph.as_constant(weights).is_some(),
            Op::View { input, ref view } => view.is_identity() && has_rows(input) && found[input.0],
            Op::Combine(ref terms) => {
                terms.iter().any(|&(_, term)| found[term.0])
                    && terms.iter().all(|&(_, term)| has_rows(term) || graph.as_constant(term).is_some())
            }
            _ => false,
        };
    }
    found
}

struct Centring<'a> {
    has_weights: &'a [bool],
    known: HashMap<Value, Value>,
}

impl Centring<'_> {
    /// An old tensor less the means of its rows, in the new graph.
    fn centred(&mut self, rewrite: &mut Rewrite, x: Value) -> Result<Value> {
        if let Some(&known) = self.known.get(&x) {
            return Ok(known);
        }
        let old = rewrite.old;
        let centred = match *old.op(x) {
            _ if !self.has_weights[x.0] => less_its_means(rewrite, x)?,
            Op::MatrixProduct(rows, weights) => {
                let weights = less_its_means(rewrite, weights)?;
                rewrite.new.matmul(rewrite.renamed(rows), weights)?
            }
            Op::View { input, .. } => {
                let centred = self.centred(rewrite, input)?;
                rewrite.new.reshape(centred, old.shape(x))?
            }
            Op::Combine(ref terms) => {
                let terms = terms.iter().map(|&(factor, term)| Ok((factor, self.centred(rewrite, term)?)));
                let sum = Op::Combine(terms.collect::<Result<_>>()?);
                rewrite.new.elementwise(sum)?
            }
            _ => unreachable!("nothing else has weights"),
        };
        self.known.insert(x, centred);
        Ok(centred)
    }
}

fn less_its_means(rewrite: &mut Rewrite, old: Value) -> Result<Value> {
    let x = rewrite.renamed(old);
    let Some(last) = rewrite.old.shape(old).len().checked_sub(1) else { return Ok(rewrite.new.scalar(0.0)) };
    let means = rewrite.new.mean(x, &[last], true)?;
    rewrite.new.sub(x, means)
}
