//! Makes a task of each sum, conversion and half of a transform, and drops those that no output needs.

use std::collections::HashMap;

use super::Graph;
use crate::task::{Action, ColumnConvert, Columns, ConvertInput, RowResult, RowTerm, Rows, Task, Work};
use crate::{Direction, Home, Limb, Plan, Step, Sum, Term, Transform};

/// Also returns the groups that parallel fusion may merge: sums of one step that do not depend on one another.
pub(super) fn run(plan: &Plan) -> (Graph, Vec<Vec<usize>>) {
    let mut graph = Graph { ring: plan.ring.clone(), limbs: plan.limbs.clone(), tasks: Vec::new() };
    let mut groups = Vec::new();
    for (step, &phase) in plan.steps.iter().zip(&plan.phases) {
        let mut work = Vec::new();
        match step {
            Step::Sums(sums) => {
                groups.extend(independent(sums, graph.tasks.len()));
                work.extend(sums.iter().map(|sum| rows(plan, sum)));
            }
            Step::Transform(transform) => work.extend(halves(&mut graph, transform)),
            Step::Convert(convert) => work.push(Work::Convert(ColumnConvert {
                inputs: convert.inputs.iter().map(|&limb| ConvertInput { limb, scale: None, addend: None }).collect(),
                outputs: convert.outputs.clone(),
                forward: false,
                conversion: convert.conversion.clone(),
            })),
        }
        graph.tasks.extend(work.into_iter().map(|work| Some(Task { phase, work })));
    }
    let mut needed: Vec<bool> = graph.limbs.iter().map(|info| matches!(info.home, Home::Output { .. })).collect();
    for task in graph.tasks.iter_mut().rev() {
        task.take_if(|task| !task.work.writes().iter().any(|limb| needed[limb.0 as usize]));
        task.iter().flat_map(|task| task.work.reads()).for_each(|limb| needed[limb.0 as usize] = true);
    }
    (graph, groups)
}

/// Groups a step's sums, numbered from `first`, by the length of the chain that leads to each within the step.
fn independent(sums: &[Sum], first: usize) -> Vec<Vec<usize>> {
    let mut depths: HashMap<Limb, usize> = HashMap::new();
    let mut groups: Vec<Vec<usize>> = Vec::new();
    if sums.len() > 1 {
        for (index, sum) in sums.iter().enumerate() {
            let operands = sum.terms.iter().flat_map(Term::operands);
            let depth = operands.filter_map(|operand| depths.get(&operand.limb)).max().map_or(0, |depth| depth + 1);
            depths.insert(sum.output, depth);
            groups.resize(groups.len().max(depth + 1), Vec::new());
            groups[depth].push(first + index);
        }
    }
    groups
}

fn rows(plan: &Plan, sum: &Sum) -> Work {
    let term = |term: &Term| RowTerm {
        constant: term.constant,
        operand: term.first,
        forward: false,
        action: term.second.map_or(Action::Add([true, false]), |factor| Action::Multiply([Some(factor), None])),
    };
    Work::Rows(Rows {
        prime: plan.info(sum.output).prime,
        terms: sum.terms.iter().filter(|term| term.constant != 0).map(term).collect(),
        results: vec![RowResult { constant: sum.constant, ..RowResult::stored(sum.output) }],
    })
}

fn halves(graph: &mut Graph, &Transform { direction, input, output }: &Transform) -> [Work; 2] {
    let prime = graph.limbs[input.0 as usize].prime;
    let halfway = graph.temporary(prime);
    let columns = |input, output| Work::Columns(Columns { direction, input, output, scale: 1 });
    let rows = |term, result| Work::Rows(Rows { prime, terms: vec![term], results: vec![result] });
    match direction {
        Direction::Forward => [
            columns(input, halfway),
            rows(RowTerm { forward: true, ..RowTerm::plain(halfway, 0) }, RowResult::stored(output)),
        ],
        Direction::Inverse => [
            rows(RowTerm::plain(input, 0), RowResult { constant: 0, output: None, inverse: Some(halfway) }),
            columns(halfway, output),
        ],
    }
}
