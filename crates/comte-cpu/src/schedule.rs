//! Hands out tasks as their inputs become ready, earliest first, and lends each temporary limb a slot while it lives.
//!
//! One thread therefore follows the order of the list. More threads run ahead of the oldest unfinished task, but only
//! by so many limbs, which bounds the slots that a run can need before it starts.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use comte_plan::{Home, Limb, Plan};

use crate::kernels::convert;
use crate::lower::{Task, Work};
use crate::order::Graph;

/// The limbs that each further thread may write ahead of the oldest unfinished task.
const LEAD: usize = 48;

/// The cost times positions that is worth a thread's attention: some tens of microseconds.
const GRAIN: usize = 1 << 22;

/// What never changes between runs.
pub(crate) struct Schedule {
    pub tasks: Vec<Task>,
    /// The slots that a run may need.
    pub slots: usize,
    /// Whether there is enough work to share.
    pub parallel: bool,
    nodes: Vec<Node>,
    /// For each limb, the tasks that read it.
    readers: Vec<u32>,
    degree: usize,
    lead: usize,
}

struct Node {
    successors: Vec<u32>,
    predecessors: u32,
    /// The equal ranges of positions that threads take.
    parts: u32,
    /// The temporaries that it reads, and those that it writes.
    borrowed: Vec<Limb>,
    made: Vec<Limb>,
    /// The temporaries that it and all earlier tasks write.
    made_so_far: usize,
}

impl Schedule {
    pub fn new(plan: &Plan, tasks: Vec<Task>, threads: usize) -> Self {
        let (degree, lead) = (plan.ring.degree(), LEAD * (threads - 1));
        let parallel = threads > 1 && tasks.iter().map(|task| task.cost).sum::<usize>() >= 2 * GRAIN / degree;
        let is_temporary = |limb: &&Limb| plan.info(**limb).home == Home::Temporary;
        let temporaries = |limbs: &[Limb]| -> Vec<Limb> { limbs.iter().filter(is_temporary).copied().collect() };
        let (mut nodes, mut readers, mut made_so_far) = (Vec::new(), vec![0; plan.limbs.len()], 0);
        let Graph { successors, .. } = Graph::new(&tasks, plan.limbs.len());
        let mut predecessors = vec![0; tasks.len()];
        successors.iter().flatten().for_each(|&task| predecessors[task as usize] += 1);
        for ((task, successors), predecessors) in tasks.iter().zip(successors).zip(predecessors) {
            let tiles = match &task.work {
                Work::Sums(program) if parallel => degree / program.tile,
                Work::Convert { .. } if parallel => degree.div_ceil(convert::TILE),
                _ => 1,
            };
            let parts = 1 << (task.cost.saturating_mul(degree) / GRAIN).clamp(1, tiles.min(4 * threads)).ilog2();
            let (borrowed, made) = (temporaries(&task.reads), temporaries(&task.writes));
            borrowed.iter().for_each(|limb| readers[limb.0 as usize] += 1);
            made_so_far += made.len();
            nodes.push(Node { successors, predecessors, parts, borrowed, made, made_so_far });
        }
        let slots = (peak(&nodes, readers.clone()) + lead).min(made_so_far);
        Self { tasks, slots, parallel, nodes, readers, degree, lead }
    }
}

/// The most temporaries alive at once when tasks run one by one.
fn peak(nodes: &[Node], mut unread: Vec<u32>) -> usize {
    let (mut alive, mut peak) = (0, 0);
    for node in nodes {
        alive += node.made.len();
        peak = peak.max(alive);
        node.borrowed.iter().for_each(|limb| unread[limb.0 as usize] -= 1);
        alive -= node.borrowed.iter().chain(&node.made).filter(|limb| unread[limb.0 as usize] == 0).count();
    }
    peak
}

/// Part of a task.
pub(crate) struct Job {
    pub task: usize,
    pub positions: Range<usize>,
}

