//! Sequential fusion: a task merges with its only consumer, so that what passes between them is never stored.

use comte_math::{Galois, Modulus};

use super::{Graph, Uses};
use crate::task::{Action, Columns, ConvertInput, RowResult, RowTerm, Rows, Work};
use crate::{Direction, Limb, Limits};

/// The size of a pair of limbs at N = 2^16.
const PAIR_BYTES: usize = 8 << 16;

pub(super) fn run(graph: &mut Graph, limits: &Limits) {
    scales_into_columns(graph);
    columns_into_conversions(graph);
    inverses_into_sums(graph);
    sums_into_sums(graph);
    forwards_into_sums(graph);
    pairs_into_sums(graph, limits.lasting_bytes() / PAIR_BYTES);
}

/// The only term and the result of a task that merely scales, transforms or copies a limb.
fn unary(rows: Option<&Rows>) -> Option<(RowTerm, RowResult)> {
    let (&[term], &[result]) = (rows?.terms.as_slice(), rows?.results.as_slice()) else { return None };
    (is_plain(term) && result.constant == 0).then_some((term, result))
}

/// Whether a term is neither a product nor permuted.
fn is_plain(term: RowTerm) -> bool {
    matches!(term.action, Action::Add(_)) && term.operand.galois == Galois::IDENTITY
}

fn scaled(terms: &[RowTerm], constant: u32, q: Modulus) -> impl Iterator<Item = RowTerm> {
    terms.iter().map(move |&term| RowTerm { constant: q.multiply(term.constant, constant), ..term })
}

/// A constant factor after an inverse transform joins its 1/N.
fn scales_into_columns(graph: &mut Graph) {
    let (mut uses, ring) = (graph.uses(), graph.ring.clone());
    for index in 0..graph.tasks.len() {
        if let Some((term, RowResult { output: Some(output), .. })) = unary(graph.rows(index))
            && let Some(writer) = uses.private_writer(term.operand.limb)
            && let q = ring.modulus(graph.limbs[output.0 as usize].prime)
            && let Some(Work::Columns(columns)) = graph.work_mut(writer)
            && columns.direction == Direction::Inverse
        {
            (columns.output, columns.scale) = (output, q.multiply(columns.scale, term.constant));
            uses.writers[output.0 as usize] = Some(writer);
            graph.tasks[index] = None;
        }
    }
}

/// A conversion finishes the inverse transforms that only conversions read, and starts the forward transforms of
/// its outputs if nothing else reads any of them.
fn columns_into_conversions(graph: &mut Graph) {
    let uses = graph.uses();
    let mut converted = vec![0; graph.limbs.len()];
    let mut forward: Vec<Option<(usize, Limb)>> = vec![None; graph.limbs.len()];
    for index in 0..graph.tasks.len() {
        match graph.work(index) {
            Some(Work::Convert(convert)) => {
                convert.inputs.iter().for_each(|input| converted[input.limb.0 as usize] += 1)
            }
            Some(&Work::Columns(Columns { direction: Direction::Forward, input, output, .. })) => {
                forward[input.0 as usize] = (uses.reads(input) == 1).then_some((index, output));
            }
            _ => {}
        }
    }
    let mut merged = Vec::new();
    for index in 0..graph.tasks.len() {
        let Some(Work::Convert(convert)) = graph.work(index) else { continue };
        let mut convert = convert.clone();
        for input in &mut convert.inputs {
            if uses.reads(input.limb) == converted[input.limb.0 as usize]
                && let Some((fused, replaced)) = fused_input(graph, &uses, input.limb)
            {
                *input = fused;
                merged.extend(replaced);
            }
        }
        convert.forward =
            convert.outputs.iter().all(|&limb| forward[limb.0 as usize].is_some() || uses.reads(limb) == 0);
        for output in &mut convert.outputs {
            if let Some((reader, halfway)) = forward[output.0 as usize].filter(|_| convert.forward) {
                *output = halfway;
                merged.push(reader);
            }
        }
        *graph.work_mut(index).expect("matched above") = Work::Convert(convert);
    }
    merged.into_iter().for_each(|index| graph.tasks[index] = None);
}

