//! The keys that a circuit needs.

use std::collections::{BTreeSet, HashSet};

use comte_math::{Galois, Level, Slots};

use super::{Circuit, Matrix, Node, Op};
use crate::keys::{KeyKind, KeySpec, selection};
use crate::{Parameters, Result, bootstrap};

/// What a circuit switches with, and at which levels. A matrix or a shape of bootstrap is looked at once.
struct Uses<'a> {
    parameters: &'a Parameters,
    keys: BTreeSet<(KeyKind, Level)>,
    /// Rotations by their steps, which are far cheaper to collect than their automorphisms.
    rotations: HashSet<(i64, Level)>,
    matrices: HashSet<(*const Matrix, Level)>,
    /// The slots of each bootstrap, and whether it is real.
    bootstraps: HashSet<(Slots, bool)>,
}

impl Circuit {
    /// Exactly the keys that it needs.
    pub fn keys(&self, parameters: &Parameters) -> Result<Vec<KeySpec>> {
        self.validate(parameters)?;
        let mut uses = Uses {
            parameters,
            keys: BTreeSet::new(),
            rotations: HashSet::new(),
            matrices: HashSet::new(),
            bootstraps: HashSet::new(),
        };
        for step in self.nodes.chunk_by(|a, b| a.step == b.step) {
            step.iter().for_each(|node| uses.add(node, step.len()));
        }
        selection::with_sharing(parameters, &uses.finish(), self.key_sharing)
    }
}

impl Uses<'_> {
    fn add(&mut self, node: &Node, step_size: usize) {
        let level = node.level;
        let conjugation = KeyKind::of(Galois::conjugation(self.parameters.log_degree()));
        match &node.op {
            // A power needs no key beyond those of its polynomial.
            Op::Input | Op::Add { .. } | Op::TimesI { .. } | Op::Power { .. } => {}
            Op::Rotate { steps, .. } => self.rotations.extend(steps.iter().map(|&steps| (steps, level))),
            Op::Conjugate { .. } => _ = self.keys.insert((conjugation, level)),
            Op::Multiply { products, .. } if products.is_empty() => {}
            Op::Polynomial { coefficients, .. } if coefficients.len() <= 2 => {}
            Op::Multiply { .. } | Op::Polynomial { .. } => {
                self.keys.extend((0..node.op.depth()).map(|below| (KeyKind::Relinearization, level - below)));
            }
            Op::Linear { .. } | Op::LinearSum(_) => {
                for (_, matrix) in node.op.matrix_terms() {
                    if self.matrices.insert((matrix, level)) {
                        let steps = matrix.key_steps(self.parameters.slots().count());
                        self.rotations.extend(steps.map(|steps| (steps, level)));
                    }
                }
            }
            Op::Bootstrap { slots, real, .. } => _ = self.bootstraps.insert((*slots, *real)),
            Op::Refresh { slots, .. } => {
                self.bootstraps.insert((*slots, true));
                if step_size.min(bootstrap::real_inputs(self.parameters, *slots)) > 1 {
                    self.keys.insert((conjugation, level));
                }
            }
        }
    }

    fn finish(mut self) -> BTreeSet<(KeyKind, Level)> {
        for (steps, level) in self.rotations {
            let galois = Galois::rotation(steps, self.parameters.log_degree());
            if galois != Galois::IDENTITY {
                self.keys.insert((KeyKind::of(galois), level));
            }
        }
        if let Some(recipe) = self.parameters.recipe() {
            for (slots, real) in self.bootstraps {
                self.keys.extend(recipe.key_uses(self.parameters, slots, real));
            }
        }
        self.keys
    }
}
