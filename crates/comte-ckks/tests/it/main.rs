//! The scheme, end to end, on small insecure rings.

mod backends;
mod bootstrap;
mod costs;
mod functions;
mod keys;
mod linear_steps;
mod master_keys;
mod operations;
mod real_bootstraps;

use std::sync::Arc;

use comte_ckks::bootstrap::BootstrapRequest;
use comte_ckks::circuit::{Circuit, Matrix, Op, Plain, PreparedCircuit, Split, Wire};
use comte_ckks::client::SecretKey;
use comte_ckks::keys::DeviceKeys;
use comte_ckks::{Ciphertext, Complex, Level, Parameters, Request, Security};
use comte_plan::Backend;

fn parameters(log_degree: u32, scale_bits: u32, depth: usize, bootstrap: Option<BootstrapRequest>) -> Arc<Parameters> {
    Parameters::generate(&Request { log_degree, scale_bits, depth, bootstrap, security: Security::Insecure }).unwrap()
}

fn random(count: usize, seed: u64) -> Vec<Complex> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| Complex::new(2.0 * rng.f64() - 1.0, 2.0 * rng.f64() - 1.0)).collect()
}

fn real(values: &[Complex]) -> Vec<Complex> {
    values.iter().map(|value| value.re.into()).collect()
}

/// A random vector of this period, with both parts within 1/16.
fn vector(period: usize, seed: u64) -> Plain {
    Plain::vector(random(period, seed).iter().map(|z| z / 16.0).collect()).unwrap()
}

/// A random matrix whose baby steps are the rotations modulo `babies`.
fn matrix(rotations: impl IntoIterator<Item = i64>, period: usize, babies: u32, seed: u64) -> Arc<Matrix> {
    let diagonals = rotations.into_iter().zip(seed << 32..).map(|(k, seed)| (k, vector(period, seed))).collect();
    Arc::new(Matrix { diagonals, split: Split { modulus: babies, offset: 0 } })
}

/// A circuit that starts with so many inputs.
fn with_inputs(count: usize, level: Level) -> (Circuit, Vec<Wire>) {
    let mut circuit = Circuit::default();
    let inputs = (0..count).map(|_| circuit.push(Op::Input, level)).collect();
    (circuit, inputs)
}

fn slices(vectors: &[Vec<Complex>]) -> Vec<&[Complex]> {
    vectors.iter().map(Vec::as_slice).collect()
}

/// The precision of the worst slot. `expected` repeats.
fn worst_bits(actual: &[Complex], expected: &[Complex]) -> f64 {
    -actual.iter().zip(expected.iter().cycle()).map(|(a, b)| (a - b).norm()).fold(0.0, f64::max).log2()
}

fn cpu() -> Arc<dyn Backend> {
    Arc::new(comte_cpu::Cpu::new(None).unwrap())
}

/// Makes exactly the circuit's keys and runs it.
fn evaluate(
    secret: &SecretKey,
    circuit: &Circuit,
    inputs: &[&[Complex]],
    backend: Arc<dyn Backend>,
) -> Vec<Ciphertext> {
    let specs = circuit.keys(secret.parameters()).unwrap();
    let keys = secret.evaluation_keys(&specs).unwrap().upload(&*backend).unwrap();
    evaluate_with(secret, &keys, circuit, inputs, backend)
}

fn evaluate_with(
    secret: &SecretKey,
    keys: &DeviceKeys,
    circuit: &Circuit,
    inputs: &[&[Complex]],
    backend: Arc<dyn Backend>,
) -> Vec<Ciphertext> {
    let parameters = secret.parameters();
    let prepared =
        PreparedCircuit::new(circuit, parameters.clone(), &keys.specs(), backend.clone(), &|_, _| ()).unwrap();
    let encrypt = |(values, level): (&&[Complex], _)| secret.encrypt(values, level).unwrap().upload(&*backend).unwrap();
    let inputs: Vec<_> = inputs.iter().zip(prepared.input_levels()).map(encrypt).collect();
    let outputs = prepared.run(keys, &inputs, &[]).unwrap();
    let download =
        |(buffer, level)| Ciphertext::download(parameters.clone(), secret.key_set(), level, &*backend, buffer).unwrap();
    outputs.iter().zip(prepared.output_levels()).map(download).collect()
}

/// Every slot of every output.
fn run(parameters: &Arc<Parameters>, circuit: &Circuit, inputs: &[&[Complex]]) -> Vec<Vec<Complex>> {
    let secret = SecretKey::insecure_from_seed(parameters.clone(), 7);
    evaluate(&secret, circuit, inputs, cpu())
        .iter()
        .map(|output| secret.decrypt(output, parameters.slots()).unwrap())
        .collect()
}

#[track_caller]
fn assert_bits(actual: &[Complex], expected: &[Complex], bits: f64) {
    let found = worst_bits(actual, expected);
    assert!(found >= bits, "the worst slot has {found:.1} bits, not {bits}");
}
