//! Lesson 2: statistics and a logistic model over an encrypted table. Shapes and broadcasting follow NumPy.

use comte::{Array, Client, Device, Options, Server, Trace};

const SHAPE: [usize; 2] = [500, 4];

fn main() -> comte::Result<()> {
    let trace = Trace::new();
    let table = trace.input("table", &SHAPE, -5.0..=5.0);
    // Plain numbers are the server's own: the client never gets these weights. The sigmoid becomes a polynomial.
    let risk = (table.matmul([0.8, -1.1, 0.3, 0.5]) - 0.2).sigmoid();
    let (means, variances) = (table.mean(&[0]), table.variance(&[0]));
    let model = trace.finish(&[("means", &means), ("variances", &variances), ("mean risk", &risk.mean(&[0]))])?;
    let program = model.compile(&Options::new().target_error(1e-3))?;
    println!("{program}");

    let values: Vec<f64> = (0..SHAPE[0] * SHAPE[1]).map(|_| 4.0 * fastrand::f64() - 1.0).collect();
    let inputs = [Array::new(&SHAPE, values)?];
    let client = Client::new(program.client_spec())?;
    let server = Server::new(&program, &client.evaluation_keys()?, &Device::auto()?)?;
    let encrypted = client.decrypt(&server.run(&client.encrypt(&inputs)?)?)?;

    // `evaluate` gives the exact results, for comparison.
    for ((port, found), exact) in model.outputs().iter().zip(encrypted).zip(model.evaluate(&inputs)?) {
        println!("{}: {:.4?}", port.name(), found.data());
        assert!(found.data().iter().zip(exact.data()).all(|(found, exact)| (found - exact).abs() < 1e-3));
    }
    Ok(())
}
