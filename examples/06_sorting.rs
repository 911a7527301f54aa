//! Lesson 6: sorting, a program too deep for any secure parameters without bootstraps. The compiler places them.
//!
//! `comte bench sort` is this program with 2^14 numbers.

use comte::{Client, Device, Options, Server, Trace};

const COUNT: usize = 8;

fn main() -> comte::Result<()> {
    let trace = Trace::new();
    let model = trace.finish(&[("sorted", &trace.input("x", &[COUNT], -0.5..=0.5).sort(0))])?;
    let program = model.compile(&Options::new().target_error(1e-3))?;
    println!("{program}");

    // Each product uses up a level, and a bootstrap gives levels back.
    let trail = program.operations().into_iter().take(12).map(|step| format!("{} {}", step.kind(), step.level()));
    println!("{} ...", trail.collect::<Vec<_>>().join(", "));

    let mut values: Vec<f64> = (0..COUNT).map(|_| fastrand::f64() - 0.5).collect();
    let client = Client::new(program.client_spec())?;
    let server = Server::new(&program, &client.evaluation_keys()?, &Device::auto()?)?;
    let sorted = client.decrypt(&server.run(&client.encrypt(&[values.clone().into()])?)?)?.remove(0);
    println!("{values:.3?}\n{:.3?}", sorted.data());

    values.sort_by(f64::total_cmp);
    assert!(sorted.data().iter().zip(values).all(|(found, exact)| (found - exact).abs() < 1e-3));
    Ok(())
}
