//! Circuits, run on plain slots, give what their steps mean, and leave zeros wherever there is no element.

use std::collections::BTreeSet;

use comte_ckks::circuit::Matrix;
use comte_ckks::{Complex, Request, Security};
use comte_graph::{Array, Graph, PAD, Result, Value, Window};
use fastrand::Rng;

use super::*;
use crate::layout::Layout;
use crate::pack::{Memory, pack};
use crate::schedule::{linked_depth, place_bootstraps};
use crate::simulate::{Noise, Simulation};
use crate::testing::{assert_close, lowered, random_values};

type SlotValues = Vec<Complex>;

fn in_slots(layout: &Layout, values: &[f64], slots: usize) -> Vec<SlotValues> {
    let slot = |element: &u32| Complex::from(if *element == PAD { 0.0 } else { values[*element as usize] });
    layout.occupants().iter().map(|period| period.iter().cycle().take(slots).map(slot).collect()).collect()
}

/// Adds a plain vector times a rotation of `x`.
fn add_product(sum: &mut [Complex], plain: &Plain, x: &[Complex], rotation: i64) {
    let values = plain.values().unwrap();
    for (slot, sum) in sum.iter_mut().enumerate() {
        *sum += values[slot % values.len()] * x[(slot as i64 + rotation).rem_euclid(x.len() as i64) as usize];
    }
}

fn interpret(circuit: &Circuit, inputs: Vec<SlotValues>) -> Vec<SlotValues> {
    let ones = vec![Complex::from(1.0); inputs[0].len()];
    let mut inputs = inputs.into_iter();
    let mut wires: Vec<SlotValues> = Vec::new();
    for node in &circuit.nodes {
        let mut sum = vec![Complex::from(0.0); ones.len()];
        let mut add = |plain: &Plain, x: &[Complex], rotation: i64| add_product(&mut sum, plain, x, rotation);
        let mut multiply = |wire: Wire, matrix: &Matrix| {
            matrix.diagonals.iter().for_each(|(rotation, plain)| add(plain, &wires[wire.0], *rotation));
        };
        match &node.op {
            Op::Input => sum = inputs.next().unwrap(),
            Op::Conjugate { input } => sum = wires[input.0].iter().map(|x| x.conj()).collect(),
            Op::TimesI { input } => sum = wires[input.0].iter().map(|x| x * Complex::I).collect(),
            Op::Rotate { input, steps } => steps.iter().for_each(|&by| add(&Plain::Constant(1.0), &wires[input.0], by)),
            Op::Add { terms, offset } => {
                terms.iter().for_each(|&(factor, x)| add(&Plain::Constant(factor as f64), &wires[x.0], 0));
                offset.iter().for_each(|offset| add(offset, &ones, 0));
            }
            Op::Multiply { products, scaled, offset: None } => {
                scaled.iter().for_each(|(plain, x)| add(plain, &wires[x.0], 0));
                for &(factor, a, b) in products {
                    let product: SlotValues = wires[a.0].iter().zip(&wires[b.0]).map(|(a, b)| a * b).collect();
                    add(&Plain::Constant(factor as f64), &product, 0);
                }
            }
            Op::Linear { terms, offset } => {
                terms.iter().for_each(|(wire, matrix)| multiply(*wire, matrix));
                offset.iter().for_each(|offset| add(offset, &ones, 0));
            }
            Op::LinearSum(linear) => {
                linear.terms.iter().for_each(|(wire, matrix)| multiply(*wire, matrix));
                linear.offset.iter().for_each(|offset| add(offset, &ones, 0));
            }
            other => panic!("these tests have no {other:?}"),
        }
        wires.push(sum);
    }
    circuit.outputs.iter().map(|output| wires[output.0].clone()).collect()
}

/// Checks the circuit of a graph that has no functions, and returns the names of its methods.
fn check(graph: &Graph, log_degree: u32, seed: u64) -> BTreeSet<&'static str> {
    let slots = 1 << (log_degree - 1);
    let packed = pack(&lowered(graph), slots, Memory::Ample);
    let depth = linked_depth(&packed);
    let request = Request { log_degree, scale_bits: 30, depth, bootstrap: None, security: Security::Insecure };
    let parameters = Parameters::generate(&request).unwrap();
    let (scheduled, _) = place_bootstraps(&packed, &parameters).unwrap().apply(&packed, &parameters);
    let circuit = emit(&scheduled, &parameters);
    assert_eq!(circuit.keys(&parameters).unwrap(), outline(&scheduled, &parameters).keys(&parameters).unwrap());

    let mut rng = Rng::with_seed(seed);
    let layouts: Vec<&Layout> = (0..graph.inputs().len()).map(|input| scheduled.layout(StepId(input))).collect();
    let inputs: Vec<_> = layouts.iter().map(|layout| random_values(&mut rng, layout.size())).collect();
    let exact =
        Simulation::scheduled(&scheduled, &Noise::default()).run(1, 0, |input| inputs[input].clone(), |_, _| ());
    let expected = in_slots(scheduled.layout(scheduled.results[0]), &exact.results[0], slots);
    let inputs = layouts.iter().zip(&inputs).flat_map(|(layout, values)| in_slots(layout, values, slots));
    // Ranges from bounds make results small, so they are compared at their own size.
    let size = exact.results[0].iter().fold(0.0, |size, x| x.abs().max(size));
    let parts = |all: Vec<SlotValues>| all.concat().iter().flat_map(|x| [x.re / size, x.im / size]).collect::<Vec<_>>();
    assert_close(&parts(interpret(&circuit, inputs.collect())), &parts(expected), 1e-9, seed);

    let methods = scheduled.steps.iter().flat_map(|step| match &step.kind {
        Kind::Linear { terms, .. } => terms.iter().map(|term| term.route.route.method.name()).collect(),
        Kind::MatrixProduct { .. } => vec!["product"],
        _ => Vec::new(),
    });
    methods.collect()
}

