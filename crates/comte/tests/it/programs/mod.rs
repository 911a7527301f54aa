//! Compiled programs give NumPy's results under encryption, or a clear refusal.

mod exports;
mod functions;
mod keys;
mod networks;
mod parts;
mod random_programs;
mod refusals;
mod sequences;
mod sizes;
mod state;
mod tensors;
mod transformers;

use comte::ckks::SecretKey;
use comte::{Array, Client, Device, Model, Options, Program, Server, Tensor, Trace};

pub fn random(rng: &mut fastrand::Rng, shape: &[usize], low: f64, high: f64) -> Array {
    Array::new(shape, (0..shape.iter().product()).map(|_: usize| low + (high - low) * rng.f64()).collect::<Vec<_>>())
        .unwrap()
}

/// The model of one input within `[low, high]` and one output.
pub fn model(shape: &[usize], low: f64, high: f64, function: impl FnOnce(Tensor) -> Tensor) -> Model {
    let trace = Trace::new();
    let y = function(trace.input("x", shape, low..=high));
    trace.finish(&[("y", &y)]).unwrap()
}

pub fn encrypted(program: &Program, inputs: &[Array]) -> comte::Result<Vec<Array>> {
    let client = Client::new(program.client_spec())?;
    let server = Server::new(program, &client.evaluation_keys()?, &Device::cpu()?)?;
    client.decrypt(&server.run(&client.encrypt(inputs)?)?)
}

pub fn distance(a: &Array, b: &Array) -> f64 {
    assert_eq!(a.shape(), b.shape());
    a.data()
        .iter()
        .zip(b.data())
        .map(|(a, b)| (a - b).abs())
        .fold(0.0, |worst, d| if d > worst || d.is_nan() { d } else { worst })
}

/// Checks that the encrypted and the simulated results are within the expected error of the exact ones.
#[track_caller]
pub fn agree(model: &Model, options: &Options, inputs: &[Array]) -> Program {
    let program = model.compile(options).unwrap();
    let exact = model.evaluate(inputs).unwrap();
    for (how, results) in [("simulated", program.simulate(inputs)), ("encrypted", encrypted(&program, inputs))] {
        for ((result, exact), expected) in results.unwrap().iter().zip(&exact).zip(program.report().expected_errors()) {
            let error = distance(result, exact);
            assert!(error <= *expected, "the {how} result is off by {error:e}\n{program}");
        }
    }
    program
}

#[track_caller]
pub fn assert_refused<T>(result: comte::Result<T>, kind: comte::ErrorKind, words: &str) {
    let error = result.err().expect("an error");
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

/// A client whose key follows from a seed.
pub fn seeded_client(program: &Program, seed: u64) -> Client {
    let spec = program.client_spec();
    Client::with_key(spec, SecretKey::insecure_from_seed(&spec.parameters(), seed)).unwrap()
}

/// A small ring, of 512 slots.
pub fn quick() -> Options {
    Options::new().insecure_ring(10)
}

/// Evenly spaced values, both ends included.
pub fn ramp(count: usize, low: f64, high: f64) -> Array {
    (0..count).map(|i| (low + (high - low) * i as f64 / (count - 1) as f64).min(high)).collect::<Vec<_>>().into()
}
