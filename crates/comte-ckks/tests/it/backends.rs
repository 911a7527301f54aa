//! Whole circuits give the same residues on every back end, for any key set and any number of inputs at once.

use std::sync::Arc;

use comte_ckks::bootstrap::BootstrapRequest;
use comte_ckks::circuit::{Circuit, LinearSum, Matrix, Op, Plain, PreparedCircuit, Refresh, Split};
use comte_ckks::client::SecretKey;
use comte_ckks::{Parameters, Slots};
use comte_cuda::{Cuda, Options};
use comte_plan::{Backend, Limits, Passes, Reference};

use crate::{cpu, matrix, parameters, random, vector, with_inputs};

/// A layer of a network: a matrix with a shortcut, a bootstrap and a polynomial, and then a product and a rotation.
fn layer(parameters: &Parameters) -> Circuit {
    let (floor, top) = (parameters.bootstrap_level().unwrap(), parameters.top());
    let matrix = |rotations: &[i64]| Matrix {
        diagonals: rotations.iter().map(|&k| (k, vector(32, k as u64))).collect(),
        split: Split { modulus: 4, offset: 1 },
    };
    let mut circuit = Circuit::default();
    let (x, y) = (circuit.push(Op::Input, floor + 1), circuit.push(Op::Input, top));
    let terms = vec![(x, matrix(&[-5, -1, 0, 1, 2, 4, 9])), (y, matrix(&[0]))];
    let input = circuit.push(Op::Linear { terms, offset: Some(vector(8, 1)) }, floor + 1);
    let input = circuit.push(Op::Bootstrap { input, slots: Slots::from_log(5), real: false, bound: 2.0 }, floor);
    let z = circuit.push(Op::Polynomial { input, coefficients: (0..8).map(|k| Some(vector(4, k))).collect() }, top);
    let input = circuit.push(Op::Multiply { products: vec![(3, z, y)], scaled: vec![], offset: None }, top - 3);
    let last = circuit.push(Op::Rotate { input, steps: vec![0, 7] }, floor);
    circuit.outputs = vec![z, last];
    circuit
}

/// Two layers in steps of many ciphertexts. The first has shared baby steps, and a sum too long for one matrix task.
/// A pair and a single bootstrap follow, with masks, and then two calls of one function with different coefficients.
fn wide_layers(parameters: &Parameters, expand_on_use: bool) -> Circuit {
    let (floor, top) = (parameters.bootstrap_level().unwrap(), parameters.top());
    let slots = parameters.slots().count();
    let (mut circuit, inputs) = with_inputs(2, floor + 1);
    let next_section = |circuit: &mut Circuit| {
        if expand_on_use {
            circuit.expand_on_use();
        }
        circuit.cut();
    };
    let mut sources = inputs.clone();
    let add = |weight| Op::Add { terms: vec![(weight, inputs[0]), (1, inputs[1])], offset: None };
    sources.extend((1..16).map(|weight| circuit.push(add(weight), floor + 1)));
    let (short, long) = (matrix(-8..16, 16, 8, 1), matrix(0..12, slots, 8, 2));
    let sums = vec![
        LinearSum { terms: sources.iter().map(|&wire| (wire, short.clone())).collect(), offset: None },
        LinearSum { terms: vec![(inputs[0], long.clone()), (inputs[1], short)], offset: Some(vector(slots, 3)) },
        LinearSum {
            terms: vec![(inputs[1], long), (inputs[1], matrix((0..20).map(|k| 8 * k), 4, 8, 4))],
            offset: None,
        },
    ];
    let products = circuit.push_linear(sums, floor + 1);
    next_section(&mut circuit);
    let mask = Plain::vector((0..slots).map(|slot| f64::from(slot % 3 == 0)).collect());
    let masks = [mask.clone(), None, mask];
    let refreshes = products.into_iter().zip(masks).map(|(input, mask)| Refresh { input, mask }).collect();
    let refreshed = circuit.push_bootstraps(refreshes, parameters.slots(), 1.0, floor);
    next_section(&mut circuit);
    circuit.outputs.push(refreshed[2]);
    for (&input, seed) in refreshed[..2].iter().zip([10, 20]) {
        let coefficients = (0..8).map(|k| Some(vector(if k % 2 == 0 { slots } else { 4 }, seed + k))).collect();
        let output = circuit.push(Op::Polynomial { input, coefficients }, top);
        circuit.outputs.push(output);
        next_section(&mut circuit);
    }
    circuit
}

