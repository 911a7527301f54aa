//! Scores that are masked before a softmax, by adding or selecting a number such as -1e9 or minus infinity.
//!
//! No polynomial could span such a range. So the scores are separated from tensors that are 1 where a score is kept, which
//! the compiler can multiply the exponentials by.
//!
//! An encrypted mask reaches the scores through any element-wise steps, such as `(1 - mask) * -1e9`. Those are not matched
//! one by one, but evaluated twice: for a mask of zeros and for a mask of ones.

use std::collections::{BTreeSet, HashMap};

use super::{Recognised, Rewrite, is_broadcast};
use crate::shape::broadcast;
use crate::{Array, Graph, Interval, Op, Result, Value, View};

/// Masks are filled with this or less.
pub const MASK_FILL: f64 = -1e4;

/// A filling still masks a score if it is added with a factor of at least this share.
const LEAST_SHARE: f64 = 0.1;

/// How many operations before a softmax its mask may be applied, and how many may lead from the mask to there.
const LOOK_BACK: usize = 8;
const LONGEST_FLAG: usize = 32;

/// The argument of a softmax, as recognition leaves it.
pub struct Masked {
    /// The scores, masked or not.
    pub scores: Value,
    /// Tensors of zeros and ones that broadcast to the scores. A score takes part where all of them are 1.
    pub kept: Vec<Value>,
}

impl Graph {
    /// The parts of a softmax's argument, in a graph that has been [recognised](Self::recognised).
    pub fn masked(&self, mut scores: Value) -> Masked {
        let mut kept = Vec::new();
        while let Op::Select { condition, chosen, otherwise } = *self.op(scores)
            && self.as_number(otherwise) == Some(f64::NEG_INFINITY)
            && self.shape(chosen) == self.shape(scores)
        {
            kept.push(condition);
            scores = chosen;
        }
        Masked { scores, kept }
    }

    /// Whether element-wise steps have put a mask's filling of at most `fill` into some scores, in a graph as it was written.
    pub fn has_filling(&self, scores: Value, fill: f64) -> bool {
        self.has_filling_within(scores, fill, LOOK_BACK)
    }

    fn has_filling_within(&self, value: Value, fill: f64, depth: usize) -> bool {
        let op = self.op(value);
        let is_filling = |array: &Array| {
            let range = Interval::of(array.data().iter().copied());
            // What is added to all the scores alike is a bias.
            let is_bias = matches!(op, Op::Combine(_)) && range.high < 0.0;
            range.low <= fill && !is_bias && array.data().iter().all(|&x| x <= fill || x == 0.0)
        };
        let has_one = |operand| {
            self.as_constant(operand).map_or_else(|| self.has_filling_within(operand, fill, depth - 1), is_filling)
        };
        depth > 0
            && matches!(op, Op::View { .. } | Op::Combine(_) | Op::Multiply(..) | Op::Select { .. })
            && op.operands().into_iter().any(has_one)
    }
}

/// Without `flags`, only plain masks are found.
pub(super) fn separated(graph: &Graph, flags: Option<&[bool]>) -> Result<Recognised> {
    let mut memory = Memory::default();
    let graph = graph.rewritten(|rewrite, value| {
        let Op::Softmax { input, axis, logarithm: false } = *graph.op(value) else { return Ok(None) };
        let mut search = Search { rewrite, flags, memory: &mut memory };
        let Some(Split { scores, kept }) = search.split(input, 1.0, LOOK_BACK) else { return Ok(None) };
        let new = &mut rewrite.new;
        let mut masked = new.broadcast_to(scores, graph.shape(input))?;
        let infinity = new.scalar(f64::NEG_INFINITY);
        for kept in kept {
            masked = new.select(kept, masked, infinity)?;
        }
        new.softmax(masked, axis).map(Some)
    })?;
    Ok(Recognised { graph, masks: memory.masks.into_iter().collect() })
}

/// A tensor that is `values[1]` where an encrypted bit is 1, and `values[0]` where it is 0. All three broadcast to it.
#[derive(Clone)]
struct Flag {
    /// In the new graph.
    bit: Value,
    values: [Array; 2],
    /// The inputs that are taken to hold only zeros and ones.
    inputs: Vec<usize>,
}

