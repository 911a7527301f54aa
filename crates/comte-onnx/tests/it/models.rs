//! Small models, for what the node cases leave out: faults, limits and exporters' habits.

use comte_graph::{Array, Finish, Graph};
use comte_onnx::{Error, Options, import, import_bytes};

use crate::writing::{attribute, field, integers, model, node, node_in, number, reals, stored};

fn load(bytes: &[u8]) -> Result<Graph, Error> {
    load_with(bytes, &Options::default())
}

fn load_with(bytes: &[u8], options: &Options) -> Result<Graph, Error> {
    import_bytes(bytes, options).map(|imported| imported.graph)
}

fn run(graph: &Graph, x: &[f64]) -> Vec<Array> {
    graph.evaluate(&[Array::new(graph.shape(graph.inputs()[0].value), x).unwrap()]).unwrap()
}

#[track_caller]
fn refused(result: Result<Graph, Error>, words: &str) {
    let message = result.err().map(|error| error.to_string());
    assert!(message.as_ref().is_some_and(|text| text.contains(words) && !text.contains('\n')), "{message:?}");
}

#[test]
fn one_error_lists_every_unsupported_node_that_an_output_needs() {
    let nodes = [
        "m = MatMul x x",
        "a = Floor m",
        "b = Relu a",
        "c = Hardmax b",
        "dead = Det x",
        "d\n = NonZero x",
        "y = Add c d\n",
    ];
    let expected = [
        "Floor \"a\": input 0 is encrypted, and must be a constant",
        "Hardmax \"c\": is not supported",
        "NonZero \"d\\n\": is not supported",
    ];
    assert_eq!(load(&model(&[2], &nodes.map(node))).err(), Some(Error::Unsupported(expected.map(String::from).into())));
}

#[test]
fn an_unknown_attribute_is_refused_not_ignored() {
    refused(load(&model(&[2], &[node_in(1, "y = Add x x", &[attribute("axis", number(3, 0))])])), "\"axis\"");
}

/// `x.view(x.size(0), -1)`, as PyTorch writes it for a symbolic batch.
fn view() -> Vec<u8> {
    let mut parts = ["s = Shape x", "n = Gather s zero", "m = Unsqueeze n first"].map(node).to_vec();
    parts.extend([node_in(1, "t = Concat m rest", &[attribute("axis", number(3, 0))]), node("y = Reshape x t")]);
    parts.extend([integers("zero", &[], &[0]), integers("first", &[1], &[0]), integers("rest", &[1], &[-1])]);
    model(&[0, 2, 0], &parts)
}

#[test]
fn shape_arithmetic_folds_and_only_the_batch_may_stay_open() {
    refused(load(&view()), "leaves its shape [?, 2, ?] open");
    let with = |shape: [usize; 3]| load_with(&view(), &Options { shapes: vec![shape.into()], ..Options::default() });
    assert_eq!(run(&with([1, 2, 2]).unwrap(), &[1.0, 2.0, 3.0, 4.0])[0].shape(), [1, 4]);
    refused(with([1, 3, 2]), "has shape [?, 2, ?], not [1, 3, 2]");
}

fn classifier(last: &str) -> Vec<u8> {
    let pick = node_in(1, "i = ArgMax p", &[attribute("axis", number(3, 1))]);
    let labels = stored("labels", &[3], 8, ["cat", "dog", "eel"].map(|name| field(6, name)).concat());
    model(&[0, 3], &[labels, node("p = Softmax x"), pick, node(last)])
}

#[test]
fn the_client_takes_the_trailing_softmax_and_picks_the_class() {
    let graph = load(&classifier("y = ai.onnx.ml.ArrayFeatureExtractor labels i")).unwrap();
    let output = &graph.outputs()[0];
    assert_eq!((output.value, &output.finish[0]), (graph.inputs()[0].value, &Finish::Softmax(1)));
    assert_eq!(output.classes[run(&graph, &[0.0, 2.0, 1.0])[0].data()[0] as usize], "dog");
    let nodes = ["m = MatMul x x", "i = ArgMax m", "y = Add i i"].map(node);
    refused(load(&model(&[2, 2], &nodes)), "picked only after decryption");
}

#[test]
fn a_spelled_out_gelu_keeps_its_value() {
    let mut parts =
        ["a = Div x root", "b = Erf a", "c = Add b one", "d = Mul x c", "y = Mul d half"].map(node).to_vec();
    parts.extend([("root", 2f32.sqrt()), ("one", 1.0), ("half", 0.5)].map(|(name, value)| reals(name, &[], &[value])));
    let graph = load(&model(&[2], &parts)).unwrap();
    let graph = graph.recognised(None).unwrap().graph;
    assert!(format!("{graph:?}").contains("function: gelu"));
    let y = &run(&graph, &[1.0, -2.0])[0];
    assert!((y.data()[0] - 0.841_344_746).abs() < 1e-7 && (y.data()[1] + 0.045_500_264).abs() < 1e-7, "{y:?}");
}

