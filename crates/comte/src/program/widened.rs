//! A program's plans for several inputs at once, which share launches and read each key and weight once.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, PoisonError};

use comte_ckks::circuit::PreparedCircuit;

use super::Program;
use crate::Result;

/// Keeps the plans for the last number of inputs that was asked for.
pub(super) struct Widened {
    program: Program,
    last: Mutex<Option<(NonZeroUsize, Arc<PreparedCircuit>)>>,
}

impl Widened {
    pub fn new(program: &Program) -> Arc<Self> {
        Arc::new(Self { program: program.clone(), last: Mutex::default() })
    }

    /// The circuit for `count` inputs. It shares the encoded weights of `single`, the one for one input.
    pub fn circuit(&self, single: &Arc<PreparedCircuit>, count: NonZeroUsize) -> Result<Arc<PreparedCircuit>> {
        if count.get() == 1 {
            return Ok(single.clone());
        }
        // Preparing uses the thread pool, whose threads may be callers too, so it must not hold the lock.
        let last = || self.last.lock().unwrap_or_else(PoisonError::into_inner);
        last().take_if(|last| last.0 != count);
        if let Some((_, circuit)) = last().clone().filter(|last| last.0 == count) {
            return Ok(circuit);
        }
        let Program { inner, spec, .. } = &self.program;
        let circuit = Arc::new(single.widened(&inner.circuit(&spec.parameters), &spec.inner.keys, count)?);
        *last() = Some((count, circuit.clone()));
        Ok(circuit)
    }
}
