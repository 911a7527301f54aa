//! Exact evaluation on plain numbers, which defines what each operation means.

use rayon::prelude::*;

use crate::convolution::{matrix, matrix_mut, multiply};
use crate::shape::{around, map_rows};
use crate::{Array, Finish, Graph, Op, Reduction, Result, Sliding, Value, View, invalid};

impl Graph {
    /// The exact results for one plain array for each input. Only tensors that are still needed are kept.
    pub fn evaluate(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        self.observe(inputs, |_, _| ())
    }

    /// The same, showing `see` each live tensor on the way.
    pub fn observe(&self, inputs: &[Array], mut see: impl FnMut(Value, &Array)) -> Result<Vec<Array>> {
        check_count(self.inputs().iter().map(|input| &input.name), inputs)?;
        for (input, array) in self.inputs().iter().zip(inputs) {
            check_shape(&input.name, self.shape(input.value), array)?;
        }
        let liveness = self.liveness();
        let released = Array::scalar(0.0);
        let mut values = vec![released.clone(); self.nodes().len()];
        for index in liveness.needed() {
            let node = &self.nodes()[index];
            let operands: Vec<&Array> = match node.op {
                Op::Input(input) => vec![&inputs[input]],
                _ => node.op.operands().into_iter().map(|operand| &values[operand.0]).collect(),
            };
            values[index] = node.op.evaluate(&operands, &node.shape)?;
            see(Value(index), &values[index]);
            liveness.expiring(index).iter().for_each(|&expired| values[expired] = released.clone());
        }
        self.outputs().iter().map(|output| Finish::apply_all(&output.finish, values[output.value.0].clone())).collect()
    }

    /// The same for each of many samples, in parallel.
    pub fn evaluate_many(&self, samples: &[Vec<Array>]) -> Result<Vec<Vec<Array>>> {
        let results: Vec<_> = samples.par_iter().map(|inputs| self.evaluate(inputs)).collect();
        results.into_iter().collect()
    }
}

impl Op {
    /// The result, of `shape`, for the values of [`Self::operands`]. An input takes its own value as its operand.
    pub(crate) fn evaluate(&self, operands: &[&Array], shape: &[usize]) -> Result<Array> {
        let full = |operand: usize| operands[operand].broadcast_to(shape);
        let pairs = |f: &dyn Fn(f64, f64) -> f64| full(0).iter().zip(&*full(1)).map(|(&a, &b)| f(a, b)).collect();
        let data: Vec<f64> = match self {
            Self::Constant(array) => return Ok(array.clone()),
            Self::Input(_) | Self::Assume { .. } => return operands[0].reshape(shape),
            Self::View { view, .. } if view.is_identity() => return operands[0].reshape(shape),
            Self::View { view, .. } => view.gather(operands[0].data(), 1),
            Self::Concatenate { axis, .. } => concatenate(operands, around(shape, *axis)?.0),
            Self::Combine(terms) => {
                let mut sum = vec![0.0; shape.iter().product()];
                for (operand, &(factor, _)) in terms.iter().enumerate().filter(|(_, term)| term.0 != 0.0) {
                    sum.iter_mut().zip(&*full(operand)).for_each(|(sum, x)| *sum += factor * x);
                }
                sum
            }
            Self::Multiply(..) => pairs(&|a, b| a * b),
            Self::Apply { function, .. } => {
                let mut values = operands[0].data().to_vec();
                function.apply(&mut values);
                values
            }
            Self::MatrixProduct(..) => matrix_product(operands[0], operands[1], shape),
            Self::SparseProduct { matrix, .. } => matrix.apply(operands[0].data()),
            Self::Convolve { convolution, .. } => convolution.apply(operands[0].data(), 1),
            Self::MaxPool { y, x, .. } => max_pool(operands[0].data(), y, x),
            Self::Reduce { reduction, axes, .. } => reduce(*reduction, operands[0], axes, shape),
            Self::CumulativeSum { axis, .. } => return map_rows(operands[0], *axis, running_totals),
            Self::Softmax { axis, logarithm: false, .. } => return Finish::Softmax(*axis).apply(operands[0]),
            Self::Softmax { axis, logarithm: true, .. } => return Finish::LogSoftmax(*axis).apply(operands[0]),
            Self::Sort { axis, .. } => return map_rows(operands[0], *axis, sorted),
            Self::Compare { comparison, .. } => pairs(&|a, b| f64::from(comparison.holds(a, b))),
            Self::Extreme { largest, .. } => pairs(if *largest { &f64::max } else { &f64::min }),
            Self::Select { .. } => {
                let [condition, chosen, otherwise] = [0, 1, 2].map(full);
                (0..condition.len()).map(|e| blend(condition[e], chosen[e], otherwise[e])).collect()
            }
        };
        Array::new(shape, data)
    }
}

