//! Damaged models are refused or imported, and what is imported evaluates: nothing panics.

use comte_graph::Array;
use comte_onnx::{Imported, Options, Steps, import_bytes};

/// The bytes with a few of them overwritten.
pub fn damaged(bytes: &[u8], seed: u64) -> Vec<u8> {
    let (mut random, mut copy) = (fastrand::Rng::with_seed(seed), bytes.to_vec());
    for _ in 0..random.usize(1..4) {
        copy[random.usize(..bytes.len())] = [random.u8(..), random.u8(..5), 0x7f, 0xff][random.usize(..4)];
    }
    copy
}

fn ones(shape: &[usize]) -> Array {
    Array::new(shape, vec![1.0; shape.iter().product()]).unwrap()
}

pub fn run_on_ones(steps: &Steps) -> comte_graph::Result<Vec<Array>> {
    steps.run(&steps.inputs().iter().map(|input| ones(&input.shape)).collect::<Vec<_>>())
}

/// Damages a model `rounds` times over. Returns how many of the results could be imported.
pub fn survivors(model: &[u8], rounds: u64) -> usize {
    let survives = |&seed: &u64| {
        let options = Options { max_elements: 1 << 14, client_steps: seed % 2 == 1, ..Options::default() };
        let Ok(Imported { graph, steps }) = import_bytes(&damaged(model, seed), &options) else { return false };
        let inputs = match steps {
            Some(steps) => run_on_ones(&steps),
            None => Ok(graph.inputs().iter().map(|input| ones(graph.shape(input.value))).collect()),
        };
        inputs.and_then(|inputs| graph.evaluate(&inputs)).is_ok()
    };
    (0..rounds).filter(survives).count()
}
