//! Random maps and layouts, and the first passes on small graphs, for tests.

use std::collections::HashMap;

use comte_graph::{Array, Convolution, Extent, Graph, PAD, Result, Sliding, Value, View};
use fastrand::Rng;

use crate::analysis::Ranges;
use crate::expand::{Survey, expand};
use crate::layout::{Layout, Order, Step, Tile, TiledAxis};
use crate::lower::{Gain, lower};
use crate::map::{Kernel, Map};
use crate::options::Options;
use crate::program::InputSpec;
use crate::stage::{Lowered, Primitives};
use crate::striped::Striped;

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64, seed: u64) {
    assert_eq!(found.len(), expected.len(), "seed {seed}");
    let wrong =
        found.iter().zip(expected).position(|(a, b)| (a - b).abs() > tolerance * b.abs().max(1.0) || a.is_nan());
    assert_eq!(wrong.map(|at| (at, found[at], expected[at])), None, "seed {seed}");
}

pub fn random_values(rng: &mut Rng, count: usize) -> Vec<f64> {
    (0..count).map(|_| 2.0 * rng.f64() - 1.0).collect()
}

pub fn random_shape(rng: &mut Rng) -> Vec<usize> {
    (0..rng.usize(1..4)).map(|_| rng.choice([1, 2, 3, 4, 5, 6, 8, 12, 16]).unwrap()).collect()
}

/// One of the orders, or tiles of any size in any place.
pub fn random_layout(rng: &mut Rng, shape: &[usize], slots: usize) -> Layout {
    if rng.bool() {
        return rng.choice(Order::ALL).unwrap().layout(shape, slots);
    }
    let mut axes = Vec::new();
    let mut places = Vec::new();
    for (axis, &length) in shape.iter().enumerate() {
        let low = rng.usize(1..=length);
        let tiles = [low, length.div_ceil(low)].map(|size| Tile { size, step: Step::Slots(0) }).into();
        axes.push(TiledAxis { length, tiles });
        places.extend([(axis, 0), (axis, 1)]);
    }
    rng.shuffle(&mut places);
    let [mut used, mut ciphertexts] = [1, 1];
    for (axis, digit) in places {
        let tile = &mut axes[axis].tiles[digit];
        let room = if rng.bool() { tile.size } else { tile.size.next_power_of_two() };
        if used * room <= slots && rng.u8(..4) > 0 {
            tile.step = Step::Slots(used);
            used *= room;
        } else {
            tile.step = Step::Ciphertexts(ciphertexts);
            ciphertexts *= tile.size;
        }
    }
    Layout::tiled(axes, used.next_power_of_two())
}

/// One to three maps that follow each other, and the shapes before, between and after them.
pub fn random_chain(rng: &mut Rng) -> (Vec<Map>, Vec<Vec<usize>>) {
    let mut shapes = vec![random_shape(rng)];
    let mut maps = Vec::new();
    for index in 0..rng.usize(1..4) {
        let (map, shape) = random_map(rng, shapes[index].clone());
        maps.push(map);
        shapes.push(shape);
    }
    (maps, shapes)
}

fn random_map(rng: &mut Rng, mut shape: Vec<usize>) -> (Map, Vec<usize>) {
    let from = shape.clone();
    let size: usize = from.iter().product();
    let axis = rng.usize(..from.len());
    let extent = Extent::all(&from)[axis];
    let map = match rng.u8(..7) {
        0 => Map::diagonal(size, Striped::new(extent.stride, random_values(rng, extent.length))),
        1 => Map::diagonal(size, Striped::uniform(rng.choice([1.0, -3.0, 0.5]).unwrap())),
        2 => {
            let mut order: Vec<usize> = (0..from.len()).collect();
            rng.shuffle(&mut order);
            shape = order.iter().map(|&axis| from[axis]).collect();
            Map::view(View::transposition(&from, &order))
        }
        3 => {
            shape[axis] = rng.usize(1..9);
            let picks = (0..shape[axis]).map(|_| if rng.u8(..5) == 0 { PAD } else { rng.u32(..extent.length as u32) });
            Map::view(View::along(&from, axis, picks.collect()))
        }
        4 if size < 100 => {
            shape.insert(axis + 1, 1);
            let narrow = shape.clone();
            shape[axis + 1] = rng.choice([3, 8, 16]).unwrap();
            Map::view(View::broadcast(&narrow, &shape))
        }
        5 => {
            shape[axis] = 1;
            let order: Vec<usize> = (0..from.len()).filter(|&other| other != axis).chain([axis]).collect();
            let sum = Map::kernel(Kernel::Sum { rows: size / extent.length, length: extent.length });
            sum.after(&Map::view(View::transposition(&from, &order))).unwrap()
        }
        _ => {
            let groups = if extent.length.is_multiple_of(2) { rng.usize(1..3) } else { 1 };
            let outputs = rng.usize(1..6);
            shape[axis] = groups * outputs;
            let kernel = if axis + 2 == from.len() { rng.choice([1, 3]).unwrap() } else { 1 };
            let convolution = Convolution {
                batch: size / extent.span(),
                groups,
                inputs: extent.length / groups,
                outputs,
                y: Sliding::pointwise(1),
                x: Sliding { kernel, padding: kernel / 2, ..Sliding::pointwise(extent.stride) },
                weights: random_values(rng, outputs * extent.length * kernel).into(),
            };
            Map::kernel(Kernel::Convolution(convolution.into()))
        }
    };
    (map, shape)
}

/// The graph of one input within `[-1, 1]` and one output.
pub fn graph(shape: &[usize], build: impl FnOnce(&mut Graph, Value) -> Result<Value>) -> Graph {
    let mut graph = Graph::new();
    let x = graph.input("x", shape, Some((-1.0, 1.0))).unwrap();
    let y = build(&mut graph, x).unwrap();
    graph.output("y", y).unwrap();
    graph
}

pub fn expanded(graph: &Graph) -> Primitives {
    let inputs = InputSpec::all(graph, &Options::default()).unwrap();
    expand(&graph.recognised(None).unwrap().graph, &inputs.iter().map(InputSpec::grids).collect::<Vec<_>>(), &[], None)
}

/// The primitives of a calibrated program. Any input but the first may be a mask.
pub fn surveyed(graph: &Graph, samples: &[Vec<Array>]) -> Primitives {
    let flags: Vec<bool> = (0..graph.inputs().len()).map(|index| index > 0).collect();
    let graph = graph.recognised(Some(&flags)).unwrap().graph;
    let survey = Survey::new(&graph, samples.len(), |index| samples[index].clone()).unwrap();
    expand(&graph, &vec![Striped::uniform(None); flags.len()], &[], Some(&survey))
}

/// A graph's primitives, with their ranges from its bounds.
pub fn analysed(graph: &Graph) -> (Primitives, Ranges) {
    let primitives = expanded(graph);
    let inputs = InputSpec::all(graph, &Options::default()).unwrap();
    let ranges =
        Ranges::new(&primitives, &inputs.iter().map(InputSpec::ranges).collect::<Vec<_>>(), None, None).unwrap();
    (primitives, ranges)
}

/// The steps of a graph that has no functions.
pub fn lowered(graph: &Graph) -> Lowered {
    let (primitives, ranges) = analysed(graph);
    lower(&primitives, &ranges, &HashMap::new(), Gain::None, false).lowered
}