#[test]
fn a_tie_compares_as_it_does_in_onnx() {
    for (operator, expected) in [("Greater", [0.0, 0.0, 1.0]), ("LessOrEqual", [1.0, 1.0, 0.0])] {
        let graph = load(&model(&[3], &[reals("t", &[], &[2.0]), node(&format!("y = {operator} x t"))])).unwrap();
        assert_eq!(run(&graph, &[1.0, 2.0, 3.0])[0].data(), expected);
    }
}

fn with_function(body: Vec<u8>) -> Vec<u8> {
    let function = [field(1, "F"), field(4, "a"), field(5, "b"), body, field(10, "local")].concat();
    let call = node_in(1, "y = local.F x", &[attribute("slope", number(3, 3))]);
    [model(&[2], &[call]), field(25, function)].concat()
}

#[test]
fn functions_are_inlined_with_their_arguments() {
    let graph = load(&with_function(node_in(7, "b = LeakyRelu a", &[attribute("alpha", field(21, "slope"))])));
    assert_eq!(run(&graph.unwrap(), &[-1.0, 1.0])[0].data(), [-3.0, 1.0]);
}

#[test]
fn a_function_may_be_called_without_an_optional_input() {
    let ports = [field(1, "F"), field(4, "a"), field(4, "low"), field(4, "high"), field(5, "b")].concat();
    let function = [ports, node_in(7, "b = Clip a low high", &[]), field(10, "local")].concat();
    for (call, expected) in [("y = local.F x one", [1.0, 2.0]), ("y = local.F x  one", [0.0, 1.0])] {
        let bytes = [model(&[2], &[reals("one", &[], &[1.0]), node(call)]), field(25, &function)].concat();
        assert_eq!(run(&load(&bytes).unwrap(), &[0.0, 2.0])[0].data(), expected);
    }
}

#[test]
fn truth_values_combine_and_nothing_encrypted_is_nan() {
    let tests = [reals("t", &[], &[2.0]), node("a = GreaterOrEqual x t"), node("b = LessOrEqual x t")].concat();
    for (last, expected) in [
        ("y = Or a b", [1.0, 1.0, 1.0]),
        ("y = Xor a b", [1.0, 0.0, 1.0]),
        ("y = Equal x t", [0.0, 1.0, 0.0]),
        ("y = IsNaN x", [0.0, 0.0, 0.0]),
    ] {
        let graph = load(&model(&[3], &[tests.clone(), node(last)])).unwrap();
        assert_eq!(run(&graph, &[1.0, 2.0, 3.0])[0].data(), expected, "{last}");
    }
}

#[test]
fn the_client_picks_a_label_that_is_looked_up_by_a_comparison() {
    let constants = [reals("zero", &[], &[0.0]), integers("labels", &[2], &[7, 9])].concat();
    let cast = node_in(1, "i = Cast above", &[attribute("to", number(3, 7))]);
    let graph = load(&model(&[3], &[constants, node("above = Greater x zero"), cast, node("y = Gather labels i")]));
    let graph = graph.unwrap();
    assert!(!graph.has_functions());
    assert_eq!(run(&graph, &[-1e-9, 0.0, 1e-9])[0].data(), [7.0, 7.0, 9.0]);
}

#[test]
fn each_limit_names_itself() {
    refused(load(&with_function(node_in(7, "b = local.F a", &[]))), "max-nesting");
    refused(load(&model(&[1], &[reals("w", &[1 << 20, 1 << 20], &[]), node("y = Add x w")])), "max-elements");
    refused(load(&model(&[1], &[integers("s", &[1], &[1 << 30]), node("y = Expand x s")])), "max-elements");
    let small = classifier("y = Identity p");
    refused(load_with(&small, &Options { max_nodes: 2, ..Options::default() }), "max-nodes");
    refused(load_with(&small, &Options { max_bytes: 9, ..Options::default() }), "max-model-bytes");
}

