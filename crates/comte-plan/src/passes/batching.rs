//! Batching: tasks whose inputs are ready form a wave, and those of one kind in a wave share a launch.
//!
//! A wave takes ready tasks in the plan's order until it has written its share of limbs. Small operations then run
//! side by side and fill the card, while large ones go one after another and find their operands in the L2 cache.
//! Matrix products wait until nothing else is ready, which gathers all of a linear transform's in one launch.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use crate::LimbInfo;
use crate::task::{Task, Work};

/// `share` is the number of limbs that a wave should write; without one, it covers a single polynomial.
pub(crate) fn run(tasks: Vec<Task>, limbs: &[LimbInfo], share: Option<usize>) -> Vec<Vec<Task>> {
    let writes: Vec<_> = tasks.iter().map(|task| task.work.writes()).collect();
    let mut writers = vec![None; limbs.len()];
    for (index, written) in writes.iter().enumerate() {
        written.iter().for_each(|limb| writers[limb.0 as usize] = Some(index));
    }
    let mut readers = vec![Vec::new(); tasks.len()];
    let mut missing = vec![0; tasks.len()];
    for (index, task) in tasks.iter().enumerate() {
        for writer in task.work.reads().iter().filter_map(|limb| writers[limb.0 as usize]) {
            readers[writer].push(index);
            missing[index] += 1;
        }
    }
    let patient: Vec<bool> = tasks.iter().map(|task| matches!(task.work, Work::Matrix(_))).collect();
    let rank = |index: usize| Reverse((patient[index], index));
    let mut ready: BinaryHeap<_> = (0..tasks.len()).filter(|&index| missing[index] == 0).map(rank).collect();
    let mut ready_limbs: usize = ready.iter().map(|&Reverse((_, index))| writes[index].len()).sum();
    let mut tasks: Vec<Option<Task>> = tasks.into_iter().map(Some).collect();
    let mut waves = Vec::new();
    while let Some(&Reverse((matrices, _))) = ready.peek() {
        // A small remainder would make a poor launch of its own.
        let room = share.map(|share| if 2 * ready_limbs <= 3 * share { usize::MAX } else { share });
        let (mut wave, mut written, mut primes) = (Vec::new(), 0, HashSet::new());
        while let Some(&Reverse((_, index))) = ready.peek()
            && patient[index] == matrices
        {
            let converts = matches!(tasks[index], Some(Task { work: Work::Convert(_), .. }));
            let prime = writes[index].first().filter(|_| !converts).map(|limb| limbs[limb.0 as usize].prime);
            if !room.map_or_else(|| primes.insert(prime), |room| written < room.max(1)) {
                break;
            }
            ready.pop();
            wave.push(index);
            written += writes[index].len();
        }
        ready_limbs -= written;
        for &reader in wave.iter().flat_map(|&index| &readers[index]) {
            missing[reader] -= 1;
            if missing[reader] == 0 {
                ready.push(rank(reader));
                ready_limbs += writes[reader].len();
            }
        }
        waves.push(wave.into_iter().filter_map(|index| tasks[index].take()).collect());
    }
    waves
}
