//! Lesson 1: write a function, compile it, and run it on numbers that the server cannot read.

use comte::{Client, Device, Options, Server, Trace};

fn main() -> comte::Result<()> {
    // Operations on a tensor are recorded, not carried out. Each input has a shape and bounds.
    let trace = Trace::new();
    let x = trace.input("x", &[3], 0.0..=100.0);
    let model = trace.finish(&[("fourth powers", &x.pow(4.0)), ("total", &(&x + 1.0).sum(&[0]))])?;

    // The compiler chooses secure parameters that keep the error within the target. It reports before any key exists.
    let program = model.compile(&Options::new().target_error(0.5))?;
    println!("{program}");

    // The client alone has the secret key. Evaluation keys let the server compute, but not decrypt.
    let client = Client::new(program.client_spec())?;
    let server = Server::new(&program, &client.evaluation_keys()?, &Device::auto()?)?;
    let outputs = client.decrypt(&server.run(&client.encrypt(&[[1.0, 2.0, 100.0].into()])?)?)?;

    // Results are approximate, as floating point is.
    let (powers, total) = (outputs[0].data(), outputs[1].data()[0]);
    println!("fourth powers {powers:.2?}, total {total:.2}");
    assert!((powers[2] - 1e8).abs() < 0.5 && (total - 106.0).abs() < 0.5);
    Ok(())
}
