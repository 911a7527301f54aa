//! Lesson 7: training a logistic model with the data and the weights both encrypted (HELR: Han, Hong, Cheon and Park,
//! 2019). A loop in Rust is unrolled into the program.
//!
//! `comte bench helr` is this program with 32 iterations, on batches of 1,024 x 256.

use comte::{Array, Client, Device, Options, Server, Trace};

const ROWS: usize = 128;
const COLUMNS: usize = 8;
const ITERATIONS: usize = 6;

/// Rows of features, each times its label of 1 or -1, and the first weights.
fn inputs() -> comte::Result<Vec<Array>> {
    let value = |element: usize| fastrand::f64() - 0.5 + [0.4, 0.0, -0.3, 0.1][element % 4];
    Ok(vec![
        Array::new(&[ROWS, COLUMNS], (0..ROWS * COLUMNS).map(value).collect::<Vec<_>>())?,
        vec![0.0; COLUMNS].into(),
    ])
}

fn main() -> comte::Result<()> {
    fastrand::seed(1);
    let trace = Trace::new();
    let z = trace.input("rows", &[ROWS, COLUMNS], -1.0..=1.0);
    let mut weights = trace.input("weights", &[COLUMNS], -1.0..=1.0);
    // Nesterov's method takes the gradient a little ahead of the weights. The cubic stands for sigmoid(-margin).
    let (mut ahead, mut pace) = (weights.clone(), 0.01_f64);
    for _ in 0..ITERATIONS {
        let margin = z.matmul(&ahead);
        let miss = 0.5 - 0.0843 * &margin + 0.0002 * margin.pow(3.0);
        let next = ahead + miss.matmul(&z) / ROWS as f64;
        let next_pace = 0.5 + (0.25 + pace * pace).sqrt();
        ahead = &next + (pace - 1.0) / next_pace * (&next - weights);
        (weights, pace) = (next, next_pace);
    }
    let model = trace.finish(&[("weights", &weights)])?;

    // Bounds alone would grow with every iteration. Ranges come from a plain run on similar data that is not secret.
    let program = model.compile(&Options::new().samples(vec![inputs()?]).target_error(0.01))?;
    println!("{program}");

    let private = inputs()?;
    let client = Client::new(program.client_spec())?;
    let server = Server::new(&program, &client.evaluation_keys()?, &Device::auto()?)?;
    let found = client.decrypt(&server.run(&client.encrypt(&private)?)?)?.remove(0);
    let exact = model.evaluate(&private)?.remove(0);
    println!("encrypted {:.3?}\nplain     {:.3?}", found.data(), exact.data());
    assert!(found.data().iter().zip(exact.data()).all(|(found, exact)| (found - exact).abs() < 0.01));
    Ok(())
}
