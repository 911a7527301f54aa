use std::f64::consts::{FRAC_2_PI, SQRT_2};

use super::*;
use crate::{Array, Comparison, Function};

const TOKENS: usize = 4;
const CHANNELS: usize = 6;

fn random(seed: u64, shape: &[usize]) -> Array {
    let mut rng = fastrand::Rng::with_seed(seed);
    Array::new(shape, (0..shape.iter().product()).map(|_: usize| 4.0 * rng.f64() - 2.0).collect::<Vec<_>>()).unwrap()
}

/// The graph of an input of this shape and a mask for its tokens.
fn graph(shape: &[usize], build: impl FnOnce(&mut Graph, Value, Value) -> Result<Value>) -> Graph {
    let mut graph = Graph::new();
    let x = graph.input("x", shape, None).unwrap();
    let mask = graph.input("mask", &[1, TOKENS], None).unwrap();
    let y = build(&mut graph, x, mask).unwrap();
    graph.output("y", y).unwrap();
    graph
}

#[track_caller]
fn assert_same_results(graph: &Graph, other: &Graph) {
    let inputs = [random(1, graph.shape(graph.inputs()[0].value)), Array::vector(vec![1.0, 0.0, 1.0, 0.0])];
    let [expected, found] = [graph, other].map(|graph| graph.evaluate(&inputs).unwrap().remove(0));
    assert_eq!(expected.shape(), found.shape());
    assert!(expected.data().iter().zip(found.data()).all(|(a, b)| (a - b).abs() < 1e-7), "{expected:?} {found:?}");
}

#[track_caller]
fn recognised(shape: &[usize], build: impl FnOnce(&mut Graph, Value, Value) -> Result<Value>) -> Recognised {
    let graph = graph(shape, build);
    let recognised = graph.recognised(Some(&[false, true])).unwrap();
    assert_same_results(&graph, &recognised.graph);
    recognised
}

fn functions(graph: &Graph) -> Vec<String> {
    let names = graph.live().filter_map(|value| match graph.op(value) {
        Op::Apply { function: Function::GeluTanh, .. } => Some("gelu_tanh".into()),
        Op::Apply { function, .. } => Some(function.to_string()),
        Op::Softmax { axis, .. } => Some(format!("softmax {axis}")),
        Op::Reduce { reduction, .. } => Some(format!("{reduction:?}")),
        Op::Compare { .. } => Some("comparison".into()),
        _ => None,
    });
    names.collect()
}

/// `x` times `(1 + gate(inner)) / 2`.
fn gated(g: &mut Graph, x: Value, gate: Function, inner: Value) -> Result<Value> {
    let opened = g.apply(gate, inner)?;
    let opened = g.scale(opened, 1.0, 1.0)?;
    let product = g.mul(x, opened)?;
    g.scale(product, 0.5, 0.0)
}

#[test]
fn activations_are_found_by_their_values() {
    let found =
        |build: fn(&mut Graph, Value) -> Result<Value>| functions(&recognised(&[9], |g, x, _| build(g, x)).graph);
    let erf = |g: &mut Graph, x| {
        let inner = g.scale(x, f64::from(SQRT_2 as f32).recip(), 0.0)?;
        gated(g, x, Function::Erf, inner)
    };
    let tanh = |g: &mut Graph, x| {
        let cube = g.pow(x, 3.0)?;
        let cube = g.scale(cube, 0.044715, 0.0)?;
        let sum = g.add(x, cube)?;
        let inner = g.scale(sum, FRAC_2_PI.sqrt(), 0.0)?;
        gated(g, x, Function::Tanh, inner)
    };
    let quotient = |g: &mut Graph, x, offset| {
        let negated = g.scale(x, -1.0, 0.0)?;
        let exponential = g.apply(Function::Exp, negated)?;
        let divisor = g.scale(exponential, 1.0, offset)?;
        g.div(x, divisor)
    };
    assert_eq!(found(erf), ["gelu"]);
    assert_eq!(found(tanh), ["gelu_tanh"]);
    assert_eq!(found(|g, x| gated(g, x, Function::Erf, x)), ["gate"]);
    assert_eq!(functions(&recognised(&[9], |g, x, _| quotient(g, x, 1.0)).graph), ["silu"]);
    assert_eq!(functions(&recognised(&[9], |g, x, _| quotient(g, x, -9.0)).graph), ["exp", "inverse"]);
}