#[test]
fn external_weights_come_only_from_the_models_folder() {
    let root = tempfile::tempdir().unwrap();
    let (folder, outside) = (root.path().join("model"), root.path().join("outside"));
    std::fs::create_dir(&folder).unwrap();
    for path in [&folder.join("weights"), &outside] {
        std::fs::write(path, [9f32, 5.0].map(f32::to_le_bytes).concat()).unwrap();
    }
    let with = |location: &str, offset: &str| {
        let entry = |key, value| field(13, [field(1, key), field(2, value)].concat());
        let weights =
            stored("w", &[1], 1, [entry("location", location), entry("offset", offset), number(14, 1)].concat());
        std::fs::write(folder.join("m.onnx"), model(&[1], &[weights, node("y = Mul x w")])).unwrap();
        import(&folder.join("m.onnx"), &Options::default()).map(|imported| imported.graph)
    };
    assert_eq!(run(&with("weights", "4").unwrap(), &[2.0])[0].data(), [10.0]);
    refused(with("weights", "6"), "cut short");
    refused(with("missing", "0"), "keep that file beside the model");
    refused(with("../outside", "0"), "not a file inside the model's folder");
    refused(with(outside.to_str().unwrap(), "0"), "not a file inside the model's folder");
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&outside, folder.join("link")).unwrap();
        refused(with("link", "0"), "not a file inside the model's folder");
    }
}

#[test]
#[cfg(unix)]
fn a_model_and_its_weights_may_be_links_into_one_folder_of_blobs() {
    let root = tempfile::tempdir().unwrap();
    let (blobs, snapshot) = (root.path().join("blobs"), root.path().join("snapshots/main"));
    [&blobs, &snapshot].into_iter().for_each(|folder| std::fs::create_dir_all(folder).unwrap());
    let location = field(13, [field(1, "location"), field(2, "model.onnx.data")].concat());
    let weights = stored("w", &[1], 1, [location, number(14, 1)].concat());
    std::fs::write(blobs.join("1a"), model(&[1], &[weights, node("y = Mul x w")])).unwrap();
    std::os::unix::fs::symlink("../../blobs/1a", snapshot.join("model.onnx")).unwrap();
    let with_weights_at = |target: &str| {
        let link = snapshot.join("model.onnx.data");
        std::fs::write(snapshot.join(target), 5f32.to_le_bytes()).unwrap();
        std::os::unix::fs::symlink(target, &link).unwrap();
        let graph = import(&snapshot.join("model.onnx"), &Options::default()).map(|imported| imported.graph);
        std::fs::remove_file(link).unwrap();
        graph
    };
    assert_eq!(run(&with_weights_at("../../blobs/2b").unwrap(), &[2.0])[0].data(), [10.0]);
    refused(with_weights_at("../../private"), "not a file inside the model's folder");
}

/// Resizes the row 0, 1, 2 ... to the nearest element.
fn resized(length: i64, scale: f32, opset: u8, attributes: &[Vec<u8>]) -> Vec<f64> {
    let call = if opset < 11 { "y = Resize x scales" } else { "y = Resize x  scales" };
    let mut bytes = model(&[length], &[reals("scales", &[1], &[scale]), node_in(1, call, attributes)]);
    *bytes.last_mut().unwrap() = opset;
    let row: Vec<f64> = (0..length).map(|value| value as f64).collect();
    run(&load(&bytes).unwrap(), &row)[0].data().to_vec()
}

#[test]
fn resize_rounds_as_pytorch_and_onnxruntime_do() {
    let pytorch = [("coordinate_transformation_mode", "asymmetric"), ("nearest_mode", "floor")];
    let pytorch = pytorch.map(|(name, text)| attribute(name, field(4, text)));
    assert_eq!(resized(12, 2.0 / 3.0, 17, &pytorch), [0.0, 1.0, 3.0, 4.0, 6.0, 7.0, 9.0, 10.0]);
    assert_eq!(resized(10, 1.3, 17, &pytorch).len(), 13);
    assert_eq!(resized(4, 1.2, 17, &pytorch), [0.0, 1.0, 2.0, 3.0]);
    let symmetric = [attribute("coordinate_transformation_mode", field(4, "half_pixel_symmetric"))];
    assert_eq!(resized(6, 1.6, 19, &symmetric)[4], 2.0);
    assert_eq!(resized(4, 0.6, 10, &[]), [0.0, 2.0]);
    assert_eq!(resized(2, 1.5, 10, &[]), [0.0, 0.0, 1.0]);
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let whole = classifier("y = Identity p");
    (0..whole.len()).for_each(|length| refused(load(&whole[..length]), "not an ONNX model"));
}

#[test]
fn damaged_models_never_panic() {
    for model in [classifier("y = Gather labels i"), with_function(node_in(7, "b = Relu a", &[]))] {
        assert!(crate::mutation::survivors(&model, 3000) > 0);
    }
}
