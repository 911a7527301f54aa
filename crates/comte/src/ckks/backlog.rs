//! All the results that wait on one device, so that they can be started together, and cannot hoard memory.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, Weak};

use super::ciphertext::Residues;
use super::deferred::{Deferred, MAX_OPERANDS, compute};
use super::{Ciphertext, lock};
use crate::Result;

/// The most results that a count looks at for each new operand. Looking at so many takes less time than making one.
const RESULTS_PER_OPERAND: usize = 1000;

/// The results that have been deferred on a device.
#[derive(Clone, Default)]
pub(crate) struct Backlog(Arc<Mutex<Waiting>>);

#[derive(Default)]
struct Waiting {
    /// Oldest first.
    results: Vec<Weak<Mutex<Residues>>>,
    /// The address of each computed ciphertext that one of them was given since the last count.
    new_operands: BTreeSet<usize>,
}

impl Backlog {
    /// Adds a result, and starts all of them if they keep too many ciphertexts alive.
    pub(super) fn push(&self, result: &Ciphertext) -> Result<()> {
        let mut waiting = lock(&self.0);
        waiting.push(&result.residues);
        // A count looks at every result, so it waits until its answer may have changed by much.
        if waiting.new_operands.len() <= MAX_OPERANDS.max(waiting.results.len() / RESULTS_PER_OPERAND) {
            return Ok(());
        }
        waiting.new_operands.clear();
        let abandoned = waiting.abandoned_operands();
        drop(waiting);
        if abandoned > MAX_OPERANDS { self.flush() } else { Ok(()) }
    }

    /// Starts all that are still alive. The newest go first, since they may take older ones in.
    pub fn flush(&self) -> Result<()> {
        let Waiting { results, .. } = std::mem::take(&mut *lock(&self.0));
        results.iter().rev().filter_map(Weak::upgrade).try_for_each(|result| compute(&result))
    }
}

impl Waiting {
    fn push(&mut self, result: &Arc<Mutex<Residues>>) {
        if self.results.len() == self.results.capacity() {
            self.results.retain(|result| result.strong_count() > 0);
            self.results.reserve(self.results.len());
        }
        self.results.push(Arc::downgrade(result));
        self.new_operands.extend(computed_operands(&lock(result)).map(|operand| Arc::as_ptr(operand).addr()));
    }

    /// How many computed ciphertexts are alive only because these results wait.
    fn abandoned_operands(&self) -> usize {
        let mut other_holders = HashMap::new();
        for result in self.results.iter().filter_map(Weak::upgrade) {
            for operand in computed_operands(&lock(&result)) {
                let holders = other_holders.entry(Arc::as_ptr(operand)).or_insert_with(|| Arc::strong_count(operand));
                *holders = holders.saturating_sub(1);
            }
        }
        other_holders.into_values().filter(|&holders| holders == 0).count()
    }
}

fn computed_operands(result: &Residues) -> impl Iterator<Item = &Arc<Mutex<Residues>>> {
    let operands = result.deferred.iter().flat_map(Deferred::arguments).map(|operand| &operand.residues);
    operands.filter(|operand| lock(operand).deferred.is_none())
}