/// Where one run stands. Its storage is reused by the next.
#[derive(Default)]
pub(crate) struct Progress {
    /// For each task, its unfinished predecessors, and the parts that are not yet started or not yet finished.
    waiting: Vec<u32>,
    unstarted: Vec<u32>,
    unfinished: Vec<u32>,
    /// For each limb, its unfinished readers, and its slot.
    unread: Vec<u32>,
    slot: Vec<Option<u32>>,
    /// The most recently used last, since that may still be in the cache.
    free: Vec<u32>,
    ready: BinaryHeap<Reverse<u32>>,
    oldest: usize,
}

impl Progress {
    pub fn restart(&mut self, schedule: &Schedule) {
        fn refill<T>(list: &mut Vec<T>, items: impl Iterator<Item = T>) {
            list.clear();
            list.extend(items);
        }
        refill(&mut self.waiting, schedule.nodes.iter().map(|node| node.predecessors));
        refill(&mut self.unstarted, schedule.nodes.iter().map(|node| node.parts));
        refill(&mut self.free, (0..schedule.slots as u32).rev());
        self.unfinished.clone_from(&self.unstarted);
        self.unread.clone_from(&schedule.readers);
        self.slot.resize(schedule.readers.len(), None);
        self.ready.extend((0..).zip(&self.waiting).filter(|(_, count)| **count == 0).map(|(task, _)| Reverse(task)));
        self.oldest = 0;
    }

    /// The task that [`Self::start`] would take part of.
    pub fn next(&self, schedule: &Schedule) -> Option<usize> {
        let task = self.ready.peek()?.0 as usize;
        (schedule.nodes[task].made_so_far - schedule.nodes[self.oldest].made_so_far <= schedule.lead).then_some(task)
    }

    /// Takes a job, if any may start, and reports the slot of each limb that it is the first to write.
    pub fn start(&mut self, schedule: &Schedule, mut assign: impl FnMut(Limb, usize)) -> Option<Job> {
        let task = self.next(schedule)?;
        let node = &schedule.nodes[task];
        let part = (node.parts - self.unstarted[task]) as usize;
        for &limb in if part == 0 { &node.made[..] } else { &[] } {
            let slot = self.slot_to_overwrite(&schedule.tasks[task].work, node).or_else(|| self.free.pop());
            self.slot[limb.0 as usize] = slot;
            assign(limb, slot.expect("the schedule bounds the slots in use") as usize);
        }
        self.unstarted[task] -= 1;
        if self.unstarted[task] == 0 {
            self.ready.pop();
        }
        let length = schedule.degree / node.parts as usize;
        Some(Job { task, positions: part * length..(part + 1) * length })
    }

    /// A transform that is its input's last reader works in place.
    fn slot_to_overwrite(&mut self, work: &Work, node: &Node) -> Option<u32> {
        let (Work::Transform { .. }, &[Limb(input)]) = (work, &node.borrowed[..]) else { return None };
        self.slot[input as usize].take_if(|_| self.unread[input as usize] == 1)
    }

    pub fn finish(&mut self, schedule: &Schedule, job: &Job) {
        self.unfinished[job.task] -= 1;
        if self.unfinished[job.task] > 0 {
            return;
        }
        let node = &schedule.nodes[job.task];
        node.borrowed.iter().for_each(|limb| self.unread[limb.0 as usize] -= 1);
        for &Limb(limb) in node.borrowed.iter().chain(&node.made) {
            self.free.extend(self.slot[limb as usize].take_if(|_| self.unread[limb as usize] == 0));
        }
        for &successor in &node.successors {
            self.waiting[successor as usize] -= 1;
            if self.waiting[successor as usize] == 0 {
                self.ready.push(Reverse(successor));
            }
        }
        while self.unfinished.get(self.oldest) == Some(&0) {
            self.oldest += 1;
        }
    }
}