/// A conversion's input in terms of what it is made from, and the tasks that this replaces. It is an inverse
/// transform, or, where a giant step divides by P and raises at once, the sum of one and of another conversion's output.
fn fused_input(graph: &Graph, uses: &Uses, limb: Limb) -> Option<(ConvertInput, Vec<usize>)> {
    let inverse = |writer: usize| match graph.work(writer) {
        Some(&Work::Columns(columns)) if columns.direction == Direction::Inverse => Some(columns),
        _ => None,
    };
    let writer = uses.writer(limb)?;
    if let Some(Columns { input, scale, .. }) = inverse(writer) {
        return Some((ConvertInput { limb: input, scale: Some(scale), addend: None }, vec![writer]));
    }
    let rows = graph.rows(writer).filter(|_| uses.reads(limb) == 1)?;
    let (&[first, second], [RowResult { constant: 0, .. }]) = (&rows.terms[..], &rows.results[..]) else { return None };
    let source = |term: RowTerm| uses.private_writer(term.operand.limb).filter(|_| is_plain(term));
    let (transform, columns) = source(first).and_then(|writer| Some((writer, inverse(writer)?)))?;
    let Some(Work::Convert(_)) = graph.work(source(second)?) else { return None };
    let scale = Some(graph.ring.modulus(rows.prime).multiply(columns.scale, first.constant));
    let addend = Some((second.operand.limb, second.constant));
    Some((ConvertInput { limb: columns.input, scale, addend }, vec![writer, transform]))
}

/// The task that computes a sum starts its inverse transform, and stores the sum only if something else reads it.
fn inverses_into_sums(graph: &mut Graph) {
    let uses = graph.uses();
    for index in 0..graph.tasks.len() {
        if let Some((term, RowResult { inverse: Some(halfway), output: None, .. })) = unary(graph.rows(index))
            && let limb = term.operand.limb
            && let Some(rows) = uses.writer(limb).and_then(|writer| graph.rows_mut(writer))
            && let Some(result) = rows.results.iter_mut().find(|sum| sum.output == Some(limb) && sum.inverse.is_none())
        {
            (result.inverse, result.output) = (Some(halfway), (uses.reads(limb) > 1).then_some(limb));
            graph.tasks[index] = None;
        }
    }
}

/// A lone sum that is only added to another gives it its terms. So does a lone forward transform.
fn sums_into_sums(graph: &mut Graph) {
    let uses = graph.uses();
    for index in 0..graph.tasks.len() {
        let Some(Rows { prime, terms, mut results }) = graph.rows(index).cloned() else { continue };
        let q = graph.ring.modulus(prime);
        let mut merged = Vec::new();
        for term in terms {
            if let Action::Add(sums) = term.action
                && term.operand.galois == Galois::IDENTITY
                && !term.forward
                && let Some(writer) = uses.private_writer(term.operand.limb)
                && let Some(inner) = graph.rows(writer).filter(|inner| inner.terms.len() < Rows::MAX_TERMS)
                && let [RowResult { constant, inverse: None, .. }] = inner.results[..]
            {
                merged.extend(
                    scaled(&inner.terms, term.constant, q)
                        .map(|inner| RowTerm { action: inner.action.moved(sums), ..inner }),
                );
                for (result, _) in results.iter_mut().zip(sums).filter(|&(_, added)| added) {
                    result.constant = q.add(result.constant, q.multiply(constant, term.constant));
                }
                graph.tasks[writer] = None;
            } else {
                merged.push(term);
            }
        }
        *graph.rows_mut(index).expect("matched above") = Rows { prime, terms: merged, results };
    }
}

