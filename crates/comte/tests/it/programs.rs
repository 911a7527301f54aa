//! Compiled programs give NumPy's results under encryption, or a clear refusal.

use comte::{Array, Client, Device, Model, Options, Program, Server, Tensor, Trace, Window};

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

#[test]
fn a_residual_network_runs_with_one_bootstrap_for_each_later_relu() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut weights = |shape: &[usize]| {
        let size = (4.0 / shape[1..].iter().product::<usize>() as f64).sqrt();
        random(&mut rng, shape, -size, size)
    };
    let same = Window::new().padding(&[(1, 1), (1, 1)]);
    let model = model(&[1, 3, 8, 8], -1.0, 1.0, |x| {
        let x = (x.conv(weights(&[4, 3, 3, 3]), &same) + weights(&[4, 1, 1])).relu();
        let inner = x.conv(weights(&[8, 4, 3, 3]), &same.clone().strides(&[2, 2])).relu();
        let shortcut = x.conv(weights(&[8, 4, 1, 1]), &Window::new().strides(&[2, 2]));
        let x = (inner.conv(weights(&[8, 8, 3, 3]), &same) + shortcut).relu();
        x.mean(&[2, 3]).matmul(weights(&[8, 5]))
    });
    let mut samples: Vec<_> = (0..401).map(|_| vec![random(&mut rng, &[1, 3, 8, 8], -1.0, 1.0)]).collect();
    let input = samples.pop().unwrap();
    let program =
        agree(&model, &Options::new().samples(samples).target_error(0.02).max_depth(8).insecure_ring(10), &input);
    assert!((1..=2).contains(&program.report().bootstraps()), "{program}");
}
