//! Models as PyTorch's two exporters, tf2onnx and skl2onnx write them, against onnxruntime. `exports.py` makes them.

use std::path::Path;

use comte_onnx::{Options, import_bytes};

#[test]
fn real_exports_give_what_onnxruntime_gives() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/exports");
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let models: Vec<_> = paths.filter(|path| path.extension().unwrap() == "onnx").collect();
    assert_eq!(models.len(), 15);
    let failure = |path: &std::path::PathBuf| {
        let (model, name) = (std::fs::read(path).unwrap(), path.file_name().unwrap().display());
        let case = serde_json::from_slice(&std::fs::read(path.with_extension("json")).unwrap()).unwrap();
        crate::mutation::survivors(&model, 200);
        match import_bytes(&model, &Options::default()) {
            Ok(imported) => (!crate::case::passes(&imported.graph, &case)).then(|| format!("{name}: wrong answer")),
            Err(error) => Some(format!("{name}: {error}")),
        }
    };
    assert_eq!(models.iter().filter_map(failure).collect::<Vec<_>>(), [""; 0]);
}
