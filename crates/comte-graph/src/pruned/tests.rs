use fastrand::Rng;

use crate::{Array, Function, Graph, Op, Result, Value};

fn random(rng: &mut Rng, shape: &[usize]) -> Array {
    Array::new(shape, (0..shape.iter().product()).map(|_| 2.0 * rng.f64() - 1.0).collect::<Vec<_>>()).unwrap()
}

fn graph(shape: &[usize], build: impl FnOnce(&mut Graph, Value) -> Result<Value>) -> Graph {
    let mut graph = Graph::new();
    let x = graph.input("x", shape, None).unwrap();
    let y = build(&mut graph, x).unwrap();
    graph.output("y", y).unwrap();
    graph
}

/// The pruned graph, if there is one, after checking that it gives the same result.
#[track_caller]
fn pruned(graph: &Graph) -> Option<Graph> {
    let pruned = graph.pruned(0).unwrap()?;
    let inputs = [random(&mut Rng::with_seed(1), graph.shape(graph.inputs()[0].value))];
    let [whole, part] = [graph, &pruned].map(|graph| graph.evaluate(&inputs).unwrap().remove(0));
    assert_eq!(whole.shape(), part.shape());
    assert!(whole.data().iter().zip(part.data()).all(|(a, b)| (a - b).abs() <= 1e-9 * (1.0 + a.abs())));
    Some(pruned)
}

fn shapes(graph: &Graph, is_wanted: fn(&Op) -> bool) -> Vec<Vec<usize>> {
    let nodes = graph.liveness().needed().map(|index| &graph.nodes()[index]).collect::<Vec<_>>();
    nodes.into_iter().filter(|node| is_wanted(&node.op)).map(|node| node.shape.clone()).collect()
}

fn dense(graph: &mut Graph, x: Value, outputs: usize) -> Result<Value> {
    let inputs = *graph.shape(x).last().unwrap();
    let weights = graph.constant(random(&mut Rng::with_seed(x.index() as u64), &[inputs, outputs]));
    graph.matmul(x, weights)
}

/// Two heads of width 3 over 5 tokens, and a residual sum.
fn attention(graph: &mut Graph, x: Value) -> Result<Value> {
    let [queries, keys, values] = [[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]].map(|order| {
        let projected = dense(graph, x, 6)?;
        let heads = graph.reshape(projected, &[1, 5, 2, 3])?;
        graph.transpose(heads, &order)
    });
    let scores = graph.matmul(queries?, keys?)?;
    let shares = graph.softmax(scores, 3)?;
    let mixed = graph.matmul(shares, values?)?;
    let mixed = graph.transpose(mixed, &[0, 2, 1, 3])?;
    let joined = graph.reshape(mixed, &[1, 5, 6])?;
    graph.add(joined, x)
}

#[test]
fn the_last_layer_has_one_query_and_all_its_keys_and_values() {
    let whole = graph(&[1, 5, 6], |g, x| {
        let first = attention(g, x)?;
        let second = attention(g, first)?;
        let scores = dense(g, second, 9)?;
        g.take(scores, 1, &[4])
    });
    let products = shapes(&pruned(&whole).unwrap(), |op| matches!(op, Op::MatrixProduct(..)));
    assert_eq!(products[..5], shapes(&whole, |op| matches!(op, Op::MatrixProduct(..)))[..5]);
    let last: [&[usize]; 6] = [&[1, 1, 6], &[1, 5, 6], &[1, 5, 6], &[1, 2, 1, 5], &[1, 2, 1, 3], &[1, 1, 9]];
    assert_eq!(products[5..], last);
}

#[test]
fn a_tensor_keeps_what_any_of_its_readers_needs() {
    let whole = graph(&[8, 3], |g, x| {
        let y = g.apply(Function::Tanh, x)?;
        let [a, b] = [[6, 1], [1, 2]].map(|rows| g.take(y, 0, &rows));
        g.mul(a?, b?)
    });
    assert_eq!(shapes(&pruned(&whole).unwrap(), |op| matches!(op, Op::Apply { .. })), [[3, 3]]);
}

#[test]
fn nothing_changes_for_most_of_an_axis_for_a_mixed_axis_or_for_a_small_tensor() {
    let sliced = |axis: usize, positions: &[usize]| {
        graph(&[4, 4], |g, x| g.softmax(x, 1).and_then(|shares| g.take(shares, axis, positions)))
    };
    assert!(pruned(&sliced(0, &[0, 1, 3])).is_none());
    assert!(pruned(&sliced(1, &[0])).is_none());
    assert!(pruned(&sliced(0, &[0])).is_some());
    assert!(sliced(0, &[0]).pruned(16).unwrap().is_none());
}

/// An operation on `x`, which may also read an earlier tensor.
fn random_step(rng: &mut Rng, g: &mut Graph, x: Value, earlier: Value) -> Result<Value> {
    let mut shape = g.shape(x).to_vec();
    let axis = rng.usize(..shape.len());
    let length = shape[axis];
    match rng.u8(..12) {
        0 => g.apply(Function::Tanh, x),
        1 => g.mul(x, earlier).or_else(|_| g.add(x, x)),
        2 => dense(g, x, rng.usize(1..7)),
        3 => g.softmax(x, axis),
        4 => g.sum(x, &[axis], true),
        5 => g.concat(&[x, x], axis),
        6 => {
            let mut order: Vec<usize> = (0..shape.len()).collect();
            rng.shuffle(&mut order);
            g.transpose(x, &order)
        }
        7 => {
            rng.shuffle(&mut shape);
            g.reshape(x, &shape)
        }
        8 => g.reshape(x, &[length, g.size(x) / length]),
        9 => g.broadcast_to(x, &[&[2], &shape[..]].concat()),
        10 => g.spread(x, axis, (0..rng.usize(1..7)).map(|_| rng.usize(..=length).checked_sub(1))),
        _ => {
            let offsets = g.constant(random(rng, &shape[axis..]));
            g.add(x, offsets)
        }
    }
}

#[test]
fn random_graphs_give_the_same_results() {
    let changed = (0..2000).filter_map(|seed| {
        let mut rng = Rng::with_seed(seed);
        pruned(&graph(&[4, 6, 2], |g, x| {
            let mut values = vec![x];
            for _ in 0..6 {
                let earlier = values[rng.usize(..values.len())];
                values.push(random_step(&mut rng, g, values[values.len() - 1], earlier)?);
            }
            let axis = rng.usize(..g.shape(values[6]).len());
            g.take(values[6], axis, &[rng.usize(..g.shape(values[6])[axis])])
        }))
    });
    assert!(changed.count() > 1000);
}
