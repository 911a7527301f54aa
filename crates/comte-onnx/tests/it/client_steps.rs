//! Models whose first steps need plain values: look-ups, encoders and trees.

use comte_graph::{Array, Result};
use comte_onnx::{Error, Imported, Options, Steps, import_bytes};

use crate::mutation::{damaged, run_on_ones, survivors};
use crate::writing::{attribute, field, model, node, node_in, number, reals};

fn load(bytes: &[u8]) -> std::result::Result<Imported, Error> {
    import_bytes(bytes, &Options { client_steps: true, ..Options::default() })
}

fn run(Imported { graph, steps }: &Imported, x: &[f64]) -> Result<Vec<f64>> {
    let steps = steps.as_ref().unwrap();
    let inputs = steps.run(&[Array::new(&steps.inputs()[0].shape, x)?])?;
    Ok(graph.evaluate(&inputs)?[0].data().to_vec())
}

fn ints(name: &str, values: &[i64]) -> Vec<u8> {
    attribute(name, values.iter().flat_map(|&value| number(8, value)).collect())
}

fn floats(name: &str, values: &[f32]) -> Vec<u8> {
    attribute(name, field(7, values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>()))
}

/// Two tokens' embeddings, and then a dense layer.
fn embedding() -> Vec<u8> {
    let weights = [reals("table", &[3, 2], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]), reals("dense", &[2], &[100.0, 1.0])];
    let tokens = node_in(1, "tokens = Cast x", &[attribute("to", number(3, 7))]);
    model(&[2], &[weights.concat(), tokens, node("e = Gather table tokens"), node("y = MatMul e dense")])
}

#[test]
fn a_look_up_is_refused_with_what_it_would_share_or_else_is_the_clients() {
    let refusal = import_bytes(&embedding(), &Options::default()).err().unwrap().to_string();
    assert!(refusal.contains("client_steps=True") && refusal.contains("table of 3 x 2 numbers"), "{refusal}");

    let imported = load(&embedding()).unwrap();
    assert_eq!(run(&imported, &[2.0, 0.0]).unwrap(), [506.0, 102.0]);
    for (token, words) in [(3.0, "outside the model's vocabulary of 3, at [0]"), (-1.0, "is negative")] {
        assert!(run(&imported, &[token, 0.0]).unwrap_err().to_string().contains(words));
    }
    let shared = imported.steps.unwrap().onnx().clone();
    assert!(!shared.windows(4).any(|bytes| bytes == 100f32.to_le_bytes()));
}

/// The shapes of what the client sends.
fn sent(Imported { graph, .. }: &Imported) -> Vec<&[usize]> {
    graph.inputs().iter().map(|input| graph.shape(input.value)).collect()
}

/// Tokens, their embeddings `e` and a normalisation `n` of those, before these nodes.
fn normalised(nodes: &[&str]) -> Imported {
    let weights = [
        reals("table", &[2, 3], &[1.0, 2.0, 3.0, 4.0, 6.0, 11.0]),
        reals("gain", &[3], &[1.0, 1.0, 7.0]),
        reals("dense", &[3, 3], &[0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0]),
        reals("zero", &[], &[0.0]),
    ];
    let tokens = node_in(1, "tokens = Cast x", &[attribute("to", number(3, 7))]);
    let start = ["e = Gather table tokens", "same = Identity e", "n = LayerNormalization same gain"];
    let nodes: Vec<u8> = start.iter().chain(nodes).flat_map(|text| node(text)).collect();
    load(&model(&[1, 1], &[weights.concat(), tokens, nodes])).unwrap()
}

#[test]
fn the_client_normalises_embeddings_unless_the_server_needs_them_as_they_are() {
    let last = 7.0 * 1.5f64.sqrt();
    let after = normalised(&["y = MatMul n dense"]);
    assert!(sent(&after).len() == 1 && !after.graph.has_functions());
    assert!((run(&after, &[0.0]).unwrap()[0] - last).abs() < 1e-3);

    let before = normalised(&["d = MatMul n dense", "y = Add d e"]);
    assert!(sent(&before).len() == 1 && before.graph.has_functions());
    assert!((run(&before, &[0.0]).unwrap()[0] - (last + 1.0)).abs() < 1e-3);
    assert_eq!(before.steps.unwrap().shared(), ["a look-up table of 2 x 3 numbers"]);
}

