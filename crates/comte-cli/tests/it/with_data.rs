//! Third-party models against their reference outputs.

use crate::command::{Folder, payload, top_classes};

/// Simulates a model on the first `count` samples, and checks the top classes and the largest error.
fn check(arguments: &str, reference: &str, count: usize, largest_error: f64) {
    let (folder, data) = (Folder::new(), std::env::var("COMTE_DATA").expect("COMTE_DATA names the data folder"));
    #[cfg(unix)]
    std::os::unix::fs::symlink(std::fs::canonicalize(data).unwrap(), folder.path("data")).unwrap();
    folder.succeed(&format!("infer {arguments} --divide-by 255 --simulate --limit {count} -o out.json"));
    let row = |row: &[u8]| row.chunks(4).map(|bytes| f32::from_le_bytes(bytes.try_into().unwrap()).into()).collect();
    let expected: Vec<Vec<f64>> = payload(&folder.read(reference)).chunks(40).take(count).map(row).collect();
    let found = folder.json("out.json");
    let agreeing = top_classes(&found).into_iter().zip(top_classes(&expected)).filter(|(a, b)| a == b).count();
    let error = found.concat().iter().zip(expected.concat()).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    assert!(agreeing * 100 >= count * 99 && error <= largest_error, "{agreeing} of {count} agree; error {error}");
}

#[test]
#[ignore = "needs COMTE_DATA"]
fn resnet20_meets_the_accuracy_rule_in_simulation() {
    let files = "data/resnet20/resnet20.onnx data/cifar10/images.npy --calibrate data/cifar10/calibration.npy";
    let arguments = format!("{files} --mean 0.4914,0.4822,0.4465 --std 0.2023,0.1994,0.2010");
    check(&arguments, "data/resnet20/logits.npy", 100, 0.5);
}

#[test]
#[ignore = "needs COMTE_DATA"]
fn the_cntk_and_keras_models_agree_in_simulation() {
    for model in ["mnist", "robust_model_sigmoid_linear"] {
        let arguments = format!("data/onnx/{model}.onnx data/mnist/images.npy --calibrate data/mnist/images.npy");
        check(&arguments, &format!("data/onnx/{model}_outputs.npy"), 1000, 0.5);
    }
}
