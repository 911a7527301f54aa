//! The models that real exporters wrote compile from samples, and give their plain results under encryption.

use std::path::Path;

use comte::{Array, Model, Options};

use super::{distance, encrypted};

#[test]
fn every_export_runs_encrypted() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../comte-onnx/tests/exports");
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let models: Vec<_> = paths.filter(|path| path.extension().unwrap() == "onnx").collect();
    assert_eq!(models.len(), 15);
    let failure = |path| check(path).err().map(|error| format!("{}: {error}", Path::display(path)));
    assert_eq!(models.iter().filter_map(|path| failure(path)).collect::<Vec<_>>(), [""; 0]);
}

fn check(path: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let (model, mut rng) = (Model::from_onnx(path)?, fastrand::Rng::with_seed(1));
    let shape = model.inputs()[0].shape().to_vec();
    let mut sample = |_| {
        let bell = (0..shape.iter().product()).map(|_: usize| 2.0 * (rng.f64() + rng.f64() + rng.f64()) - 3.0);
        vec![Array::new(&shape, bell.collect::<Vec<_>>()).unwrap()]
    };
    let program = model.compile(&Options::new().insecure_ring(9).samples((0..256).map(&mut sample).collect()))?;
    let inputs = sample(0);
    let results = encrypted(&program, &inputs)?.into_iter().zip(model.evaluate(&inputs)?);
    for ((found, exact), (port, expected)) in
        results.zip(model.outputs().iter().zip(program.report().expected_errors()))
    {
        let error = distance(&found, &exact);
        if error > *expected && !port.is_class() {
            return Err(format!("{} is off by {error:e}, not {expected:e}", port.name()).into());
        }
    }
    Ok(())
}
