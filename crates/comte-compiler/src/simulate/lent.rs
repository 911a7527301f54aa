//! An input that only multiplies a vector is simulated where it lies. A copy of a database for each trial would take most of
//! the compiler's time.

use crate::batch::Batch;
use crate::lower::Lowering;
use crate::matrix_vector;
use crate::stage::Kind;
use crate::striped::Striped;

pub(crate) struct Lent<'a> {
    pub(super) input: usize,
    values: &'a [f64],
    /// What 1 in a slot stands for in each column.
    scale: &'a Striped<f64>,
}

impl<'a> Lent<'a> {
    /// Those among a batch of inputs. The noise model of their products includes their own.
    pub fn all(lowering: &'a Lowering, inputs: &'a [Batch]) -> Vec<Self> {
        let lent = lowering.lowered.steps.iter().filter_map(|step| {
            let Kind::MatrixVector([matrix, _]) = step.kind else { return None };
            Some(Self { input: matrix.0, values: inputs.get(matrix.0)?, scale: &lowering.inputs[matrix.0].scale })
        });
        lent.collect()
    }

    pub(super) fn times(&self, vector: &[f64], lanes: usize) -> Batch {
        let mut vector = vector.to_vec();
        self.scale.map(f64::recip).multiply(&mut vector, lanes);
        matrix_vector::product(self.values, &vector, lanes)
    }
}
