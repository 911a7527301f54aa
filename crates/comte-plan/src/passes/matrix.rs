//! Parallel fusion of linear transforms: pairs of sums that multiply the same baby steps by different diagonals
//! become one task. Where it holds every reader of a baby step, it computes that too, and nothing stores it.

use std::collections::HashMap;

use comte_math::Galois;

use super::{Graph, Uses};
use crate::task::{Action, Baby, Giant, Matrix, RowResult, RowTerm, Task, Work};
use crate::{Limb, Operand};

/// A baby step as a giant step reads it: two operands and a constant.
type Key = ([Operand; 2], u32);

/// The products that a group of tasks has in the form of a matrix.
#[derive(Default)]
struct Found {
    /// Each baby step, and how many giant steps read it.
    babies: Vec<(Key, u32)>,
    giants: Vec<FoundGiant>,
}

struct FoundGiant {
    task: usize,
    diagonals: Vec<Option<Limb>>,
    other_terms: Vec<RowTerm>,
}

pub(super) fn run(graph: &mut Graph, groups: &[Vec<usize>]) {
    let uses = graph.uses();
    let mut inserted: HashMap<usize, Vec<Task>> = HashMap::new();
    for group in groups {
        let found = find(graph, group);
        let Some(first) = found.giants.first().map(|giant| giant.task) else { continue };
        let whole = found.giants.len() <= Matrix::MAX_GIANTS;
        let computed: Vec<_> =
            found.babies.iter().map(|&(key, reads)| computed(graph, &uses, key, reads).filter(|_| whole)).collect();
        let products: u32 = found.babies.iter().map(|&(_, reads)| reads).sum();
        let shared = found.babies.len() >= 3 && 2 * products as usize >= 3 * found.babies.len();
        if !shared && computed.iter().flatten().all(|(baby, _)| baby.products.is_empty()) {
            continue;
        }
        let phase = graph.tasks[first].as_ref().expect("found above").phase;
        let prime = graph.rows(first).expect("found above").prime;
        let mut babies = Vec::new();
        for (&((operands, constant), _), computed) in found.babies.iter().zip(computed) {
            let stored = Baby { products: vec![], scaled: operands.map(|operand| Some((operand, constant))) };
            let (baby, writers) = computed.unwrap_or((stored, vec![]));
            writers.into_iter().for_each(|writer| graph.tasks[writer] = None);
            babies.push(baby);
        }
        let giants: Vec<Giant> = found.giants.into_iter().map(|giant| detach(graph, giant, babies.len())).collect();
        let part = |giants: &[Giant]| {
            let read = |&baby: &usize| giants.iter().any(|giant| giant.diagonals[baby].is_some());
            let kept: Vec<usize> = (0..babies.len()).filter(read).collect();
            let trim =
                |giant: &Giant| Giant { diagonals: kept.iter().map(|&i| giant.diagonals[i]).collect(), ..*giant };
            let (babies, giants) =
                (kept.iter().map(|&i| babies[i].clone()).collect(), giants.iter().map(trim).collect());
            Task { phase, work: Work::Matrix(Matrix { prime, babies, giants }) }
        };
        let diagonals = giants.iter().flat_map(|giant| &giant.diagonals).flatten();
        let shift = diagonals.map(|limb| graph.limbs[limb.0 as usize].shift).min().unwrap_or(0);
        inserted.insert(first, giants.chunks(Matrix::giants_in_a_part(giants.len(), shift)).map(part).collect());
    }
    let tasks = std::mem::take(&mut graph.tasks).into_iter().enumerate();
    let tasks = tasks.flat_map(|(index, task)| inserted.remove(&index).into_iter().flatten().chain(task));
    graph.tasks = tasks.map(Some).collect();
}

fn find(graph: &Graph, group: &[usize]) -> Found {
    let mut found = Found::default();
    let mut numbers: HashMap<Key, usize> = HashMap::new();
    for (task, rows) in group.iter().filter_map(|&task| Some((task, graph.rows(task)?))) {
        let mut giant = FoundGiant { task, diagonals: vec![], other_terms: vec![] };
        for &term in &rows.terms {
            if let [Some(first), Some(second)] = term.factors()
                && term.operand.galois == Galois::IDENTITY
                && !graph.is_periodic(first.limb)
                && !graph.is_periodic(second.limb)
                && let key = ([first, second], term.constant)
                && let number = numbers.get(&key).copied().unwrap_or(found.babies.len())
                && number < Matrix::MAX_BABIES
                && giant.diagonals.get(number).is_none_or(Option::is_none)
            {
                if numbers.insert(key, number).is_none() {
                    found.babies.push((key, 0));
                }
                found.babies[number].1 += 1;
                giant.diagonals.resize(giant.diagonals.len().max(number + 1), None);
                giant.diagonals[number] = Some(term.operand.limb);
            } else {
                giant.other_terms.push(term);
            }
        }
        if !giant.diagonals.is_empty() {
            found.giants.push(giant);
        }
    }
    found
}

/// A baby step in terms of its own operands, and the tasks that this replaces.
fn computed(graph: &Graph, uses: &Uses, (operands, constant): Key, reads: u32) -> Option<(Baby, Vec<usize>)> {
    let private = |operand: Operand| operand.galois == Galois::IDENTITY && uses.reads(operand.limb) == reads;
    if constant != 1 || !operands.into_iter().all(private) {
        return None;
    }
    let mut writers = vec![uses.writer(operands[0].limb)?, uses.writer(operands[1].limb)?];
    writers.dedup();
    let (mut baby, mut half) = (Baby::default(), 0);
    for &writer in &writers {
        let (rows, first_half) = (graph.rows(writer)?, half);
        for result in &rows.results {
            (result.constant == 0 && result.output == Some(operands.get(half)?.limb)).then_some(())?;
            half += 1;
        }
        for term in &rows.terms {
            if term.forward || term.operands().any(|operand| graph.is_periodic(operand.limb)) {
                return None;
            }
            match term.action {
                Action::Multiply([Some(a), Some(b)])
                    if term.constant == 1 && [a, b].map(|x| x.galois) == [Galois::IDENTITY; 2] =>
                {
                    baby.products.push((term.operand, [a.limb, b.limb]));
                }
                Action::Multiply(_) => return None,
                Action::Add(sums) => {
                    for sum in (0..2).filter(|&sum| sums[sum]) {
                        baby.scaled[first_half + sum].replace((term.operand, term.constant)).is_none().then_some(())?;
                    }
                }
            }
        }
    }
    (baby.products.len() <= Matrix::MAX_PRODUCTS).then_some((baby, writers))
}

/// Takes a giant step out of its task, which is left to add anything else that the sums had.
fn detach(graph: &mut Graph, FoundGiant { task, mut diagonals, mut other_terms }: FoundGiant, babies: usize) -> Giant {
    diagonals.resize(babies, None);
    let rows = graph.rows(task).expect("a giant step's task");
    if other_terms.is_empty()
        && let [RowResult { constant: 0, output: Some(a), .. }, RowResult { constant: 0, output: Some(b), .. }] =
            rows.results[..]
    {
        graph.tasks[task] = None;
        return Giant { diagonals, outputs: [a, b] };
    }
    let outputs = [rows.prime; 2].map(|prime| graph.temporary(prime));
    other_terms.extend([0, 1].map(|sum| RowTerm::plain(outputs[sum], sum)));
    graph.rows_mut(task).expect("a giant step's task").terms = other_terms;
    Giant { diagonals, outputs }
}