/// A tensor that is `scores` where all of `kept` are 1, and vastly negative elsewhere. They are in the new graph.
struct Split {
    scores: Value,
    kept: Vec<Value>,
}

/// What the layers of a model share, so that its mask is computed once.
#[derive(Default)]
struct Memory {
    flags: HashMap<Value, Option<Flag>>,
    /// Each view of a bit, as the bit and the result.
    views: Vec<(Value, Value)>,
    complements: HashMap<Value, Value>,
    masks: BTreeSet<usize>,
}

struct Search<'a, 'g> {
    rewrite: &'a mut Rewrite<'g>,
    flags: Option<&'a [bool]>,
    memory: &'a mut Memory,
}

impl Search<'_, '_> {
    /// `None` unless some elements mask scores, once they are multiplied by `factor` or more.
    fn split(&mut self, value: Value, factor: f64, depth: usize) -> Option<Split> {
        let old = self.rewrite.old;
        let depth = depth.checked_sub(1)?;
        if let Some(array) = old.as_constant(value) {
            let kept = kept_by(array, factor);
            kept.data().contains(&0.0).then_some(())?;
            let scores = self.rewrite.new.constant(zipped(array, &kept, |x, kept| if kept == 1.0 { x } else { 0.0 }));
            return Some(Split { scores, kept: vec![self.rewrite.new.constant(kept)] });
        }
        if let Some(flag) = self.flag(value, LONGEST_FLAG) {
            return self.split_flag(flag, factor);
        }
        match *old.op(value) {
            Op::View { input, ref view } if !has_padding(view) => {
                let Split { scores, kept } = self.split(input, factor, depth)?;
                let mut viewed = |part: Value| self.viewed(part, input, value);
                Some(Split { scores: viewed(scores)?, kept: kept.into_iter().map(viewed).collect::<Option<_>>()? })
            }
            Op::Combine(ref terms) => self.split_sum(terms, factor, depth),
            Op::Multiply(a, b) => {
                let (plain, other) = if old.as_constant(a).is_some() { (a, b) } else { (b, a) };
                let factors = Interval::of(old.as_constant(plain)?.data().iter().copied());
                let nearest_to_zero = 0f64.clamp(factors.low, factors.high);
                let Split { scores, kept } = self.split(other, factor * nearest_to_zero, depth)?;
                let scores = self.rewrite.new.mul(scores, self.rewrite.renamed(plain)).ok()?;
                Some(Split { scores, kept })
            }
            Op::Select { condition, chosen, otherwise } => {
                let masks = |side: Value| {
                    old.as_constant(side).is_some_and(|side| !kept_by(side, factor).data().contains(&1.0))
                };
                let (scores, keeps_where) =
                    if masks(otherwise) { (chosen, 1.0) } else { masks(chosen).then_some((otherwise, 0.0))? };
                let own = self.condition(condition, keeps_where)?;
                let mut split = self.split(scores, factor, depth).unwrap_or_else(|| self.unmasked(scores));
                split.kept.extend(own);
                Some(split)
            }
            _ => None,
        }
    }

    fn unmasked(&self, value: Value) -> Split {
        Split { scores: self.rewrite.renamed(value), kept: Vec::new() }
    }

    fn split_sum(&mut self, terms: &[(f64, Value)], factor: f64, depth: usize) -> Option<Split> {
        let splits: Vec<_> = terms.iter().map(|&(own, term)| self.split(term, factor * own, depth)).collect();
        splits.iter().any(Option::is_some).then_some(())?;
        let mut sum = Vec::new();
        let mut kept = Vec::new();
        for (&(own, term), split) in terms.iter().zip(splits) {
            let split = split.unwrap_or_else(|| self.unmasked(term));
            sum.push((own, split.scores));
            kept.extend(split.kept);
        }
        let new = &mut self.rewrite.new;
        let others: Vec<_> = sum.iter().copied().filter(|&(_, scores)| new.as_number(scores) != Some(0.0)).collect();
        let scores = match others[..] {
            [] => new.scalar(0.0),
            [(1.0, only)] => only,
            _ => new.elementwise(Op::Combine(others)).ok()?,
        };
        Some(Split { scores, kept })
    }

