//! Orders tasks so that a limb is read while it is still in the cache.
//!
//! Builders go polynomial by polynomial. Two rules turn that into limb by limb, and neither raises the memory in use:
//! a task that frees no more than it makes waits for its only reader, and a task that frees at least as much as it
//! makes runs as soon as it can. All others keep the builder's order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::lower::{Task, Work};

/// Who needs whom.
pub(crate) struct Graph {
    /// For each limb, the task that writes it, unless it is an input.
    pub writer: Vec<Option<u32>>,
    /// For each task, those that read what it writes, each once and in order.
    pub successors: Vec<Vec<u32>>,
}

impl Graph {
    pub fn new(tasks: &[Task], limbs: usize) -> Self {
        let (mut writer, mut successors) = (vec![None; limbs], vec![Vec::new(); tasks.len()]);
        for (index, task) in (0..).zip(tasks) {
            for source in task.reads.iter().filter_map(|limb| writer[limb.0 as usize]) {
                let list: &mut Vec<u32> = &mut successors[source as usize];
                if list.last() != Some(&index) {
                    list.push(index);
                }
            }
            task.writes.iter().for_each(|limb| writer[limb.0 as usize] = Some(index));
        }
        Self { writer, successors }
    }
}

/// A task with those that wait for it.
#[derive(Clone, Default)]
struct Cluster {
    /// In order; the last is the one that does not wait.
    members: Vec<usize>,
    /// The limbs that it reads from other clusters, each once.
    reads: Vec<usize>,
    /// The clusters that read from it, once for each limb.
    readers: Vec<usize>,
}

/// For each task its cluster, which is empty if it belongs to another.
fn clusters(tasks: &[Task], limbs: usize) -> Vec<Cluster> {
    let Graph { writer, successors } = Graph::new(tasks, limbs);
    let sources = |task: usize| {
        tasks[task].reads.iter().filter_map(|limb| Some((limb.0 as usize, writer[limb.0 as usize]? as usize)))
    };
    let mut root: Vec<usize> = (0..tasks.len()).collect();
    for (index, task) in tasks.iter().enumerate().rev() {
        // A conversion's inputs do better beside their own sources than all together before it.
        if let [reader] = successors[index][..]
            && sources(index).count() <= task.writes.len()
            && ![task, &tasks[reader as usize]].iter().any(|task| matches!(task.work, Work::Convert { .. }))
        {
            root[index] = root[reader as usize];
        }
    }
    let (mut clusters, mut edges) = (vec![Cluster::default(); tasks.len()], Vec::new());
    for (index, &own) in root.iter().enumerate() {
        clusters[own].members.push(index);
        edges.extend(sources(index).map(|(limb, source)| (own, limb, root[source])).filter(|edge| edge.2 != own));
    }
    edges.sort_unstable();
    edges.dedup();
    for (own, limb, source) in edges {
        clusters[own].reads.push(limb);
        clusters[source].readers.push(own);
    }
    clusters
}

/// The same tasks, still each after those that it reads from.
pub(crate) fn for_the_cache(tasks: Vec<Task>, limbs: usize) -> Vec<Task> {
    let clusters = clusters(&tasks, limbs);
    let mut waiting: Vec<usize> = clusters.iter().map(|cluster| cluster.reads.len()).collect();
    let mut unread = vec![0; limbs];
    clusters.iter().flat_map(|cluster| &cluster.reads).for_each(|&limb| unread[limb] += 1);
    let mut ready: BinaryHeap<_> = (0..tasks.len()).filter(|&index| waiting[index] == 0).map(Reverse).collect();
    let made: Vec<usize> = tasks.iter().map(|task| task.writes.len()).collect();
    let mut tasks: Vec<_> = tasks.into_iter().map(Some).collect();
    let (mut urgent, mut order) = (Vec::new(), Vec::with_capacity(tasks.len()));
    while let Some(index) = urgent.pop().or_else(|| Some(ready.pop()?.0)) {
        let cluster = &clusters[index];
        order.extend(cluster.members.iter().filter_map(|&member| tasks[member].take()));
        cluster.reads.iter().for_each(|&limb| unread[limb] -= 1);
        for &reader in cluster.readers.iter().rev() {
            waiting[reader] -= 1;
            if waiting[reader] == 0 {
                let freed = clusters[reader].reads.iter().filter(|&&limb| unread[limb] == 1).count();
                if freed >= made[reader] { urgent.push(reader) } else { ready.push(Reverse(reader)) }
            }
        }
    }
    order
}
