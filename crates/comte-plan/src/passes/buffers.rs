//! Buffer assignment. A result overwrites an operand that dies with its task, where no other block reads that;
//! otherwise it takes the slot freed last. Either way its lines are likely to be in the L2 cache.

use comte_math::Galois;

use crate::schedule::{Life, Place};
use crate::task::{RowTerm, Task, Work};
use crate::{Home, Limb, LimbInfo};

/// Each limb's life and place, and the number of slots.
pub(crate) fn run(waves: &[Vec<Task>], limbs: &[LimbInfo]) -> (Vec<Life>, Vec<Option<Place>>, u32) {
    let lives = lives(waves, limbs.len());
    let mut places: Vec<Option<Place>> = limbs
        .iter()
        .map(|info| match info.home {
            Home::Input { buffer, offset } => Some(Place::Input { buffer, offset }),
            Home::Output { buffer, offset } => Some(Place::Output { buffer, offset }),
            Home::Temporary => None,
        })
        .collect();
    let mut heirs: Vec<Option<Limb>> = vec![None; limbs.len()];
    for (wave, tasks) in waves.iter().enumerate().rev() {
        for task in tasks {
            let temporary = |limb: &Limb| limbs[limb.0 as usize].home == Home::Temporary;
            let dying = in_step(&task.work).into_iter().filter(|limb| lives[limb.0 as usize].ends_with_one_read(wave));
            for (old, new) in dying.filter(temporary).zip(task.work.writes()) {
                heirs[old.0 as usize] = Some(new);
                places[old.0 as usize] = places[new.0 as usize];
            }
        }
    }
    let (mut free, mut slots) = (Vec::new(), 0);
    let mut released: Vec<Vec<u32>> = vec![Vec::new(); waves.len()];
    for (wave, tasks) in waves.iter().enumerate() {
        for limb in tasks.iter().flat_map(|task| task.work.writes()) {
            let place = *places[limb.0 as usize].get_or_insert_with(|| {
                slots += u32::from(free.is_empty());
                Place::Slot(free.pop().unwrap_or(slots - 1))
            });
            match (heirs[limb.0 as usize], place) {
                (Some(heir), _) => places[heir.0 as usize] = Some(place),
                (None, Place::Slot(slot)) => released[lives[limb.0 as usize].last].push(slot),
                (None, _) => {}
            }
        }
        free.append(&mut released[wave]);
    }
    (lives, places, slots)
}

/// The operands that a task reads in step with its writes: each block reads just the words that it then writes.
fn in_step(work: &Work) -> Vec<Limb> {
    match work {
        Work::Rows(rows) => {
            let operands = rows.terms.iter().rev().flat_map(RowTerm::operands);
            operands.filter(|operand| operand.galois == Galois::IDENTITY).map(|operand| operand.limb).collect()
        }
        Work::Columns(columns) => vec![columns.input],
        Work::Convert(_) | Work::Matrix(_) => vec![],
    }
}

fn lives(waves: &[Vec<Task>], limbs: usize) -> Vec<Life> {
    let mut lives = vec![Life::default(); limbs];
    for (wave, tasks) in waves.iter().enumerate() {
        for task in tasks {
            for limb in task.work.reads() {
                let life = &mut lives[limb.0 as usize];
                life.last_reads = if life.last == wave { life.last_reads + 1 } else { 1 };
                life.last = wave;
            }
            for limb in task.work.writes() {
                lives[limb.0 as usize] = Life { written: Some(wave), last: wave, last_reads: 0 };
            }
        }
    }
    lives
}