    fn split_flag(&mut self, flag: Flag, factor: f64) -> Option<Split> {
        let kept = flag.values.each_ref().map(|values| kept_by(values, factor));
        kept.iter().any(|kept| kept.data().contains(&0.0)).then_some(())?;
        // Where one value of the bit masks, the other's score serves for both.
        let [off, on] =
            [0, 1].map(|bit| zipped(&flag.values[bit], &kept[bit], |x, kept| if kept == 1.0 { x } else { f64::NAN }));
        let either = |own: f64, other: f64| [own, other].into_iter().find(|x| !x.is_nan()).unwrap_or(0.0);
        let scores = self.chosen_by(flag.bit, [zipped(&off, &on, either), zipped(&on, &off, either)])?;
        Some(Split { scores, kept: self.kept(Flag { values: kept, ..flag })? })
    }

    /// The tensors that are all 1 where a selection's condition has this value.
    fn condition(&mut self, condition: Value, wanted: f64) -> Option<Vec<Value>> {
        let is_wanted = |values: &Array| {
            let is_boolean = values.data().iter().all(|&x| x == 0.0 || x == 1.0);
            is_boolean.then(|| zipped(values, values, |x, _| f64::from(x == wanted)))
        };
        if let Some(array) = self.rewrite.old.as_constant(condition) {
            return Some(vec![self.rewrite.new.constant(is_wanted(array)?)]);
        }
        self.flags?;
        let flag = self.flag(condition, LONGEST_FLAG).unwrap_or_else(|| self.bit(condition, Vec::new()));
        self.kept(Flag { values: [is_wanted(&flag.values[0])?, is_wanted(&flag.values[1])?], ..flag })
    }

    /// A flag of zeros and ones as a product: of a plain mask for the places that are never kept, and an encrypted one.
    fn kept(&mut self, Flag { bit, values: [off, on], inputs }: Flag) -> Option<Vec<Value>> {
        self.memory.masks.extend(inputs);
        let ever = zipped(&off, &on, f64::max);
        let encrypted = match [&off, &on].map(|values| values.data().contains(&1.0)) {
            [false, _] => bit,
            [_, false] => self.complement(bit)?,
            _ => self.chosen_by(bit, [off, on])?,
        };
        let plain = ever.data().contains(&0.0).then(|| self.rewrite.new.constant(ever));
        Some(plain.into_iter().chain([encrypted]).collect())
    }

    fn complement(&mut self, bit: Value) -> Option<Value> {
        if !self.memory.complements.contains_key(&bit) {
            self.memory.complements.insert(bit, self.rewrite.new.scale(bit, -1.0, 1.0).ok()?);
        }
        Some(self.memory.complements[&bit])
    }

    /// The tensor that has one of two plain values for each value of a bit.
    fn chosen_by(&mut self, bit: Value, [off, on]: [Array; 2]) -> Option<Value> {
        let new = &mut self.rewrite.new;
        let change = new.constant(zipped(&on, &off, |on, off| on - off));
        let off = new.constant(off);
        if new.as_number(change) == Some(0.0) {
            return Some(off);
        }
        new.mul(bit, change).and_then(|change| new.add(change, off)).ok()
    }

    /// A part of the old tensor `from`, seen as the old tensor `to` sees that.
    fn viewed(&mut self, part: Value, from: Value, to: Value) -> Option<Value> {
        let Rewrite { old, new, .. } = self.rewrite;
        let Op::View { view, .. } = old.op(to) else { return None };
        if is_broadcast(view, old.shape(from), old.shape(to)) {
            return Some(part);
        }
        let is_same = |known: Value| {
            matches!(new.op(known), Op::View { input, view: own } if own == view && new.shape(*input) == old.shape(from))
                && new.shape(known) == old.shape(to)
        };
        if let Some(&(_, known)) = self.memory.views.iter().find(|&&(source, known)| source == part && is_same(known)) {
            return Some(known);
        }
        let full = new.broadcast_to(part, old.shape(from)).ok()?;
        let viewed = new.push(Op::View { input: full, view: view.clone() }, old.shape(to).to_vec()).ok()?;
        self.memory.views.push((part, viewed));
        Some(viewed)
    }

    fn flag(&mut self, value: Value, depth: usize) -> Option<Flag> {
        if !self.memory.flags.contains_key(&value) {
            let flag = self.new_flag(value, depth.checked_sub(1)?);
            self.memory.flags.insert(value, flag);
        }
        self.memory.flags[&value].clone()
    }

