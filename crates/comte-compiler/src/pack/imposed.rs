//! The layouts that are not packing's to choose.

use crate::layout::{Diagonals, Layout};
use crate::stage::{Kind, Lowered};

/// For the first step of each class, its layout if it has no choice: that of an input from another program, or one that a
/// matrix times a vector needs. Lowering has given each such operand a class of its own.
pub(super) fn imposed_layouts(lowered: &Lowered, classes: &[usize], slots: usize) -> Vec<Option<Layout>> {
    let mut layouts = vec![None; lowered.steps.len()];
    for given in &lowered.links.given {
        layouts[classes[given.input]] = Some(given.layout.clone());
    }
    for (index, step) in lowered.steps.iter().enumerate() {
        if let Kind::MatrixVector([matrix, vector]) = step.kind {
            let diagonals = Diagonals { rows: step.tensor.size(), columns: lowered.steps[vector.0].tensor.size() };
            for (step, layout) in [matrix.0, vector.0, index].into_iter().zip(diagonals.layouts(slots)) {
                layouts[classes[step]] = Some(layout);
            }
        }
    }
    layouts
}
