//! The node test cases of the `onnx` package. A case may be refused, but never answered wrongly, and which ones pass
//! is recorded in `node_cases.txt`. Set `COMTE_RECORD` to write that file anew.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use comte_onnx::{Options, import_bytes};
use serde_json::Value;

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
            Ok(imported) => wrong.extend((!crate::case::passes(&imported.graph, case)).then_some(name)),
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
