//! A padding token has no score left if the mask covers queries as well as keys, or if it comes first under a causal mask.
//! Its softmax then means nothing, and usually no result depends on it. If so, it may as well attend to itself.

use std::sync::Arc;

use super::Masked;
use crate::{Array, Function, Graph, Op, Result, Value};

/// The samples with such rows on which the results are compared, and the share of their size by which they may differ.
const WITNESSES: usize = 4;
const ROUNDING: f64 = 1e-9;

/// It absorbs any score, so a row that has nothing else gets equal shares.
const FILLING: f64 = -1e300;

/// A row with `n` scores is flagged by `exp(-STEEPNESS n)`, which polynomials follow well, and which from 1 on is as good as zero.
const STEEPNESS: f64 = 24.0;

impl Graph {
    /// A recognised graph in which a row without scores keeps its token's own. `None` unless some samples have such rows, and
    /// give the same results as if those had equal shares.
    pub fn without_empty_rows(&self, samples: impl Iterator<Item = Vec<Array>>) -> Result<Option<Self>> {
        let counts = self.score_counts()?;
        let has_an_empty_row = |sample: &Vec<Array>| {
            counts.evaluate(sample).is_ok_and(|counts| counts.iter().any(|rows| rows.data().contains(&0.0)))
        };
        let samples = samples.take_while(|_| !counts.outputs().is_empty());
        let witnesses: Vec<Vec<Array>> = samples.filter(has_an_empty_row).take(WITNESSES).collect();
        if witnesses.is_empty() {
            return Ok(None);
        }
        let [filled, mended] = [self.remasked(FILLING, false)?, self.remasked(f64::NEG_INFINITY, true)?];
        for sample in &witnesses {
            let [expected, found] = [filled.evaluate(sample)?, mended.evaluate(sample)?];
            let mut pairs = expected.iter().flat_map(Array::data).zip(found.iter().flat_map(Array::data));
            if !pairs.all(|(a, b)| (a - b).abs() <= ROUNDING * a.abs().max(1.0)) {
                return Ok(None);
            }
        }
        Ok(Some(mended))
    }

    /// The scores and the masks of a softmax over the rows of square matrices, if some mask is encrypted.
    fn masked_squares(&self, value: Value) -> Option<Masked> {
        let Op::Softmax { input, axis, logarithm: false } = *self.op(value) else { return None };
        let shape = self.shape(input);
        let is_square = axis > 0 && axis + 1 == shape.len() && shape[axis - 1] == shape[axis];
        Some(self.masked(input))
            .filter(|masked| is_square && masked.kept.iter().any(|&kept| self.as_constant(kept).is_none()))
    }

    /// A graph that gives only the number of scores in each row of each such softmax.
    fn score_counts(&self) -> Result<Self> {
        let mut counts = self.without_outputs();
        for Masked { scores, kept } in self.live().filter_map(|value| self.masked_squares(value)) {
            let (_, count) = counts.joined_masks(&kept, self.shape(scores))?;
            counts.output("count", count)?;
        }
        Ok(counts)
    }

    /// The product of the masks of some scores, and the sum of each of its rows.
    fn joined_masks(&mut self, masks: &[Value], scores: &[usize]) -> Result<(Value, Value)> {
        let row = self.constant(Array::vector(vec![1.0; scores[scores.len() - 1]]));
        let all = masks.iter().try_fold(row, |all, &mask| self.mul(all, mask))?;
        Ok((all, self.sum(all, &[self.shape(all).len() - 1], true)?))
    }

    /// The graph with another filling for masked scores, and perhaps with the diagonal of each empty row unmasked.
    fn remasked(&self, filling: f64, mends: bool) -> Result<Self> {
        // Each layer may have a plain mask of its own, which equals the others.
        let is_same =
            |(&a, &b): (&Value, &Value)| a == b || self.as_constant(a).is_some_and(|a| Some(a) == self.as_constant(b));
        let mut known: Vec<(Vec<Value>, Value)> = Vec::new();
        self.rewritten(|rewrite, value| {
            let Some(Masked { scores, kept: old }) = self.masked_squares(value) else { return Ok(None) };
            let shape = self.shape(scores);
            let mut masks: Vec<Value> = old.iter().map(|&mask| rewrite.renamed(mask)).collect();
            if mends {
                let earlier =
                    known.iter().find(|(other, _)| other.len() == old.len() && other.iter().zip(&old).all(is_same));
                let mended =
                    earlier.map_or_else(|| rewrite.new.with_own_scores(&masks, shape), |&(_, mended)| Ok(mended))?;
                // Plain masks still spare the compiler the scores that they cover.
                masks.retain(|&mask| rewrite.new.as_constant(mask).is_some());
                masks.push(mended);
                known.push((old, mended));
            }
            let (filling, scores) = (rewrite.new.scalar(filling), rewrite.renamed(scores));
            let masked =
                masks.into_iter().try_fold(scores, |scores, mask| rewrite.new.select(mask, scores, filling))?;
            rewrite.new.softmax(masked, shape.len() - 1).map(Some)
        })
    }

    /// The product of some masks, with a 1 on the diagonal of each row that has no other.
    fn with_own_scores(&mut self, masks: &[Value], scores: &[usize]) -> Result<Value> {
        let (all, count) = self.joined_masks(masks, scores)?;
        let flag = |count: f64| if count < 1.0 { (-STEEPNESS * count).exp() } else { 0.0 };
        let is_empty = self.apply(Function::Custom("test for masked rows".into(), Arc::new(flag)), count)?;
        let length = scores[scores.len() - 1];
        let identity: Vec<f64> = (0..length * length).map(|at| f64::from(at / length == at % length)).collect();
        let identity = self.constant(Array::new(&[length, length], identity)?);
        let own = self.mul(identity, is_empty)?;
        self.add(all, own)
    }
}