/// The results for two key sets in turn, each on two sets of inputs, `copies` of them at once.
fn residues(
    circuit: &Circuit,
    parameters: &Arc<Parameters>,
    backend: Arc<dyn Backend>,
    copies: usize,
) -> Vec<Vec<u32>> {
    let specs = circuit.keys(parameters).unwrap();
    let single = PreparedCircuit::new(circuit, parameters.clone(), &specs, backend.clone(), &|_, _| ()).unwrap();
    let prepared = single.widened(circuit, &specs, copies.try_into().unwrap()).unwrap();
    let mut results = Vec::new();
    for seed in [1, 2] {
        let secret = SecretKey::insecure_from_seed(parameters.clone(), seed);
        let keys = secret.evaluation_keys(&specs).unwrap().upload(&*backend).unwrap();
        let levels = single.input_levels().chain(single.input_levels());
        let inputs: Vec<_> = levels
            .zip(0..)
            .map(|(level, seed)| secret.encrypt(&random(32, seed), level).unwrap().upload(&*backend).unwrap())
            .collect();
        for inputs in inputs.chunks(2 * copies) {
            results.extend(
                prepared.run(&keys, inputs, &[]).unwrap().iter().map(|buffer| backend.download(buffer).unwrap()),
            );
        }
    }
    results
}

fn bootstrapping(log_degree: u32, scale_bits: u32) -> Arc<Parameters> {
    parameters(log_degree, scale_bits, 4, Some(BootstrapRequest::with_precision((scale_bits - 20).min(22))))
}

#[test]
fn the_cpu_gives_the_reference_s_residues_for_one_input_or_two_at_once() {
    for parameters in [bootstrapping(7, 30), bootstrapping(7, 40)] {
        let circuit = layer(&parameters);
        let expected = residues(&circuit, &parameters, Arc::new(Reference), 1);
        assert!(expected.len() == 8 && expected[0] != expected[2] && expected[0] != expected[4]);
        assert!(residues(&circuit, &parameters, cpu(), 1) == expected);
        assert!(residues(&circuit, &parameters, cpu(), 2) == expected);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn every_ring_and_every_pass_gives_the_cpu_s_residues_on_a_gpu() {
    let gpu = |passes| Arc::new(Cuda::new(0, Options { passes, ..Options::default() }).unwrap());
    let all = Passes::default();
    let without = [
        Passes { sequential_fusion: false, ..all },
        Passes { parallel_fusion: false, ..all },
        Passes { batching: false, ..all },
    ];
    for (log_degree, scale_bits) in [(12, 35), (13, 45), (14, 30), (15, 40), (16, 30), (16, 40), (17, 30)] {
        let parameters = bootstrapping(log_degree, scale_bits);
        let circuit = layer(&parameters);
        let expected = residues(&circuit, &parameters, cpu(), 1);
        assert!(
            residues(&circuit, &parameters, gpu(all), 1 + log_degree as usize % 2) == expected,
            "N = 2^{log_degree}"
        );
        for passes in without.into_iter().filter(|_| log_degree == 12) {
            assert!(residues(&circuit, &parameters, gpu(passes), 1) == expected, "{passes:?}");
        }
        for limits in [Limits::RTX_4090, Limits::RTX_5090].into_iter().filter(|_| (log_degree, scale_bits) == (16, 30))
        {
            let other_card = Cuda::new(0, Options { limits: Some(limits), ..Options::default() }).unwrap();
            assert!(residues(&circuit, &parameters, Arc::new(other_card), 1) == expected, "{limits:?}");
        }
    }
}

#[test]
fn wide_steps_give_the_reference_s_residues_whether_stored_or_expanded_on_use() {
    for parameters in [bootstrapping(7, 30), bootstrapping(7, 40)] {
        let [stored, expanded] = [false, true].map(|expand_on_use| wide_layers(&parameters, expand_on_use));
        let expected = residues(&stored, &parameters, Arc::new(Reference), 1);
        assert!(expected.len() == 12 && expected[1] != expected[2]);
        assert!(residues(&expanded, &parameters, Arc::new(Reference), 1) == expected);
        assert!(residues(&stored, &parameters, cpu(), 1) == expected);
        assert!(residues(&expanded, &parameters, cpu(), 2) == expected);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn wide_steps_give_the_cpu_s_residues_whether_stored_or_expanded_on_use_on_a_gpu() {
    let gpu = || Arc::new(Cuda::new(0, Options::default()).unwrap());
    for (log_degree, scale_bits) in [(12, 40), (15, 35), (16, 30)] {
        let parameters = bootstrapping(log_degree, scale_bits);
        let [stored, expanded] = [false, true].map(|expand_on_use| wide_layers(&parameters, expand_on_use));
        let expected = residues(&stored, &parameters, cpu(), 1);
        assert!(residues(&stored, &parameters, gpu(), 1) == expected, "stored, N = 2^{log_degree}");
        let copies = 1 + log_degree as usize % 2;
        assert!(residues(&expanded, &parameters, gpu(), copies) == expected, "expanded, N = 2^{log_degree}");
    }
}