#[test]
fn a_softmax_is_found_only_where_each_element_meets_its_own_sum() {
    let spelled = |axis: usize, keeps_axis: bool| {
        move |g: &mut Graph, x, _| {
            let largest = g.max(x, &[axis], true)?;
            let shifted = g.sub(x, largest)?;
            let exponentials = g.apply(Function::Exp, shifted)?;
            let sums = g.sum(exponentials, &[axis], keeps_axis)?;
            g.div(exponentials, sums)
        }
    };
    assert_eq!(functions(&recognised(&[3, 3], spelled(1, true)).graph), ["softmax 1"]);
    assert_eq!(functions(&recognised(&[3, 3], spelled(0, false)).graph), ["softmax 0"]);
    assert_eq!(functions(&recognised(&[3, 3], spelled(1, false)).graph), ["Max", "exp", "Sum", "inverse"]);
}

fn causal(g: &mut Graph, kept: f64, masked: f64) -> Value {
    let values = (0..TOKENS * TOKENS).map(|at| if at % TOKENS <= at / TOKENS { kept } else { masked });
    g.constant(Array::new(&[TOKENS, TOKENS], values.collect::<Vec<_>>()).unwrap())
}

/// Ways to mask scores, given a mask and a penalty. Each comes with the numbers of its plain and encrypted masks.
#[allow(clippy::type_complexity)]
const MASKINGS: [(fn(&mut Graph, Value, Value, f64) -> Result<Value>, [usize; 2]); 7] = [
    (|g, x, _, big| Ok(causal(g, 0.5, big)).and_then(|penalties| g.add(x, penalties)), [1, 0]),
    (
        |g, x, _, big| {
            let [is_masked, filling] = [causal(g, 0.0, 1.0), g.scalar(big)];
            let masked = g.select(is_masked, filling, x)?;
            g.scale(masked, 0.5, 0.0)
        },
        [1, 0],
    ),
    (|g, x, mask, big| Ok(g.scalar(big)).and_then(|big| g.select(mask, x, big)), [0, 1]),
    (
        |g, x, mask, big| {
            let inverted = g.scale(mask, -1.0, 1.0)?;
            let penalties = g.scale(inverted, -big.max(-1e30), 0.0)?;
            g.sub(x, penalties)
        },
        [0, 1],
    ),
    (
        |g, x, mask, big| {
            let keys = g.reshape(mask, &[1, 1, TOKENS])?;
            let keys = g.broadcast_to(keys, &[1, TOKENS, TOKENS])?;
            let inverted = g.scale(keys, -1.0, 1.0)?;
            let [zero, big] = [0.0, big].map(|number| g.scalar(number));
            let is_masked = g.compare(Comparison::NotEqual, inverted, zero)?;
            let penalties = g.select(is_masked, big, inverted)?;
            g.add(x, penalties)
        },
        [0, 1],
    ),
    (
        |g, x, mask, big| {
            let [past, zero, big] = [causal(g, 1.0, 0.0), g.scalar(0.0), g.scalar(big)];
            let both = g.mul(past, mask)?;
            let penalties = g.select(both, zero, big)?;
            g.add(penalties, x)
        },
        [1, 1],
    ),
    (
        |g, x, mask, big| {
            let [future, zero, big] = [causal(g, 0.0, big), g.scalar(0.0), g.scalar(big)];
            let penalties = g.select(mask, zero, big)?;
            let masked = g.add(x, penalties)?;
            let flat = g.add(masked, future).and_then(|masked| g.reshape(masked, &[2 * TOKENS, TOKENS]))?;
            g.reshape(flat, &[2, TOKENS, TOKENS])
        },
        [1, 1],
    ),
];

