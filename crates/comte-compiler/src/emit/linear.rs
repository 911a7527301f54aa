//! The ciphertext operations of a linear step, from the routes of its terms.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use comte_ckks::Level;
use comte_ckks::circuit::{LinearSum, Matrix, Op, Plain, Wire};

use super::{Emitter, Values};
use crate::layout::{Empty, map_shared};
use crate::method::{self, Diagonals, Method};
use crate::stage::{SplitRoute, Step, StepId, Term};
use crate::striped::Striped;

/// The summands of one output ciphertext that are followed by the same rotations and sums.
#[derive(Clone, Default)]
struct Part {
    /// Each with a whole factor and a rotation.
    whole: Vec<(i64, i64, Wire)>,
    matrices: Vec<(Wire, Arc<Matrix>)>,
    /// The sum of the matrix products, if the step has computed it together with other outputs'.
    product: Option<Wire>,
    /// An earlier output with the same summands, whose sum serves this one too.
    twin: Option<usize>,
}

/// What is done to the sum of a part.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Ending {
    /// It is added to its rotations by every subset of these.
    rotations: Vec<i64>,
    /// It is added to its conjugate.
    conjugates: bool,
}

impl Ending {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// For each ending, a part of each output.
type Parts = BTreeMap<Ending, Vec<Part>>;

/// Empties the parts that repeat an earlier one, as those of a broadcast do. One that will take an offset is left alone.
fn find_twins(parts: &mut [Part], takes_offset: impl Fn(usize) -> bool) {
    let mut first = HashMap::new();
    for (index, part) in parts.iter_mut().enumerate().filter(|(index, _)| !takes_offset(*index)) {
        let matrices: Vec<_> = part.matrices.iter().map(|(wire, matrix)| (*wire, Arc::as_ptr(matrix))).collect();
        let twin = *first.entry((part.whole.clone(), matrices)).or_insert(index);
        if twin != index {
            *part = Part { twin: Some(twin), ..Part::default() };
        }
    }
}

impl Emitter<'_> {
    pub(super) fn linear(
        &mut self,
        step: &Step,
        terms: &[Term<StepId, SplitRoute>],
        offset: &Striped<f64>,
    ) -> Vec<Wire> {
        let mut parts = Parts::new();
        terms.iter().for_each(|term| self.add_term(step, term, &mut parts));
        let spills = terms.iter().any(|term| term.route.route.spills);
        let offsets = self.vectors(step, offset, if spills { Empty::Any } else { Empty::Zero });
        let mut offsets: Vec<Option<Plain>> = offsets
            .into_iter()
            .map(|offset| Some(offset).filter(|offset| !matches!(offset, Plain::Constant(0.0))))
            .collect();
        for (after, parts) in &mut parts {
            find_twins(parts, |index| after.is_empty() && offsets[index].is_some());
            self.multiply_together(step, parts, after.is_empty().then_some(&mut offsets));
        }
        let mut finished: Vec<Vec<Vec<(i64, Wire)>>> = vec![Vec::new(); parts.len()];
        self.for_each_ciphertext(step, |emitter, index| {
            let mut offset = offsets[index].take();
            let mut sum = Vec::new();
            for ((after, parts), finished) in parts.iter_mut().zip(&mut finished) {
                let part = std::mem::take(&mut parts[index]);
                finished.push(match part.twin {
                    Some(twin) => finished[twin].clone(),
                    None => emitter.finish(part, after, step.level, &mut offset),
                });
                sum.extend(&finished[index]);
            }
            if sum.is_empty() {
                sum.push((0, emitter.wires[terms[0].source.0][0]));
            }
            emitter.add(sum, offset, step.level)
        })
    }

    /// The wires that a part adds to its output, each with a whole factor. One without an ending may take the offset.
    fn finish(&mut self, part: Part, after: &Ending, level: Level, offset: &mut Option<Plain>) -> Vec<(i64, Wire)> {
        let summands = self.summands(part, level, after.is_empty().then_some(offset));
        if after.is_empty() || summands.is_empty() {
            return summands;
        }
        let sum = self.add(summands, None, level);
        let sum = self.rotate_and_sum(sum, &after.rotations, level);
        let conjugate = after.conjugates.then(|| self.circuit.push(Op::Conjugate { input: sum }, level));
        [sum].into_iter().chain(conjugate).map(|wire| (1, wire)).collect()
    }

    fn add_term(&mut self, step: &Step, term: &Term<StepId, SplitRoute>, parts: &mut Parts) {
        let route = &term.route.route;
        let to = &self.scheduled.layouts[step.layout.0];
        let rotations = route.rotations_after(self.scheduled.layout(term.source), to);
        let after = Ending { rotations, conjugates: matches!(route.method, Method::Paired(_)) };
        let parts = parts.entry(after).or_insert_with(|| vec![Part::default(); to.ciphertexts]);
        let matrices = if route.whole { Vec::new() } else { self.matrices(step, term) };
        let mut inputs = HashMap::new();
        for (index, block) in route.blocks.iter().enumerate() {
            let input = *inputs
                .entry(block.input)
                .or_insert_with(|| self.partial_sum(term, block.input, step.level + route.depth()));
            let part = &mut parts[block.output];
            part.matrices.extend(matrices.get(index).map(|matrix| (input, matrix.clone())));
            let whole = block.factors.iter().zip(block.rotations.iter()).filter(|_| route.whole);
            part.whole.extend(whole.map(|(&factor, &rotation)| (factor, rotation, input)));
        }
    }

