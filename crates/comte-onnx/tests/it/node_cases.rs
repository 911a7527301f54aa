//! The node test cases of the `onnx` package. A case may be refused, but never answered wrongly, and which ones pass
//! is recorded in `node_cases.txt`. Set `COMTE_RECORD` to write that file anew.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use comte_compiler::Array;
use comte_onnx::{Options, import_bytes};
use serde_json::Value;

fn array(json: &Value) -> Array {
    let list = |key: &str| json[key].as_array().unwrap().iter();
    let shape: Vec<usize> = list("shape").map(|length| length.as_u64().unwrap() as usize).collect();
    Array::new(&shape, list("values").map(|text| text.as_str().unwrap().parse().unwrap()).collect::<Vec<_>>()).unwrap()
}

fn agrees(found: &Array, expected: &Array, tolerance: f64) -> bool {
    let close = |(a, b): (&f64, &f64)| {
        a == b || (a - b).abs() <= tolerance * (1.0 + b.abs()) || (a + b).is_nan() && a.is_nan() == b.is_nan()
    };
    found.shape() == expected.shape() && found.data().iter().zip(expected.data()).all(close)
}

#[test]
#[ignore = "needs python3 with the onnx package"]
fn every_node_case_is_right_or_refused_as_recorded() {
    let (tests, folder) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests"), tempfile::tempdir().unwrap());
    assert!(Command::new("python3").arg(tests.join("node_cases.py")).arg(folder.path()).status().unwrap().success());
    let cases: Vec<Value> = serde_json::from_slice(&std::fs::read(folder.path().join("cases.json")).unwrap()).unwrap();

    // For each operator: the cases that pass, and those that are refused.
    let mut record: BTreeMap<&str, [Vec<&str>; 2]> = BTreeMap::new();
    let mut wrong = Vec::new();
    for case in &cases {
        let name = case["name"].as_str().unwrap();
        let model = std::fs::read(folder.path().join(format!("{name}.onnx"))).unwrap();
        let imported = import_bytes(&model, &Options::default());
        if imported.is_ok() && model.len() < 1000 {
            crate::mutation::survivors(&model, 1000);
        }
        match &imported {
            Ok(graph) => {
                let found = graph.evaluate(&[array(&case["input"])]).unwrap();
                let mut pairs = found.iter().zip(case["outputs"].as_array().unwrap());
                if !pairs.all(|(found, expected)| agrees(found, &array(expected), case["tolerance"].as_f64().unwrap()))
                {
                    wrong.push(name);
                }
            }
            Err(error) => println!("{name}: {error}"),
        }
        let lists = record.entry(case["operators"][0].as_str().unwrap()).or_default();
        lists[usize::from(imported.is_err())].push(name);
    }
    assert!(wrong.is_empty(), "wrong answers: {wrong:?}");

    let mut text = String::new();
    for (operator, [passed, refused]) in &mut record {
        refused.sort_unstable();
        let names = if passed.is_empty() || refused.is_empty() { "" } else { "; refused: " };
        let listed = if names.is_empty() { String::new() } else { refused.join(" ") };
        text += &format!("{operator}: {} of {}{names}{listed}\n", passed.len(), passed.len() + refused.len());
    }
    if std::env::var_os("COMTE_RECORD").is_some() {
        std::fs::write(tests.join("node_cases.txt"), &text).unwrap();
    }
    assert_eq!(text, std::fs::read_to_string(tests.join("node_cases.txt")).unwrap());
}