fn input(graph: &mut Graph, name: &str, shape: &[usize]) -> Result<Value> {
    graph.input(name, shape, Some((-1.0, 1.0)))
}

fn constant(graph: &mut Graph, shape: &[usize]) -> Result<Value> {
    let values = random_values(&mut Rng::with_seed(graph.nodes().len() as u64), shape.iter().product());
    Ok(graph.constant(Array::new(shape, values)?))
}

#[test]
fn products_of_encrypted_matrices_of_any_shape_need_no_table() -> Result<()> {
    for seed in 0..24 {
        let mut rng = Rng::with_seed(seed);
        let [queries, keys, channels, outputs] = [(); 4].map(|()| rng.choice([10, 13, 16, 32, 45, 77]).unwrap());
        let heads = (1usize << 16).div_ceil(queries * keys * channels);
        let mut graph = Graph::new();
        let q = input(&mut graph, "q", &[heads, queries, channels])?;
        let k = input(&mut graph, "k", &[heads, channels, keys])?;
        let v = input(&mut graph, "v", &[heads, keys, outputs])?;
        let scores = graph.matmul(q, k)?;
        let result = if seed % 3 == 0 { scores } else { graph.matmul(scores, v)? };
        graph.output("y", result)?;
        let methods = check(&graph, rng.u32(10..14), seed);
        assert!(methods.contains("product") && !methods.contains("table"), "{seed}: {methods:?}");
    }
    Ok(())
}

#[test]
fn attention_with_its_weights_mask_and_row_statistics_keeps_tokens_in_their_rows() -> Result<()> {
    let shapes = [(1, 32, 4, 16, 12), (1, 21, 13, 12, 13), (2, 70, 3, 8, 13), (3, 40, 2, 32, 11), (1, 64, 2, 8, 10)];
    for (batch, tokens, heads, size, log_degree) in shapes {
        let width = heads * size;
        let mut g = Graph::new();
        let x = input(&mut g, "x", &[batch, tokens, width])?;
        let mask = input(&mut g, "mask", &[batch, 1, 1, tokens])?;
        let mut project = |order: [usize; 4]| {
            let weights = constant(&mut g, &[width, width])?;
            let all = g.matmul(x, weights)?;
            let split = g.reshape(all, &[batch, tokens, heads, size])?;
            g.transpose(split, &order)
        };
        let [q, k, v] = [project([0, 2, 1, 3])?, project([0, 2, 3, 1])?, project([0, 2, 1, 3])?];
        let scores = g.matmul(q, k)?;
        let causal = constant(&mut g, &[tokens, tokens])?;
        let mask = if tokens % 20 == 0 { g.mul(mask, causal)? } else { mask };
        let masked = g.mul(scores, mask)?;
        let sums = g.sum(masked, &[3], true)?;
        let squares = g.mul(sums, sums)?;
        let shares = g.mul(masked, squares)?;
        let mixed = g.matmul(shares, v)?;
        let ordered = g.transpose(mixed, &[0, 2, 1, 3])?;
        let joined = g.reshape(ordered, &[batch, tokens, width])?;
        let weights = constant(&mut g, &[width, width])?;
        let y = g.matmul(joined, weights)?;
        g.output("y", y)?;
        let methods = check(&g, log_degree, 1);
        assert!(methods.is_superset(&["product", "skewing"].into()), "{tokens}: {methods:?}");
    }
    Ok(())
}

#[test]
fn wide_layers_are_paired_and_sums_and_broadcasts_take_weights() -> Result<()> {
    for (tokens, width, log_degree) in [(16, 256, 12), (13, 200, 12), (70, 150, 14)] {
        let mut g = Graph::new();
        let x = input(&mut g, "x", &[tokens, width])?;
        let [weights, bias] = [constant(&mut g, &[width, width])?, constant(&mut g, &[width])?];
        let layer = g.matmul(x, weights)?;
        let biased = g.add(layer, bias)?;
        let y = g.add(biased, x)?;
        let squares = g.mul(y, y)?;
        let weighted = g.mul(squares, bias)?;
        let sums = g.sum(weighted, &[1], true)?;
        let narrow = g.mul(sums, sums)?;
        let spread = g.mul(narrow, bias)?;
        let result = g.add(spread, x)?;
        g.output("y", result)?;
        assert_eq!(check(&g, log_degree, 2), ["elementwise", "paired", "rowwise"].into(), "{tokens}");
    }
    Ok(())
}

#[test]
fn patches_of_an_image_reach_their_rows_with_no_table() -> Result<()> {
    let mut g = Graph::new();
    let image = input(&mut g, "image", &[1, 3, 56, 56])?;
    let kernel = constant(&mut g, &[512, 3, 8, 8])?;
    let patches = g.conv(image, kernel, 1, &Window { strides: vec![8, 8], ..Window::default() })?;
    let flat = g.reshape(patches, &[512, 49])?;
    let tokens = g.transpose(flat, &[1, 0])?;
    let first = constant(&mut g, &[1, 512])?;
    let x = g.concat(&[first, tokens], 0)?;
    let squares = g.mul(x, x)?;
    let heads = g.reshape(squares, &[50, 16, 32])?;
    let [queries, keys] = [g.transpose(heads, &[1, 0, 2])?, g.transpose(heads, &[1, 2, 0])?];
    let scores = g.matmul(queries, keys)?;
    g.output("y", scores)?;
    assert_eq!(check(&g, 13, 3), ["elementwise", "periodic", "product", "separable"].into());
    Ok(())
}
