//! Batching: tasks whose inputs are ready form a wave, and those of one kind in a wave share a launch.
//!
//! A wave takes ready tasks in the plan's order until it has written its share of limbs. Small operations then run
//! side by side and fill the card, while large ones go one after another and find their operands in the L2 cache.
//! Matrix products wait until nothing else is ready, which gathers all of a linear transform's in one launch.
//!
//! Two rules bound the work space. A matrix product whose baby steps are stored, all or many of them, does not wait,
//! so that they are freed soon. And conversions of the plan's own inputs, which are ready from the start, are held back
//! until the plan has nearly reached them.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet, VecDeque};

use crate::LimbInfo;
use crate::task::{Task, Work};

/// The stored baby steps from which a matrix product does not wait.
const MANY_STORED_BABIES: usize = 8;

/// How many conversions of inputs may run ahead of the oldest unfinished task.
const CONVERSION_LEAD: usize = 512;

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
    let may_wait: Vec<bool> = tasks.iter().map(|task| waits(&task.work)).collect();
    let rank = |index: usize| Reverse((may_wait[index], index));
    let (held, ready): (VecDeque<usize>, VecDeque<usize>) = (0..tasks.len())
        .filter(|&index| missing[index] == 0)
        .partition(|&index| matches!(tasks[index].work, Work::Convert(_)));
    let mut held = HeldBack { tasks: held, ahead: VecDeque::new(), oldest: 0 };
    let mut ready: BinaryHeap<_> = ready.into_iter().map(rank).collect();
    let mut ready_limbs: usize = ready.iter().map(|&Reverse((_, index))| writes[index].len()).sum();
    let mut tasks: Vec<Option<Task>> = tasks.into_iter().map(Some).collect();
    let mut waves = Vec::new();
    loop {
        while let Some(index) = held.release(&tasks, ready.is_empty()) {
            ready.push(rank(index));
            ready_limbs += writes[index].len();
        }
        let Some(&Reverse((matrices, _))) = ready.peek() else { return waves };
        // A small remainder would make a poor launch of its own.
        let room = share.map(|share| if 2 * ready_limbs <= 3 * share { usize::MAX } else { share });
        let (mut wave, mut written, mut primes) = (Vec::new(), 0, HashSet::new());
        while let Some(&Reverse((_, index))) = ready.peek()
            && may_wait[index] == matrices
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
}

/// Whether a task waits until nothing else is ready.
fn waits(work: &Work) -> bool {
    let Work::Matrix(matrix) = work else { return false };
    let stored = matrix.babies.iter().filter(|baby| baby.products.is_empty()).count();
    stored < MANY_STORED_BABIES.min(matrix.babies.len())
}

/// The conversions of a plan's inputs, in order.
struct HeldBack {
    tasks: VecDeque<usize>,
    /// Those that have been released and come after the oldest task.
    ahead: VecDeque<usize>,
    /// The first task that is in no wave yet.
    oldest: usize,
}

impl HeldBack {
    /// The next one, if the plan has come near it or is `idle`. `unfinished` has the tasks that are in no wave yet.
    fn release(&mut self, unfinished: &[Option<Task>], idle: bool) -> Option<usize> {
        self.oldest += unfinished[self.oldest..].iter().take_while(|task| task.is_none()).count();
        self.ahead.drain(..self.ahead.partition_point(|&index| index < self.oldest));
        if self.ahead.len() >= CONVERSION_LEAD && !idle {
            return None;
        }
        self.tasks.pop_front().inspect(|&index| self.ahead.push_back(index))
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;
    use crate::{Limits, Passes, Schedule};

    #[test]
    fn the_work_space_does_not_grow_with_the_diagonals_that_are_expanded() {
        let wave_bytes = 512 * 4 * 16;
        for giants in [64, 256] {
            let plan = Case::expanded_diagonals(4, 32, giants, 0).plan;
            let slots = Schedule::with_waves(&plan, Passes::default(), Limits::H100, wave_bytes).slots;
            assert!(slots <= 1536, "{slots} limbs for {giants} giant steps");
        }
    }
}
