//! Real models against the outputs that onnxruntime gave.

use std::path::PathBuf;

use comte_graph::Array;
use comte_onnx::{Options, import};

fn data(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("COMTE_DATA").expect("COMTE_DATA names the data folder")).join(name)
}

/// What follows the header of a version 1 `.npy` file.
fn payload(name: &str) -> Vec<u8> {
    let bytes = std::fs::read(data(name)).unwrap();
    bytes[10 + usize::from(u16::from_le_bytes([bytes[8], bytes[9]]))..].to_vec()
}

fn check(model: &str, images: &str, outputs: &str, normalise: fn(usize, f64) -> f64) {
    let graph = import(&data(model), &Options::default()).unwrap().graph;
    let shape = graph.shape(graph.inputs()[0].value);
    let (images, outputs) = (payload(images), payload(outputs));
    for (image, expected) in images.chunks(shape.iter().product()).zip(outputs.chunks(40)).take(4) {
        let pixels: Vec<f64> = image.iter().enumerate().map(|(at, &p)| normalise(at, f64::from(p) / 255.0)).collect();
        let found = graph.evaluate(&[Array::new(shape, pixels).unwrap()]).unwrap();
        assert_eq!(found[0].shape(), [1, 10]);
        for (found, expected) in found[0].data().iter().zip(expected.chunks(4)) {
            let expected = f64::from(f32::from_le_bytes(expected.try_into().unwrap()));
            assert!((found - expected).abs() < 1e-4, "{model}: {found} is not {expected}");
        }
    }
}

#[test]
#[ignore = "needs COMTE_DATA"]
fn both_exports_of_resnet20_match_their_reference() {
    let normalise = |at: usize, x| (x - [0.4914, 0.4822, 0.4465][at / 1024]) / [0.2023, 0.1994, 0.2010][at / 1024];
    for model in ["resnet20/resnet20.onnx", "resnet20/resnet20_dynamo.onnx"] {
        check(model, "cifar10/images.npy", "resnet20/logits.npy", normalise);
    }
}

#[test]
#[ignore = "needs COMTE_DATA"]
fn the_cntk_and_keras_models_match_their_references() {
    for model in ["onnx/mnist", "onnx/robust_model_sigmoid_linear"] {
        check(&format!("{model}.onnx"), "mnist/images.npy", &format!("{model}_outputs.npy"), |_, x| x);
    }
}