#[test]
fn a_mask_comes_off_the_scores_however_it_is_written() {
    for (index, (masking, counts)) in MASKINGS.into_iter().enumerate() {
        for penalty in [-1e4, -1e9, f64::from(f32::MIN), f64::NEG_INFINITY] {
            let Recognised { graph, masks } = recognised(&[2, TOKENS, TOKENS], |g, x, mask| {
                let masked = masking(g, x, mask, penalty)?;
                g.softmax(masked, 2)
            });
            let Op::Softmax { input, .. } = *graph.op(graph.outputs()[0].value) else { panic!("no softmax") };
            let kept = graph.masked(input).kept;
            let plain = kept.iter().filter(|&&kept| graph.as_constant(kept).is_some()).count();
            assert_eq!([plain, kept.len() - plain], counts, "masking {index}");
            assert_eq!(masks, vec![1; counts[1]]);
            assert_eq!(functions(&graph), ["softmax 2"]);
            let constants = graph.live().filter_map(|value| graph.as_constant(value)).flat_map(Array::data);
            assert!(constants.filter(|x| x.is_finite()).all(|x| x.abs() <= 1.0), "masking {index}");
        }
    }
}

#[test]
fn an_input_that_is_not_all_zeros_and_ones_is_no_mask() {
    let graph = graph(&[TOKENS], |g, x, mask| {
        let penalties = g.scale(mask, -1e4, 0.0)?;
        let masked = g.add(x, penalties)?;
        g.softmax(masked, 1)
    });
    assert_eq!(graph.recognised(Some(&[false, false])).unwrap().masks, []);
}

fn dense(g: &mut Graph, x: Value, seed: u64) -> Result<Value> {
    let [weights, bias] = [&[CHANNELS, CHANNELS][..], &[CHANNELS]].map(|shape| g.constant(random(seed, shape)));
    let product = g.matmul(x, weights)?;
    g.add(product, bias)
}

#[test]
fn only_the_residual_is_left_to_centre_unless_the_sum_has_another_reader() {
    for has_reader in [false, true] {
        let Recognised { graph, .. } = recognised(&[TOKENS, CHANNELS], |g, x, _| {
            let layer = dense(g, x, 2)?;
            let sum = g.add(layer, x)?;
            let variance = g.variance(sum, &[1], true)?;
            let mean = g.mean(sum, &[1], false).and_then(|mean| g.insert_axis(mean, 1))?;
            let centred = g.sub(sum, mean)?;
            let result = g.mul(centred, variance)?;
            if has_reader { g.add(result, sum) } else { Ok(result) }
        });
        let input = graph.inputs()[0].value;
        let sums_input =
            graph.live().any(|value| matches!(*graph.op(value), Op::Reduce { input: x, .. } if x == input));
        assert_eq!(sums_input, !has_reader);
        assert_eq!(functions(&graph).contains(&"Variance".into()), has_reader);
    }
}

#[test]
fn channels_are_reordered_only_between_weights() {
    for is_enclosed in [true, false] {
        let graph = graph(&[TOKENS, CHANNELS], |g, x, _| {
            let [gate, value] = [dense(g, x, 2)?, dense(g, x, 3)?];
            let gate = g.apply(Function::Silu, gate)?;
            let hidden = g.mul(gate, value)?;
            if is_enclosed { dense(g, hidden, 4) } else { Ok(hidden) }
        });
        let activation =
            |graph: &Graph| graph.live().find(|&value| matches!(graph.op(value), Op::Apply { .. })).unwrap();
        let reordered = graph.with_channel_orders(&[(activation(&graph), vec![2, 0, 1, 5, 4, 3])]).unwrap();
        assert_same_results(&graph, &reordered);
        let inputs = [random(1, &[TOKENS, CHANNELS]), random(1, &[TOKENS])];
        let [before, after] = [graph, reordered].map(|graph| {
            let mut seen = Vec::new();
            let watched = activation(&graph);
            graph
                .observe(&inputs, |value, array| seen.extend(array.data().iter().filter(|_| value == watched)))
                .unwrap();
            seen
        });
        let [first, third]: [f64; 2] = [before[0], before[2]];
        assert_eq!(after[0], if is_enclosed { third } else { first });
    }
}
