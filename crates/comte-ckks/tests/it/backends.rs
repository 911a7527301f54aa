//! Whole circuits give the same residues on every back end, for any key set and any number of inputs at once.

use std::sync::Arc;

use comte_ckks::bootstrap::BootstrapRequest;
use comte_ckks::circuit::{Circuit, Matrix, Op, Plain, PreparedCircuit, Split};
use comte_ckks::client::SecretKey;
use comte_ckks::{Parameters, Slots};
use comte_cuda::{Cuda, Options};
use comte_plan::{Backend, Passes, Reference};

use crate::{cpu, parameters, random};

/// A layer of a network: a matrix with a shortcut, a bootstrap and a polynomial, and then a product and a rotation.
fn layer(parameters: &Parameters) -> Circuit {
    let (floor, top) = (parameters.bootstrap_level().unwrap(), parameters.top());
    let vector =
        |count: usize, seed: i64| Plain::vector(random(count, seed as u64).iter().map(|z| z / 16.0).collect()).unwrap();
    let matrix = |rotations: &[i64]| Matrix {
        diagonals: rotations.iter().map(|&k| (k, vector(32, k))).collect(),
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

/// The results for two key sets in turn, each on two sets of inputs, `copies` of them at once.
fn residues(parameters: &Arc<Parameters>, backend: Arc<dyn Backend>, copies: usize) -> Vec<Vec<u32>> {
    let circuit = layer(parameters);
    let specs = circuit.keys(parameters).unwrap();
    let single = PreparedCircuit::new(&circuit, parameters.clone(), &specs, backend.clone(), &|_, _| ()).unwrap();
    let prepared = single.widened(&circuit, &specs, copies.try_into().unwrap()).unwrap();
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
        let expected = residues(&parameters, Arc::new(Reference), 1);
        assert!(expected.len() == 8 && expected[0] != expected[2] && expected[0] != expected[4]);
        assert!(residues(&parameters, cpu(), 1) == expected);
        assert!(residues(&parameters, cpu(), 2) == expected);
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
        let expected = residues(&parameters, cpu(), 1);
        assert!(residues(&parameters, gpu(all), 1 + log_degree as usize % 2) == expected, "N = 2^{log_degree}");
        for passes in without.into_iter().filter(|_| log_degree == 12) {
            assert!(residues(&parameters, gpu(passes), 1) == expected, "{passes:?}");
        }
    }
}
