//! Regroups steps for a processor, where a limb fits the cache but the dozens that a sum reads do not.

use comte_math::Galois;
use comte_plan::{Direction, Home, Plan, Step, Sum, Term};

use super::{Piece, Readers, foreign_reads, readers};

/// Makes a piece of each step.
pub(super) fn split(steps: Vec<Step>) -> Vec<Piece> {
    without_empty(steps.into_iter().map(|step| Piece { step, scale: 1 }).collect())
}

/// Lets an inverse transform apply the constant that its only reader would, since it multiplies by `1 / N` anyway.
pub(super) fn fold_scales(plan: &Plan, mut pieces: Vec<Piece>) -> Vec<Piece> {
    let readers = readers(plan, &pieces);
    for index in 0..pieces.len() {
        let (earlier, later) = pieces.split_at_mut(index + 1);
        let Piece { step: Step::Transform(transform), scale } = &mut earlier[index] else { continue };
        let Readers::One(reader) = readers[transform.output.0 as usize] else { continue };
        if let (Direction::Inverse, Step::Sums(sums)) = (transform.direction, &mut later[reader - index - 1].step)
            && let [Sum { output, constant: 0, terms }] = &sums[..]
            && let [term] = terms[..]
            && term == Term::scaled(term.constant, transform.output)
        {
            (transform.output, *scale) = (*output, term.constant);
            sums.clear();
        }
    }
    without_empty(pieces)
}

/// Moves sums into the only piece that reads them, so that their results are never stored. Sums that free more limbs
/// than they make stay where they are, since waiting would cost memory.
pub(super) fn join_sums(plan: &Plan, mut pieces: Vec<Piece>) -> Vec<Piece> {
    let readers = readers(plan, &pieces);
    let mut permuted = vec![false; plan.limbs.len()];
    for term in pieces.iter().flat_map(|piece| piece.step.sums()).flat_map(|sum| &sum.terms) {
        term.operands().for_each(|operand| permuted[operand.limb.0 as usize] |= operand.galois != Galois::IDENTITY);
    }
    for index in 0..pieces.len() {
        let (earlier, later) = pieces.split_at_mut(index + 1);
        let step = &mut earlier[index].step;
        let outputs = || step.writes().map(|limb| limb.0 as usize).filter(|&limb| readers[limb] != Readers::Nobody);
        let Readers::One(reader) = outputs().fold(Readers::Nobody, |all, limb| all.and(readers[limb])) else {
            continue;
        };
        let is_computed = |&limb: &_| !matches!(plan.info(limb).home, Home::Input { .. });
        if outputs().all(|limb| !permuted[limb])
            && foreign_reads(step).into_iter().filter(is_computed).count() <= outputs().count()
            && let (Step::Sums(first), Step::Sums(second)) = (step, &mut later[reader - index - 1].step)
        {
            first.append(second);
            std::mem::swap(first, second);
        }
    }
    without_empty(pieces)
}

fn is_empty(piece: &Piece) -> bool {
    matches!(&piece.step, Step::Sums(sums) if sums.is_empty())
}

fn without_empty(mut pieces: Vec<Piece>) -> Vec<Piece> {
    pieces.retain(|piece| !is_empty(piece));
    pieces
}
