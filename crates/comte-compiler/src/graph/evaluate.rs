//! Exact evaluation on plain numbers: the reference for calibration and for every measure of error.

use rayon::prelude::*;

use super::{Graph, Node, Op, Value};
use crate::array::Array;
use crate::batch::{Batch, LANES, Lanes, expiries, interleave, lanes, sample};
use crate::error::Result;
use crate::finish::Finish;
use crate::spec::{check_count, check_shape};

impl Graph {
    /// The exact results for one plain array for each input.
    pub fn evaluate(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        Ok(self.evaluate_many(&[inputs.to_vec()])?.swap_remove(0))
    }

    /// The same for each of many samples, in parallel.
    pub fn evaluate_many(&self, samples: &[Vec<Array>]) -> Result<Vec<Vec<Array>>> {
        for arrays in samples {
            check_count(self.inputs.iter().map(|input| &input.name), arrays)?;
            self.inputs
                .iter()
                .zip(arrays)
                .try_for_each(|(input, array)| check_shape(&input.name, self.shape(input.value), array))?;
        }
        let batch = |samples: &[Vec<Array>]| {
            let input =
                |input: usize| interleave(&samples.iter().map(|arrays| arrays[input].data()).collect::<Vec<_>>());
            let results = self.run(&(0..self.inputs.len()).map(input).collect::<Vec<_>>(), |_, _| ());
            let finish = |lane: usize, output: &super::Output, batch: &Batch| {
                Finish::apply_all(&output.finish, Array::new(self.shape(output.value), sample(batch, lane))?)
            };
            let outputs =
                |lane| self.outputs.iter().zip(&results).map(|(output, batch)| finish(lane, output, batch)).collect();
            (0..samples.len()).map(outputs).collect::<Vec<_>>()
        };
        samples.par_chunks(LANES).flat_map_iter(batch).collect()
    }

    /// Whether each node contributes to a result.
    pub(crate) fn live(&self) -> Vec<bool> {
        let mut live = vec![false; self.nodes.len()];
        self.outputs.iter().for_each(|output| live[output.value.0] = true);
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if live[index] {
                node.operands().into_iter().for_each(|operand| live[operand] = true);
            }
        }
        live
    }

    /// The operands of each live node, and none for the others.
    pub(crate) fn live_operands(&self) -> Vec<Vec<usize>> {
        let operands = |(node, live): (&Node, bool)| if live { node.operands() } else { Vec::new() };
        self.nodes.iter().zip(self.live()).map(operands).collect()
    }

    /// The unfinished results for a batch. `observe` sees each live node's index and value.
    pub(crate) fn run(&self, inputs: &[Batch], mut observe: impl FnMut(usize, &[Lanes])) -> Vec<Batch> {
        let (live, operands) = (self.live(), self.live_operands());
        let expiries = expiries(&operands, self.outputs.iter().map(|output| output.value.0));
        let mut values: Vec<Batch> = vec![Vec::new(); self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate().filter(|(index, _)| live[*index]) {
            values[index] = node.evaluate(inputs, |operand| &values[operand.0]);
            observe(index, &values[index]);
            expiries[index].iter().for_each(|&expired| values[expired] = Vec::new());
        }
        self.outputs.iter().map(|output| values[output.value.0].clone()).collect()
    }

    /// The value of a node whose operands are constants.
    pub(super) fn fold(&self, node: &Node) -> Result<Array> {
        let operands: Vec<_> = node.operands().into_iter().map(|operand| self.values(Value(operand))).collect();
        let element = |e: usize| match &node.op {
            Op::Affine { offset, .. } => offset.at(e),
            Op::Apply { function, .. } => function.at(operands[0].at(e)),
            _ => operands.iter().map(|operand| operand.at(e)).product(),
        };
        Array::new(&node.shape, (0..node.size()).map(element).collect::<Vec<_>>())
    }
}

impl Node {
    fn evaluate<'a>(&self, inputs: &[Batch], value: impl Fn(Value) -> &'a Batch) -> Batch {
        match &self.op {
            Op::Input(index) => inputs[*index].clone(),
            Op::Constant(array) => interleave(&[array.data()]),
            Op::Affine { terms, offset } => {
                let mut sum: Batch = (0..self.size()).map(|e| [offset.at(e); LANES]).collect();
                terms.iter().for_each(|(operand, map)| map.accumulate(value(*operand), &mut sum));
                sum
            }
            Op::Product(a, b) => value(*a).iter().zip(value(*b)).map(|(a, b)| lanes(|l| a[l] * b[l])).collect(),
            Op::Apply { function, input, .. } => value(*input).iter().map(|x| lanes(|l| function.at(x[l]))).collect(),
            Op::Known(input, _) => value(*input).clone(),
        }
    }
}
