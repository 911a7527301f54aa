//! Turns a plan's steps into tasks, each of which is one kernel.

mod merge;
mod program;

use std::collections::HashMap;
use std::sync::Arc;

use comte_math::{Modulus, PrimeIndex};
use comte_plan::{Conversion, Direction, Home, Limb, Plan, Step};

use crate::kernels::convert::Matrix;
use crate::kernels::sums::Program;

/// A kernel and what it runs on.
pub(crate) enum Work {
    Sums(Program),
    Transform { prime: PrimeIndex, direction: Direction, scale: u32 },
    Convert { matrix: Arc<Matrix>, inputs: Vec<Limb> },
}

/// One unit of scheduling.
pub(crate) struct Task {
    pub work: Work,
    /// The limbs that it reads and does not write, each once.
    pub reads: Vec<Limb>,
    /// The limbs that it stores.
    pub writes: Vec<Limb>,
    /// Roughly, its vector operations for each vector of a limb.
    pub cost: usize,
}

/// A step that is one kernel.
struct Piece {
    step: Step,
    /// A constant that an inverse transform's result is multiplied by.
    scale: u32,
}

/// Which pieces read a limb that another wrote.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Readers {
    Nobody,
    One(usize),
    /// Several, or the plan's caller.
    Many,
}

impl Readers {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nobody, readers) | (readers, Self::Nobody) => readers,
            _ if self == other => self,
            _ => Self::Many,
        }
    }
}

/// The readers of every limb.
fn readers(plan: &Plan, pieces: &[Piece]) -> Vec<Readers> {
    let outside = |home| if matches!(home, Home::Output { .. }) { Readers::Many } else { Readers::Nobody };
    let mut readers: Vec<_> = plan.limbs.iter().map(|info| outside(info.home)).collect();
    for (index, piece) in pieces.iter().enumerate() {
        for Limb(limb) in foreign_reads(&piece.step) {
            readers[limb as usize] = readers[limb as usize].and(Readers::One(index));
        }
    }
    readers
}

/// The limbs that a step reads and does not write, each once.
fn foreign_reads(step: &Step) -> Vec<Limb> {
    let (mut reads, mut writes): (Vec<_>, Vec<_>) = (step.reads().collect(), step.writes().collect());
    reads.sort_unstable();
    reads.dedup();
    writes.sort_unstable();
    reads.retain(|limb| writes.binary_search(limb).is_err());
    reads
}

/// Takes the plan's steps, and returns tasks for lanes of this width, each after those that it reads from.
pub(crate) fn lower(plan: &mut Plan, width: usize) -> Vec<Task> {
    let pieces = merge::split(std::mem::take(&mut plan.steps));
    let pieces = merge::join_sums(plan, merge::fold_scales(plan, pieces));
    let readers = readers(plan, &pieces);
    let mut matrices: HashMap<(Arc<Conversion>, Vec<Modulus>), Arc<Matrix>> = HashMap::new();
    let task = |Piece { step, scale }| {
        let (reads, mut writes): (_, Vec<Limb>) = (foreign_reads(&step), step.writes().collect());
        let (work, cost) = match step {
            Step::Sums(sums) => {
                writes.retain(|limb| readers[limb.0 as usize] != Readers::Nobody);
                let cost = sums.iter().map(|sum| 20 + 8 * sum.terms.len()).sum();
                (Work::Sums(program::compile(plan, &sums, &writes, width)), cost)
            }
            Step::Transform(transform) => {
                let (prime, modulus) = (plan.info(transform.input).prime, plan.modulus(transform.input));
                let scale = modulus.multiply(scale, modulus.invert(plan.ring.degree() as u32));
                (Work::Transform { prime, direction: transform.direction, scale }, 8 * plan.ring.log_degree() as usize)
            }
            Step::Convert(convert) => {
                let moduli: Vec<_> = convert.inputs.iter().chain(&writes).map(|&limb| plan.modulus(limb)).collect();
                let count = convert.inputs.len();
                let matrix = matrices.entry((convert.conversion, moduli)).or_insert_with_key(|(conversion, moduli)| {
                    Matrix::new(conversion, &moduli[..count], &moduli[count..]).into()
                });
                (Work::Convert { matrix: matrix.clone(), inputs: convert.inputs }, writes.len() * (16 + 4 * count))
            }
        };
        Task { work, reads, writes, cost }
    };
    pieces.into_iter().map(task).collect()
}
