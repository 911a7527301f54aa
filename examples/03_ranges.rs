//! Lesson 3: ranges. An encrypted value cannot be looked at, so its range must be known beforehand. This lesson breaks
//! the rules four times, and gets four errors where it might have got wrong numbers.

use comte::{Array, Client, Device, Options, Server, Trace};

fn main() -> comte::Result<()> {
    fastrand::seed(1);
    // The compiler follows the bounds through every operation.
    let trace = Trace::new();
    let x = trace.input("x", &[256], -1.0..=1.0);
    let unbounded = trace.finish(&[("y", &(1.0 / &x))])?;
    println!("compiling:  {}", unbounded.compile(&Options::new()).expect_err("x may be 0"));

    // Bounds allow this sum to reach 256. Samples show that it stays near 0, which makes the polynomial far cheaper.
    trace.label("gate");
    let model = trace.finish(&[("y", &(x.sum(&[0]) / 4.0).tanh())])?;
    let sample = |_| vec![Array::from((0..256).map(|_| 2.0 * fastrand::f64() - 1.0).collect::<Vec<_>>())];
    let program = model.compile(&Options::new().samples((0..200).map(sample).collect()))?;
    println!(
        "depth {} from bounds, {} from samples",
        model.compile(&Options::new())?.report().depth(),
        program.report().depth()
    );

    // Encryption checks every element. `Options::clip` would move it to the nearest bound instead.
    let client = Client::new(program.client_spec())?;
    println!("encrypting: {}", client.encrypt(&[vec![1.5; 256].into()]).expect_err("1.5 is out of bounds"));

    // This input is within the bounds, but unlike the samples. Simulation needs no keys, and names the operation.
    let unusual = [vec![1.0; 256].into()];
    println!("simulating: {}", program.simulate(&unusual).expect_err("the sum is too large"));

    // The server cannot tell. Decryption can, since a polynomial outside its interval wrecks the whole ciphertext.
    let server = Server::new(&program, &client.evaluation_keys()?, &Device::auto()?)?;
    let result = server.run(&client.encrypt(&unusual)?)?;
    println!("decrypting: {}", client.decrypt(&result).expect_err("the result has overflowed"));
    Ok(())
}