#[test]
fn a_mask_that_each_layer_makes_is_sent_once_as_flags() {
    let layers =
        ["d = MatMul n dense", "a = Equal x zero", "b = Equal x zero", "c = Where a zero d", "y = Where b zero c"];
    let imported = normalised(&layers);
    assert_eq!(sent(&imported), [&[1, 1, 3][..], &[1, 1]]);
    assert_eq!(imported.graph.inputs()[1].domain.hull(), Some((0.0, 1.0)));
}

const THRESHOLD: f32 = 0.1;

/// Gives 1 if feature 0 passes a test against [`THRESHOLD`]; otherwise 2 if feature 1 is at most 0, and else 4.
fn tree(mode: &str, missing_passes: bool, if_false: i64) -> Vec<u8> {
    let modes = [mode, "LEAF", "BRANCH_LEQ", "LEAF", "LEAF"].map(|mode| field(9, mode)).concat();
    let attributes = [
        attribute("nodes_modes", modes),
        ints("nodes_treeids", &[0; 5]),
        ints("nodes_nodeids", &[0, 1, 2, 3, 4]),
        ints("nodes_featureids", &[0, 0, 1, 0, 0]),
        floats("nodes_values", &[THRESHOLD, 0.0, 0.0, 0.0, 0.0]),
        ints("nodes_truenodeids", &[1, 0, 3, 0, 0]),
        ints("nodes_falsenodeids", &[2, 0, if_false, 0, 0]),
        ints("nodes_missing_value_tracks_true", &[missing_passes.into(), 0, 0, 0, 0]),
        ints("target_treeids", &[0; 3]),
        ints("target_nodeids", &[1, 3, 4]),
        ints("target_ids", &[0; 3]),
        floats("target_weights", &[1.0, 2.0, 4.0]),
    ];
    model(&[1, 2], &[node_in(1, "y = ai.onnx.ml.TreeEnsembleRegressor x", &attributes)])
}

#[test]
fn a_tree_decides_as_floats_do_with_sums_and_products_alone() {
    let tests: [fn(&f32, &f32) -> bool; 6] = [f32::le, f32::lt, f32::ge, f32::gt, f32::eq, f32::ne];
    let values = [f32::MIN, -0.0, THRESHOLD.next_down(), THRESHOLD, THRESHOLD.next_up(), f32::INFINITY, f32::NAN];
    for (mode, test) in ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"].into_iter().zip(tests) {
        for missing_passes in [false, true] {
            let imported = load(&tree(&format!("BRANCH_{mode}"), missing_passes, 4)).unwrap();
            assert!(!imported.graph.has_functions());
            for (x, y) in values.into_iter().flat_map(|x| values.map(|y| (x, y))) {
                let passes = test(&x, &THRESHOLD) || (missing_passes && x.is_nan());
                let otherwise = if y <= 0.0 { 2.0 } else { 4.0 };
                let found = run(&imported, &[x.into(), y.into()]).unwrap()[0];
                assert!((found - if passes { 1.0 } else { otherwise }).abs() < 1e-12, "{mode} {x} {y}: {found}");
            }
        }
    }
}

#[test]
fn a_client_gets_no_threshold() {
    let steps = load(&tree("BRANCH_LEQ", false, 4)).unwrap().steps.unwrap();
    assert!(!steps.onnx().windows(4).any(|bytes| bytes == THRESHOLD.to_le_bytes()));
}

#[test]
fn a_cycle_or_a_missing_node_is_refused() {
    for (if_false, words) in [(0, "do not form trees"), (9, "has no node 9")] {
        let refusal = load(&tree("BRANCH_LEQ", false, if_false)).err().unwrap().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn damaged_models_and_damaged_steps_never_panic() {
    for model in [embedding(), tree("BRANCH_LT", true, 4)] {
        assert!(survivors(&model, 2000) > 0);
        let stored = load(&model).unwrap().steps.unwrap().onnx().clone();
        let loaded = (0..2000).filter_map(|seed| Steps::load(damaged(&stored, seed).into()).ok());
        assert!(loaded.filter(|steps| !steps.shared().is_empty() && run_on_ones(steps).is_ok()).count() > 0);
    }
}
