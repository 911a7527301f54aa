//! Lesson 5: a trained model from an ONNX file, on many samples at once. This one is scikit-learn's PCA and MLP.

use comte::{Array, Client, Device, Model, Options, Server};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/comte-onnx/tests/exports/skl2onnx_mlp_named.onnx");

fn main() -> comte::Result<()> {
    fastrand::seed(1);
    // Four features would leave a ciphertext nearly empty. A hundred samples can share it, and all the work on it.
    let model = Model::from_onnx(FILE)?.batched(100)?;
    let shape = model.inputs()[0].shape().to_vec();
    let random = || Array::new(&shape, (0..400).map(|_| 4.0 * fastrand::f64() - 2.0).collect::<Vec<_>>());

    // A file says nothing of ranges, so they come from typical inputs.
    let samples = (0..8).map(|_| Ok(vec![random()?])).collect::<comte::Result<_>>()?;
    let program = model.compile(&Options::new().samples(samples))?;
    println!("{program}");

    let inputs = [random()?];
    let client = Client::new(program.client_spec())?;
    let server = Server::new(&program, &client.evaluation_keys()?, &Device::auto()?)?;
    let outputs = client.decrypt(&server.run(&client.encrypt(&inputs)?)?)?;

    // The model ends by picking a class. The client does that step, after it decrypts.
    let (ports, exact) = (model.outputs(), model.evaluate(&inputs)?);
    let classes: Vec<&str> = outputs[0].data().iter().map(|&class| &*ports[0].classes()[class as usize]).collect();
    let same = outputs[0].data().iter().zip(exact[0].data()).filter(|(found, exact)| found == exact).count();
    println!("{:?} ...; {same} of 100 as without encryption", &classes[..5]);
    assert!(same >= 98);
    Ok(())
}
