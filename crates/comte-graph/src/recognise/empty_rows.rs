//! A padding token has no score left if the mask covers queries as well as keys, or if it comes first under a causal mask.
//! Its softmax then means nothing, and usually no result depends on it. If so, it may as well attend to itself.

use std::collections::HashMap;

use super::Masked;
use crate::{Array, Graph, Op, Result, Value};

/// The samples with such rows on which the results are compared, and the share of their size by which they may differ.
const WITNESSES: usize = 4;
const ROUNDING: f64 = 1e-9;

/// It absorbs any score, so a row that has nothing else gets equal shares.
const FILLING: f64 = -1e300;

impl Graph {
    /// A recognised graph in which no encrypted mask covers a token's own score. `None` unless some samples have rows without
    /// scores, and give the same results as if those rows had equal shares.
    pub fn without_empty_rows(&self, samples: impl Iterator<Item = Vec<Array>>) -> Result<Option<Self>> {
        let [filled, mended] = [self.remasked(FILLING, false)?, self.remasked(f64::NEG_INFINITY, true)?];
        let witnesses: Vec<Vec<Array>> =
            samples.filter(|sample| self.has_an_empty_row(sample)).take(WITNESSES).collect();
        for sample in &witnesses {
            let [expected, found] = [filled.evaluate(sample)?, mended.evaluate(sample)?];
            let mut pairs = expected.iter().flat_map(Array::data).zip(found.iter().flat_map(Array::data));
            if !pairs.all(|(a, b)| (a - b).abs() <= ROUNDING * a.abs().max(1.0)) {
                return Ok(None);
            }
        }
        Ok((!witnesses.is_empty()).then_some(mended))
    }

    fn has_an_empty_row(&self, sample: &[Array]) -> bool {
        let mut is_found = false;
        _ = self.observe(sample, |value, array| {
            is_found |= matches!(self.op(value), Op::Softmax { .. }) && array.data().iter().any(|share| share.is_nan());
        });
        is_found
    }

    /// The graph with another filling for masked scores, and perhaps with the diagonal of each square of them unmasked.
    fn remasked(&self, filling: f64, keeps_diagonal: bool) -> Result<Self> {
        let mut widened: HashMap<(Value, usize), Value> = HashMap::new();
        self.rewritten(|rewrite, value| {
            let Op::Softmax { input, axis, logarithm: false } = *self.op(value) else { return Ok(None) };
            let &[.., queries, keys] = self.shape(input) else { return Ok(None) };
            let Masked { scores, kept } = self.masked(input);
            let mut masked = rewrite.renamed(scores);
            for old in kept.into_iter().rev() {
                let mut kept = rewrite.renamed(old);
                if keeps_diagonal && queries == keys && self.as_constant(old).is_none() {
                    kept = match widened.get(&(old, keys)) {
                        Some(&known) => known,
                        None => with_diagonal(&mut rewrite.new, kept, keys)?,
                    };
                    widened.insert((old, keys), kept);
                }
                let filling = rewrite.new.scalar(filling);
                masked = rewrite.new.select(kept, masked, filling)?;
            }
            rewrite.new.softmax(masked, axis).map(Some)
        })
    }
}

fn with_diagonal(graph: &mut Graph, kept: Value, length: usize) -> Result<Value> {
    let identity: Vec<f64> = (0..length * length).map(|at| f64::from(at / length == at % length)).collect();
    let identity = graph.constant(Array::new(&[length, length], identity)?);
    let others = graph.scale(identity, -1.0, 1.0)?;
    let kept = graph.mul(kept, others)?;
    graph.add(kept, identity)
}
