//! The approximations of one function or comparison, from the cheapest up. Each is worked out when it is first asked for.

use super::rung::{Form, Rung};

/// The most levels that one of them may take.
pub(super) const DEEPEST: usize = 48;

/// What offers a ladder its rungs.
pub(super) trait Candidates: Send + Sync {
    /// The approximation with this index, unless there is none or it takes more than `depth` levels.
    fn candidate(&self, index: usize, depth: usize) -> Option<Rung>;

    /// The form of a rung that was offered without one.
    fn fitted(&self, degree: usize) -> Form {
        unreachable!("the rung of degree {degree} came with its form")
    }

    /// The error that even the lowest rung in use must meet.
    fn coarsest(&self) -> f64;

    /// The error below which nothing is gained.
    fn finest(&self) -> f64;
}

pub(super) struct Ladder<'a> {
    candidates: Box<dyn Candidates + 'a>,
    rungs: Vec<Rung>,
    tried: usize,
}

impl<'a> Ladder<'a> {
    pub fn new(candidates: impl Candidates + 'a) -> Self {
        Self { candidates: Box::new(candidates), rungs: Vec::new(), tried: 0 }
    }

    pub fn rung(&self, rung: usize) -> &Rung {
        &self.rungs[rung]
    }

    pub fn form(&self, rung: usize) -> Form {
        let Rung { form, degree, .. } = &self.rungs[rung];
        // Fitting runs on the thread pool, so it must not hold the lock.
        if form.get().is_none() {
            _ = form.set(self.candidates.fitted(*degree));
        }
        form.get().expect("it was just set").clone()
    }

    /// The next cheaper rung, if it is good enough to use.
    pub fn below(&self, rung: usize) -> Option<usize> {
        rung.checked_sub(1).filter(|&lower| self.rungs[lower].error <= self.candidates.coarsest())
    }

    /// The best rung within `depth` levels, or the first whose error is at most `enough`.
    pub fn climb(&mut self, depth: usize, enough: f64) -> usize {
        let enough = enough.min(self.candidates.coarsest()).max(self.candidates.finest());
        let mut rung = 0;
        while self.reach(rung, DEEPEST) && self.rungs[rung].error > enough {
            let depth = if self.rungs[rung].error > self.candidates.coarsest() { DEEPEST } else { depth };
            if !self.reach(rung + 1, depth) || self.rungs[rung + 1].depth > depth {
                break;
            }
            rung += 1;
        }
        rung
    }

    /// Tries candidates of up to `depth` levels until the ladder has this rung. Each rung improves on the one below.
    fn reach(&mut self, rung: usize, depth: usize) -> bool {
        while self.rungs.len() <= rung {
            let Some(candidate) = self.candidates.candidate(self.tried, depth) else { return false };
            self.tried += 1;
            if self.rungs.last().is_none_or(|last| candidate.error < last.error) {
                self.rungs.push(candidate);
            }
        }
        true
    }
}
