//! Softmax of scores from which some are masked, by adding or selecting a constant such as -1e9 or minus infinity.
//!
//! No polynomial could span such a range. So the mask is taken off the scores, and multiplies their exponentials.

use comte_graph::{Op, Value, View};

use super::Expansion;
use super::builder::Operand;
use crate::striped::Striped;

/// A constant at or below this masks a score. Scaled scores stay masked down to a tenth of it.
const PENALTY: f64 = -1e4;
const LEAST_SHARE: f64 = 0.1;

/// How many operations before a softmax its mask may come.
const LOOK_BACK: usize = 4;

/// A tensor as the sum of two.
struct Split {
    scores: Operand,
    /// Zero, or vastly negative.
    penalties: Striped<f64>,
}

impl Expansion<'_> {
    /// `None` unless some scores are masked, and each row has one that is not.
    pub(super) fn masked_softmax(&mut self, input: Value, axis: usize) -> Option<Operand> {
        let Split { scores, penalties } = self.split(input, self.graph.shape(input), LOOK_BACK)?;
        let is_usable = |&penalty: &f64| penalty == 0.0 || penalty <= LEAST_SHARE * PENALTY;
        penalties.values().iter().all(is_usable).then_some(())?;
        let kept = penalties.map(|penalty| f64::from(penalty == 0.0));

        // A masked score repeats another of its row, which leaves the largest as it is.
        let length = scores.shape[axis];
        let stride: usize = scores.shape[axis + 1..].iter().product();
        let sources = (0..scores.size()).map(|element| {
            let first = element - element / stride % length * stride;
            let mut row = [element].into_iter().chain((0..length).map(|position| first + position * stride));
            row.find(|&other| kept.at(other) == 1.0).map(|source| source as u32)
        });
        let view = View::listed(scores.size(), sources.collect::<Option<_>>()?);
        let filled = self.builder.view(&scores, view, &scores.shape);
        Some(self.builder.softmax(&filled, axis, false, Some(&Operand::striped(&scores.shape, kept))))
    }

    /// A value that is broadcast to a shape, if it has any penalty.
    fn split(&mut self, value: Value, shape: &[usize], depth: usize) -> Option<Split> {
        let node = &self.graph.nodes()[value.index()];
        let depth = depth.checked_sub(1)?;
        let plain = |value: Value| self.graph.as_constant(value).map(|array| Striped::broadcast(array, shape));
        let parts: Vec<(Striped<f64>, Value)> = match node.op {
            Op::Constant(ref array) => {
                array.data().iter().any(|&value| value <= PENALTY).then_some(())?;
                let values = Striped::broadcast(array, shape);
                let scores = Operand::striped(shape, values.map(|value| if value <= PENALTY { 0.0 } else { value }));
                return Some(Split {
                    scores,
                    penalties: values.map(|value| if value <= PENALTY { value } else { 0.0 }),
                });
            }
            Op::View { input, ref view } if node.shape == shape => {
                let Split { scores, penalties } = self.split(input, self.graph.shape(input), depth)?;
                let scores = self.builder.view(&scores, view.clone(), shape);
                return Some(Split { scores, penalties: penalties.viewed(view, Some(0.0)) });
            }
            Op::Combine(ref terms) => terms.iter().map(|&(factor, term)| (Striped::uniform(factor), term)).collect(),
            Op::Multiply(a, b) => vec![plain(a).map(|factors| (factors, b)).or_else(|| Some((plain(b)?, a)))?],
            Op::Select { condition, chosen, otherwise } => {
                let condition = plain(condition)?;
                vec![(condition.map(|condition| 1.0 - condition), otherwise), (condition, chosen)]
            }
            _ => return None,
        };
        self.weighted_sum(parts, shape, depth)
    }

    fn weighted_sum(&mut self, parts: Vec<(Striped<f64>, Value)>, shape: &[usize], depth: usize) -> Option<Split> {
        let splits: Vec<Option<Split>> = parts.iter().map(|&(_, value)| self.split(value, shape, depth)).collect();
        splits.iter().any(Option::is_some).then_some(())?;
        let mut sum = Split { scores: Operand::number(0.0), penalties: Striped::zero() };
        for ((factors, value), split) in parts.into_iter().zip(splits) {
            let own = split.unwrap_or_else(|| Split { scores: self.operand(value), penalties: Striped::zero() });
            // Zero times minus infinity is zero here.
            let penalties =
                own.penalties.zip(&factors, |penalty, factor| if factor == 0.0 { 0.0 } else { penalty * factor });
            let scores = self.builder.multiply(&own.scores, &Operand::striped(shape, factors));
            sum = Split { scores: self.builder.add(&sum.scores, &scores), penalties: sum.penalties.plus(&penalties) };
        }
        Some(sum)
    }
}
