//! All the results that wait on one device, so that they can be started together, and cannot hoard memory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use super::ciphertext::Residues;
use super::deferred::{Deferred, compute};
use super::{Ciphertext, lock};
use crate::Result;

/// The most computed ciphertexts that may be alive only because results wait.
const MAX_ABANDONED: usize = 24;

/// The results that have been deferred on a device.
#[derive(Clone, Default)]
pub(crate) struct Backlog(Arc<Mutex<Waiting>>);

#[derive(Default)]
struct Waiting {
    /// Oldest first.
    results: Vec<Weak<Mutex<Residues>>>,
    /// How many there were after the last review.
    reviewed: usize,
}

impl Backlog {
    /// Adds a result, and starts all of them if they keep too many ciphertexts alive.
    pub(super) fn push(&self, result: &Ciphertext) -> Result<()> {
        let mut waiting = lock(&self.0);
        waiting.results.push(Arc::downgrade(&result.residues));
        // A review looks at every result, so it comes only when their number has doubled.
        let is_due = waiting.results.len() > 2 * waiting.reviewed.max(MAX_ABANDONED);
        let hoards = is_due && waiting.review() > MAX_ABANDONED;
        drop(waiting);
        if hoards { self.flush() } else { Ok(()) }
    }

    /// Starts all that are still alive. The newest go first, since they may take older ones in.
    pub fn flush(&self) -> Result<()> {
        let Waiting { results, .. } = std::mem::take(&mut *lock(&self.0));
        results.iter().rev().filter_map(Weak::upgrade).try_for_each(|result| compute(&result))
    }
}

impl Waiting {
    /// Forgets the results that no longer wait. Returns how many computed ciphertexts only the others keep alive.
    fn review(&mut self) -> usize {
        let mut other_holders = HashMap::new();
        self.results.retain(|result| {
            let Some(result) = result.upgrade() else { return false };
            let residues = lock(&result);
            let operands = residues.deferred.iter().flat_map(Deferred::arguments).map(|operand| &operand.residues);
            for operand in operands.filter(|operand| lock(operand).deferred.is_none()) {
                let holders = other_holders.entry(Arc::as_ptr(operand)).or_insert_with(|| Arc::strong_count(operand));
                *holders = holders.saturating_sub(1);
            }
            residues.deferred.is_some()
        });
        self.reviewed = self.results.len();
        other_holders.into_values().filter(|&holders| holders == 0).count()
    }
}