/// A whole condition never reads the other side, which may be infinite.
fn blend(condition: f64, chosen: f64, otherwise: f64) -> f64 {
    match condition {
        0.0 => otherwise,
        1.0 => chosen,
        _ => otherwise + condition * (chosen - otherwise),
    }
}

/// Joins parts that each consist of `blocks` equal blocks, block by block.
fn concatenate(parts: &[&Array], blocks: usize) -> Vec<f64> {
    let mut joined = Vec::new();
    for block in 0..blocks {
        for part in parts {
            let length = part.data().len() / blocks;
            joined.extend_from_slice(&part.data()[block * length..][..length]);
        }
    }
    joined
}

fn matrix_product(a: &Array, b: &Array, shape: &[usize]) -> Vec<f64> {
    let (outer, last) = shape.split_at(shape.len() - 2);
    let [m, k, n] = [last[0], a.shape()[a.shape().len() - 1], last[1]];
    let [left, right] = [a, b].map(|x| View::broadcast(&x.shape()[..x.shape().len() - 2], outer).sources());
    let mut result = vec![0.0; shape.iter().product()];
    for (index, product) in result.chunks_mut(m * n).enumerate() {
        let a = &a.data()[left[index] as usize * m * k..][..m * k];
        let b = &b.data()[right[index] as usize * k * n..][..k * n];
        multiply(matrix(m, a), matrix(k, b), matrix_mut(m, product));
    }
    result
}

fn max_pool(planes: &[f64], y: &Sliding, x: &Sliding) -> Vec<f64> {
    let mut result = Vec::new();
    for plane in planes.chunks(y.input * x.input) {
        for pixel in 0..y.output * x.output {
            let lines = (0..y.kernel).filter_map(|tap| y.source(pixel / x.output, tap));
            let columns = (0..x.kernel).filter_map(|tap| x.source(pixel % x.output, tap));
            let window = lines.flat_map(|line| columns.clone().map(move |column| plane[line * x.input + column]));
            result.push(window.reduce(f64::max).unwrap_or(0.0));
        }
    }
    result
}

fn reduce(reduction: Reduction, x: &Array, axes: &[usize], shape: &[usize]) -> Vec<f64> {
    let kept = (0..shape.len()).filter(|axis| !axes.contains(axis));
    let order: Vec<usize> = kept.chain(axes.iter().copied()).collect();
    let rows = View::transposition(x.shape(), &order).gather(x.data(), 1);
    let length = rows.len() / shape.iter().product::<usize>();
    let reduced = rows.chunks(length).map(|row| match reduction {
        Reduction::Sum => row.iter().sum(),
        Reduction::Max => row.iter().copied().fold(f64::NEG_INFINITY, f64::max),
        Reduction::Variance => {
            let mean = row.iter().sum::<f64>() / length as f64;
            row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / length as f64
        }
    });
    reduced.collect()
}

fn running_totals(mut row: Vec<f64>) -> Vec<f64> {
    (1..row.len()).for_each(|i| row[i] += row[i - 1]);
    row
}

fn sorted(mut row: Vec<f64>) -> Vec<f64> {
    row.sort_by(f64::total_cmp);
    row
}

/// Refuses any other number of arrays than one for each of the named inputs.
pub fn check_count<'a>(inputs: impl ExactSizeIterator<Item = &'a String>, arrays: &[Array]) -> Result<()> {
    if arrays.len() == inputs.len() {
        return Ok(());
    }
    let inputs: Vec<_> = inputs.collect();
    Err(invalid!("{} arrays were given; the model takes one for each of {inputs:?}", arrays.len()))
}

/// Refuses text, and an array of another shape than its input's. Leading axes of length 1 may be added or left out.
pub fn check_shape(name: &str, shape: &[usize], array: &Array) -> Result<()> {
    if array.texts().is_some() {
        return Err(invalid!("input {name:?} holds text; the model takes numbers there"));
    }
    let [given, wanted] = [array.shape(), shape].map(|shape| shape.iter().skip_while(|&&length| length == 1));
    if given.eq(wanted) {
        return Ok(());
    }
    Err(invalid!("input {name:?} has shape {:?}; the model takes {shape:?}", array.shape()))
}