    /// What the blocks of a term read in the place of one ciphertext.
    fn partial_sum(&mut self, term: &Term<StepId, SplitRoute>, first: usize, level: Level) -> Wire {
        let route = &term.route.route;
        let wires = &self.wires[term.source.0];
        let added = [0].iter().chain(&route.added).map(|distance| (1, wires[first + distance])).collect();
        let sum = self.add(added, None, level);
        if let Method::Paired(width) = route.method {
            let behind = self.circuit.push(Op::Rotate { input: sum, steps: vec![-(width as i64)] }, level);
            let imaginary = self.circuit.push(Op::TimesI { input: behind }, level);
            return self.add(vec![(1, sum), (1, imaginary)], None, level);
        }
        self.rotate_and_sum(sum, &route.rotations_before(self.scheduled.layout(term.source)), level)
    }

    /// The matrix of each block. Equal ones are shared.
    fn matrices(&self, step: &Step, Term { source, map, route }: &Term<StepId, SplitRoute>) -> Vec<Arc<Matrix>> {
        let SplitRoute { route, splits } = route;
        let diagonals: Vec<Diagonals> = match self.values {
            Values::True => {
                method::diagonals(route, map, self.scheduled.layout(*source), &self.scheduled.layouts[step.layout.0])
            }
            Values::Placeholders => {
                let rotations: Vec<_> = route.blocks.iter().map(|block| block.rotations.clone()).collect();
                map_shared(&rotations, |rotations| vec![Plain::Constant(1.0); rotations.len()].into())
            }
        };
        let mut known = HashMap::new();
        let matrices = route.blocks.iter().zip(splits).zip(&diagonals).map(|((block, &split), diagonals)| {
            let matrix = known.entry((Arc::as_ptr(diagonals).addr(), split)).or_insert_with(|| {
                Arc::new(Matrix {
                    diagonals: block.rotations.iter().copied().zip(diagonals.iter().cloned()).collect(),
                    split,
                })
            });
            matrix.clone()
        });
        matrices.collect()
    }

    /// Computes the matrix products of all outputs in one operation, if they can share rotations. They take the offsets.
    fn multiply_together(&mut self, step: &Step, parts: &mut [Part], mut offsets: Option<&mut Vec<Option<Plain>>>) {
        let mut matrices = parts.iter().flat_map(|part| &part.matrices);
        if parts.len() == 1 || matrices.all(|(_, matrix)| matrix.diagonals.iter().all(|&(rotation, _)| rotation == 0)) {
            return;
        }
        let mut outputs: Vec<_> = parts.iter_mut().enumerate().filter(|(_, part)| !part.matrices.is_empty()).collect();
        let sums = outputs.iter_mut().map(|(index, part)| LinearSum {
            terms: std::mem::take(&mut part.matrices),
            offset: offsets.as_mut().and_then(|offsets| offsets[*index].take()),
        });
        let products = self.circuit.push_linear(sums.collect(), step.level + 1);
        outputs.into_iter().zip(products).for_each(|((_, part), product)| part.product = Some(product));
    }

    /// The wires that make up a part, each with a whole factor. A matrix product takes the offset.
    fn summands(&mut self, part: Part, level: Level, offset: Option<&mut Option<Plain>>) -> Vec<(i64, Wire)> {
        let mut summands = Vec::new();
        for (factor, rotation, input) in part.whole {
            let rotate = Op::Rotate { input, steps: vec![rotation] };
            summands.push((factor, if rotation == 0 { input } else { self.circuit.push(rotate, level) }));
        }
        summands.extend(part.product.map(|product| (1, product)));
        if !part.matrices.is_empty() {
            let terms =
                part.matrices.into_iter().map(|(input, matrix)| (input, Arc::unwrap_or_clone(matrix))).collect();
            let product = Op::Linear { terms, offset: offset.and_then(Option::take) };
            summands.push((1, self.circuit.push(product, level + 1)));
        }
        summands
    }

    pub(super) fn add(&mut self, terms: Vec<(i64, Wire)>, offset: Option<Plain>, level: Level) -> Wire {
        match (&terms[..], &offset) {
            (&[(1, wire)], None) => wire,
            _ => self.circuit.push(Op::Add { terms, offset }, level),
        }
    }

    /// The sum of the rotations by every subset of `amounts`.
    fn rotate_and_sum(&mut self, input: Wire, amounts: &[i64], level: Level) -> Wire {
        amounts.chunks(self.scheduled.radix_bits).fold(input, |input, amounts| {
            let steps = amounts
                .iter()
                .fold(vec![0], |steps, amount| steps.iter().flat_map(|step| [*step, step + amount]).collect());
            self.circuit.push(Op::Rotate { input, steps }, level)
        })
    }
}
