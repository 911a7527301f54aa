//! The passes from a plan to a [`Schedule`](crate::Schedule). Each takes time in proportion to the plan's size, and
//! none changes a residue.

pub(crate) mod batching;
pub(crate) mod buffers;
mod matrix;
mod parallel_fusion;
mod sequential_fusion;
mod split;

use std::sync::Arc;

use comte_math::{PrimeIndex, Ring};

use crate::task::{RowResult, RowTerm, Rows, Task, Work};
use crate::{Home, Limb, LimbInfo, Limits, Plan};

/// Which passes run. By default, all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Passes {
    /// Merges producers with their consumers: transforms with the sums and conversions on either side.
    pub sequential_fusion: bool,
    /// Merges sums that share operands: both halves of a key product, and all the steps of a linear transform.
    pub parallel_fusion: bool,
    /// Launches independent work together. Without it, a launch covers one polynomial.
    pub batching: bool,
}

impl Default for Passes {
    fn default() -> Self {
        Self { sequential_fusion: true, parallel_fusion: true, batching: true }
    }
}

/// Tasks in the order of the plan's steps, with gaps where some were merged into others.
pub(crate) struct Graph {
    ring: Arc<Ring>,
    pub limbs: Vec<LimbInfo>,
    tasks: Vec<Option<Task>>,
}

/// Who writes each limb, and how often it is read. Being an output of the plan counts as a read.
struct Uses {
    writers: Vec<Option<usize>>,
    reads: Vec<u32>,
}

impl Uses {
    fn writer(&self, limb: Limb) -> Option<usize> {
        self.writers[limb.0 as usize]
    }

    fn reads(&self, limb: Limb) -> u32 {
        self.reads[limb.0 as usize]
    }

    /// The writer of a limb that is read just once.
    fn private_writer(&self, limb: Limb) -> Option<usize> {
        self.writer(limb).filter(|_| self.reads(limb) == 1)
    }
}

impl Graph {
    /// Splits a plan into tasks and fuses them.
    pub fn new(plan: &Plan, passes: Passes, limits: &Limits) -> Self {
        let (mut graph, groups) = split::run(plan);
        if passes.parallel_fusion {
            parallel_fusion::run(&mut graph, &groups);
            matrix::run(&mut graph, &groups);
        }
        if passes.sequential_fusion {
            sequential_fusion::run(&mut graph, limits);
        }
        graph
    }

    /// Takes the tasks, cutting long sums into parts.
    pub fn finish(&mut self) -> Vec<Task> {
        let mut tasks = Vec::new();
        for mut task in std::mem::take(&mut self.tasks).into_iter().flatten() {
            while let Work::Rows(rows) = &mut task.work
                && rows.terms.len() > Rows::MAX_TERMS
            {
                let terms = rows.terms.drain(..Rows::MAX_TERMS).collect();
                let parts: Vec<Limb> = rows.results.iter().map(|_| self.temporary(rows.prime)).collect();
                rows.terms.extend(parts.iter().enumerate().map(|(sum, &part)| RowTerm::plain(part, sum)));
                let results = parts.into_iter().map(RowResult::stored).collect();
                tasks.push(Task { phase: task.phase, work: Work::Rows(Rows { prime: rows.prime, terms, results }) });
            }
            tasks.push(task);
        }
        tasks
    }

    fn temporary(&mut self, prime: PrimeIndex) -> Limb {
        self.limbs.push(LimbInfo { prime, shift: 0, home: Home::Temporary });
        Limb(self.limbs.len() as u32 - 1)
    }

    fn is_periodic(&self, limb: Limb) -> bool {
        self.limbs[limb.0 as usize].shift > 0
    }

    fn work(&self, index: usize) -> Option<&Work> {
        self.tasks[index].as_ref().map(|task| &task.work)
    }

    fn work_mut(&mut self, index: usize) -> Option<&mut Work> {
        self.tasks[index].as_mut().map(|task| &mut task.work)
    }

    fn rows(&self, index: usize) -> Option<&Rows> {
        if let Some(Work::Rows(rows)) = self.work(index) { Some(rows) } else { None }
    }

    fn rows_mut(&mut self, index: usize) -> Option<&mut Rows> {
        if let Some(Work::Rows(rows)) = self.work_mut(index) { Some(rows) } else { None }
    }

    fn uses(&self) -> Uses {
        let reads = self.limbs.iter().map(|info| matches!(info.home, Home::Output { .. }).into()).collect();
        let mut uses = Uses { writers: vec![None; self.limbs.len()], reads };
        for (index, work) in (0..self.tasks.len()).filter_map(|index| Some((index, self.work(index)?))) {
            work.reads().iter().for_each(|limb| uses.reads[limb.0 as usize] += 1);
            work.writes().iter().for_each(|limb| uses.writers[limb.0 as usize] = Some(index));
        }
        uses
    }
}