    fn new_flag(&mut self, value: Value, depth: usize) -> Option<Flag> {
        let old = self.rewrite.old;
        let flags = self.flags?;
        match *old.op(value) {
            Op::Input(index) => flags[index].then(|| self.bit(value, vec![index])),
            Op::Assume { input, .. } => self.flag(input, depth),
            Op::View { input, ref view } => {
                let flag = self.flag(input, depth)?;
                let values = flag.values.map(|values| {
                    if is_broadcast(view, old.shape(input), old.shape(value)) {
                        return values;
                    }
                    let viewed = view.gather(&values.broadcast_to(old.shape(input)), 1);
                    compact(old.shape(value), viewed)
                });
                Some(Flag { bit: self.viewed(flag.bit, input, value)?, values, inputs: flag.inputs })
            }
            Op::Compare { .. } => self.evaluated(value, depth).or_else(|| Some(self.bit(value, Vec::new()))),
            Op::Multiply(a, b) => self.evaluated(value, depth).or_else(|| {
                // The product of two different masks is a third.
                let both = [self.flag(a, depth)?, self.flag(b, depth)?];
                let mut values = both.iter().flat_map(|flag| &flag.values).flat_map(Array::data);
                let inputs = both.iter().flat_map(|flag| flag.inputs.clone()).collect();
                values.all(|&x| x == 0.0 || x == 1.0).then(|| self.bit(value, inputs))
            }),
            Op::Combine(_) | Op::Select { .. } | Op::Extreme { .. } | Op::Apply { .. } => self.evaluated(value, depth),
            _ => None,
        }
    }

    /// An old tensor of zeros and ones, as its own bit.
    fn bit(&self, value: Value, inputs: Vec<usize>) -> Flag {
        Flag { bit: self.rewrite.renamed(value), values: [0.0, 1.0].map(Array::scalar), inputs }
    }

    /// An element-wise operation on constants and on flags of one bit.
    fn evaluated(&mut self, value: Value, depth: usize) -> Option<Flag> {
        let old = self.rewrite.old;
        let mut common: Option<Flag> = None;
        let mut operands: Vec<[Array; 2]> = Vec::new();
        for operand in old.op(value).operands() {
            operands.push(match old.as_constant(operand) {
                Some(array) => [array.clone(), array.clone()],
                None => {
                    let flag = self.flag(operand, depth)?;
                    (common.get_or_insert_with(|| flag.clone()).bit == flag.bit).then_some(flag.values)?
                }
            });
        }
        let [off, on] = [0, 1].map(|bit| {
            let arrays: Vec<&Array> = operands.iter().map(|values| &values[bit]).collect();
            let shape = arrays.iter().try_fold(Vec::new(), |shape, array| broadcast(&shape, array.shape())).ok()?;
            let result = old.op(value).evaluate(&arrays, &shape).ok()?;
            (!result.data().iter().any(|x| x.is_nan())).then_some(result)
        });
        Some(Flag { values: [off?, on?], ..common? })
    }
}

/// 0 where a number masks its score, and 1 elsewhere.
fn kept_by(values: &Array, factor: f64) -> Array {
    zipped(values, values, |x, _| f64::from(!(-x.abs() <= MASK_FILL && x * factor <= LEAST_SHARE * MASK_FILL)))
}

fn zipped(a: &Array, b: &Array, combine: impl Fn(f64, f64) -> f64) -> Array {
    let shape = broadcast(a.shape(), b.shape()).expect("both broadcast to one tensor");
    let values = a.broadcast_to(&shape).iter().zip(&*b.broadcast_to(&shape)).map(|(&a, &b)| combine(a, b)).collect();
    compact(&shape, values)
}

/// The array, or its one number.
fn compact(shape: &[usize], values: Vec<f64>) -> Array {
    match values.iter().all(|&value| value == values[0]) {
        true => Array::scalar(values[0]),
        false => Array::new(shape, values).expect("there is a value for each element"),
    }
}

fn has_padding(view: &View) -> bool {
    view.axes().iter().any(|axis| (0..axis.length).any(|position| axis.pick(position).is_none()))
}