/// The only term that reads a forward transform finishes it. This is what fuses a key product with its digits.
fn forwards_into_sums(graph: &mut Graph) {
    let uses = graph.uses();
    let transform = |graph: &Graph, limb| {
        let writer = uses.private_writer(limb)?;
        let (term, result) = unary(graph.rows(writer))?;
        (term.forward && result.inverse.is_none()).then_some((writer, term))
    };
    for index in 0..graph.tasks.len() {
        let Some(mut rows) = graph.rows(index).cloned() else { continue };
        let q = graph.ring.modulus(rows.prime);
        for term in rows.terms.iter_mut().filter(|term| !term.forward) {
            if let Action::Multiply([Some(factor), None] | [None, Some(factor)]) = &mut term.action
                && transform(graph, factor.limb).is_some()
            {
                std::mem::swap(factor, &mut term.operand);
            }
            if let Some((writer, inner)) = transform(graph, term.operand.limb) {
                term.constant = q.multiply(term.constant, inner.constant);
                (term.operand.limb, term.forward) = (inner.operand.limb, true);
                graph.tasks[writer] = None;
            }
        }
        *graph.rows_mut(index).expect("matched above") = rows;
    }
}

/// A pair of sums that are only added to two others, with one constant, becomes one task with both of those. This
/// carries a key product modulo the chain's primes past the division by P, which needs only the auxiliary ones.
///
/// It moves fewer limbs but lengthens the longest path, so it pays only where a `crowd` of such pairs run at once, too
/// many to stay in the L2 cache until they are read.
fn pairs_into_sums(graph: &mut Graph, crowd: usize) {
    let uses = graph.uses();
    // Tasks of one depth do not depend on one another, so they can be merged.
    let mut depths = vec![0; graph.tasks.len()];
    let mut additions = vec![None; graph.limbs.len()];
    for index in 0..graph.tasks.len() {
        let writers = graph.work(index).into_iter().flat_map(Work::reads).filter_map(|limb| uses.writer(limb));
        depths[index] = writers.map(|writer| depths[writer] + 1).max().unwrap_or(0);
        let terms = graph.rows(index).filter(|rows| rows.results.len() == 1).into_iter().flat_map(|rows| &rows.terms);
        for term in terms.filter(|&&term| is_plain(term) && uses.reads(term.operand.limb) == 1) {
            additions[term.operand.limb.0 as usize] = Some((index, term.constant));
        }
    }
    let readers = |index: usize| {
        let pair = graph.rows(index)?;
        let addition = |result: &RowResult| additions[result.output.filter(|_| result.inverse.is_none())?.0 as usize];
        let [a, b] = &pair.results[..] else { return None };
        let ((first, constant), (second, other)) = (addition(a)?, addition(b)?);
        (first != second && depths[first] == depths[second] && constant == other)
            .then_some((index, first, second, constant))
    };
    let candidates: Vec<_> = (0..graph.tasks.len()).filter_map(readers).collect();
    let mut crowds = vec![0; graph.tasks.len()];
    candidates.iter().for_each(|&(_, first, ..)| crowds[depths[first]] += 1);
    for (index, first, second, constant) in candidates {
        if crowds[depths[first]] >= crowd
            && let Some(pair) = graph.rows(index)
            && let [Some(a), Some(b)] =
                [first, second].map(|reader| graph.rows(reader).filter(|rows| rows.results.len() == 1))
        {
            let q = graph.ring.modulus(pair.prime);
            let mut merged =
                Rows { prime: pair.prime, terms: scaled(&pair.terms, constant, q).collect(), results: vec![] };
            for (sum, (reader, inner)) in [a, b].into_iter().zip(&pair.results).enumerate() {
                let others = reader.terms.iter().filter(|term| Some(term.operand.limb) != inner.output);
                merged
                    .terms
                    .extend(others.map(|&term| RowTerm { action: term.action.moved([sum == 0, sum == 1]), ..term }));
                let start = q.add(reader.results[0].constant, q.multiply(inner.constant, constant));
                merged.results.push(RowResult { constant: start, ..reader.results[0] });
            }
            *graph.rows_mut(first).expect("matched above") = merged;
            (graph.tasks[index], graph.tasks[second]) = (None, None);
        }
    }
}
