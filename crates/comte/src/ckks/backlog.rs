//! All the results that wait on one device, so that they can be started together, and cannot hoard memory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use super::ciphertext::Residues;
use super::deferred::{MAX_OPERANDS, compute};
use super::{Ciphertext, lock};
use crate::Result;

type Results = Vec<Weak<Mutex<Residues>>>;

/// The results that have been deferred on a device, oldest first.
#[derive(Clone, Default)]
pub(crate) struct Backlog(Arc<Mutex<Results>>);

impl Backlog {
    /// Adds a result. Whenever the list has doubled, it is pruned, and all are started if they keep too much alive.
    pub(super) fn push(&self, result: &Ciphertext) -> Result<()> {
        let mut results = lock(&self.0);
        let is_full = results.len() == results.capacity();
        if is_full {
            results.retain(|result| result.upgrade().is_some_and(|result| lock(&result).deferred.is_some()));
            let waiting = results.len();
            results.shrink_to(2 * waiting);
            results.reserve(waiting);
        }
        results.push(Arc::downgrade(&result.residues));
        let hoards = is_full && abandoned_operands(&results) > MAX_OPERANDS;
        drop(results);
        if hoards { self.flush() } else { Ok(()) }
    }

    /// Starts all that are still alive. The newest go first, since they may take older ones in.
    pub fn flush(&self) -> Result<()> {
        let results = std::mem::take(&mut *lock(&self.0));
        results.iter().rev().filter_map(Weak::upgrade).try_for_each(|result| compute(&result))
    }
}

/// How many computed ciphertexts are alive only because these results wait.
fn abandoned_operands(results: &Results) -> usize {
    let mut other_holders = HashMap::new();
    for result in results.iter().filter_map(Weak::upgrade) {
        let residues = lock(&result);
        let operands = residues.deferred.iter().flat_map(|deferred| deferred.arguments());
        for operand in operands.map(|operand| &operand.residues).filter(|operand| lock(operand).deferred.is_none()) {
            let holders = other_holders.entry(Arc::as_ptr(operand)).or_insert_with(|| Arc::strong_count(operand));
            *holders = holders.saturating_sub(1);
        }
    }
    other_holders.into_values().filter(|&holders| holders == 0).count()
}
