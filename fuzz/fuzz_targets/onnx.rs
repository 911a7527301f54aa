//! ONNX models, imported and then evaluated on plain numbers.
#![no_main]

use comte::{Array, Model, OnnxOptions, Port};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let options = OnnxOptions::new().max_elements(1 << 14).max_nodes(1000);
    match Model::from_onnx_bytes(file, &options) {
        Ok(model) => {
            let ones = |port: Port| Array::new(port.shape(), vec![1.0; port.shape().iter().product()]).unwrap();
            _ = (model.outputs(), model.evaluate(&model.inputs().into_iter().map(ones).collect::<Vec<_>>()));
        }
        Err(error) => assert!(!error.to_string().contains(char::is_control)),
    }
});
