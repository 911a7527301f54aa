//! On random maps and layouts, every method leaves the same slots as the table method, and those hold the map's image.

use std::collections::BTreeMap;

use comte_graph::{Convolution, PAD, Sliding, View};

use super::table::Effort;
use super::*;
use crate::layout::Canvas;
use crate::map::{Entries, Kernel};
use crate::striped::Striped;
use crate::testing::{assert_close, random_chain, random_layout, random_values};

/// Each ciphertext's slots, with a layout's period repeated.
fn in_slots(layout: &Layout, values: &[f64], slots: usize) -> Vec<Vec<f64>> {
    let occupants = layout.occupants();
    let slot = |element: &u32| if *element == PAD { 0.0 } else { values[*element as usize] };
    occupants.iter().map(|period| period.iter().cycle().take(slots).map(slot).collect()).collect()
}

fn rotated(x: &[f64], rotation: i64) -> Vec<f64> {
    (0..x.len()).map(|slot| x[(slot as i64 + rotation).rem_euclid(x.len() as i64) as usize]).collect()
}

fn rotate_and_sum(mut x: Vec<f64>, amounts: impl Iterator<Item = i64>) -> Vec<f64> {
    for amount in amounts {
        let moved = rotated(&x, amount);
        crate::batch::add_to(&mut x, &moved);
    }
    x
}

/// Follows a route on plain slots, and masks the result if it spills.
fn follow(route: &Route, &Crossing { map, from, to, .. }: &Crossing, x: &[f64], slots: usize) -> Vec<f64> {
    let inputs = in_slots(from, x, slots);
    let mut outputs = vec![vec![0.0; slots]; to.ciphertexts];
    for (block, diagonals) in route.blocks.iter().zip(diagonals(route, map, from, to)) {
        let added = [0].iter().chain(&route.added).map(|distance| inputs[block.input + distance].clone());
        let input = rotate_and_sum(crate::batch::total(added), route.rotations_before(from).into_iter());
        // The paired method's imaginary part, and the sum with its conjugate.
        let (imaginary, doubling) = match route.method {
            Method::Paired(width) => (rotated(&input, -(width as i64)), 2.0),
            _ => (vec![0.0; slots], 1.0),
        };
        for (index, &rotation) in block.rotations.iter().enumerate() {
            let values = diagonals[index].values().unwrap();
            for (slot, (re, im)) in rotated(&input, rotation).into_iter().zip(rotated(&imaginary, rotation)).enumerate()
            {
                let weight =
                    if route.whole { (block.factors[index] as f64).into() } else { values[slot % values.len()] };
                outputs[block.output][slot] += doubling * (weight.re * re - weight.im * im);
            }
        }
    }
    let masks = in_slots(to, &vec![1.0; to.size()], slots);
    let finished = outputs.into_iter().zip(masks).flat_map(|(output, mask)| {
        let output = rotate_and_sum(output, route.rotations_after(from, to).into_iter());
        output.into_iter().zip(mask).map(|(value, mask)| if route.spills { value * mask } else { value })
    });
    finished.collect()
}

/// Checks every route, and counts those of each method.
fn compare(crossing: &Crossing, slots: usize, seed: u64, counts: &mut BTreeMap<&str, usize>) {
    let x = random_values(&mut fastrand::Rng::with_seed(seed), crossing.map.columns());
    let table = table::route(crossing, &Entries::new(crossing.map), Effort::Exact);
    let oracle = follow(&table, crossing, &x, slots);
    assert_close(&oracle, &in_slots(crossing.to, &crossing.map.apply(&x, 1), slots).concat(), 1e-9, seed);
    for route in structured_routes(crossing) {
        assert!(suits(route.method, crossing.map, crossing.from, crossing.to));
        assert_close(&follow(&route, crossing, &x, slots), &oracle, 1e-9, seed);
        let features = [("whole", route.whole), ("spills", route.spills), (route.method.name(), true)];
        let lists = [("added", &route.added), ("summed", &route.summed), ("copied", &route.copied)];
        for (feature, present) in features.into_iter().chain(lists.map(|(name, list)| (name, !list.is_empty()))) {
            *counts.entry(feature).or_default() += usize::from(present);
        }
    }
}

#[test]
fn every_method_agrees_with_the_table_on_random_maps_and_layouts() {
    let mut counts = BTreeMap::new();
    for seed in 0..4000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (chain, shapes) = random_chain(&mut rng);
        let count = rng.usize(1..=chain.len());
        let Some(map) = chain[1..count].iter().try_fold(chain[0].clone(), |inner, outer| outer.after(&inner)) else {
            continue;
        };
        let slots = 1 << rng.u32(4..9);
        let [from, to] = [0, count].map(|end| random_layout(&mut rng, &shapes[end], slots));
        compare(&Crossing { map: &map, from: &from, to: &to, clean: true }, slots, seed, &mut counts);
    }
    let features = ["elementwise", "separable", "periodic", "rowwise", "whole", "added", "summed", "copied"];
    assert!(features.iter().all(|feature| counts[feature] >= 5), "{counts:?}");
}

#[test]
fn layers_sums_and_broadcasts_in_rows_agree_with_the_table() {
    let mut counts = BTreeMap::new();
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let [tokens, inputs, outputs] = [2..12, 10..50, 10..50].map(|lengths| rng.usize(lengths));
        let mut factors = |length: usize| {
            let count = if rng.bool() { length } else { 1 };
            Striped::new(1, random_values(&mut rng, count))
        };
        let [before, after] =
            [Map::diagonal(tokens * inputs, factors(inputs)), Map::diagonal(tokens * outputs, factors(outputs))];
        let sum = Map::kernel(Kernel::Sum { rows: tokens, length: inputs }).after(&before).unwrap();
        let broadcast = after.after(&Map::view(View::broadcast(&[tokens, 1], &[tokens, outputs]))).unwrap();
        let [y, x] = [1, tokens].map(Sliding::pointwise);
        let weights = random_values(&mut rng, inputs * outputs).into();
        let mut channels: Vec<u32> = (0..outputs as u32).collect();
        rng.shuffle(&mut channels);
        let layer = [
            Map::view(View::transposition(&[tokens, inputs], &[1, 0])),
            Map::kernel(Kernel::Convolution(
                Convolution { batch: 1, groups: 1, inputs, outputs, y, x, weights }.into(),
            )),
            Map::view(View::transposition(&[outputs, tokens], &[1, 0])),
            Map::view(View::along(&[tokens, outputs], 1, channels)),
            after,
        ];
        let layer = layer.iter().fold(before, |inner, outer| outer.after(&inner).unwrap());
        let (width, slots) = (1 << rng.u32(4..6), 1 << rng.u32(6..9));
        let both = broadcast.after(&sum).unwrap();
        for map in [layer, sum, broadcast, both] {
            let [from, to] =
                [map.columns(), map.rows()].map(|size| Layout::in_rows(&[tokens, size / tokens], 0, width, slots));
            compare(&Crossing { map: &map, from: &from, to: &to, clean: true }, slots, seed, &mut counts);
        }
    }
    assert!(counts["paired"] == 200 && counts["rowwise"] > 400, "{counts:?}");
}

fn random_sliding(rng: &mut fastrand::Rng, input: usize) -> Sliding {
    let kernel = rng.usize(1..5);
    let [stride, dilation] = [(); 2].map(|()| rng.usize(1..3));
    let padding = rng.usize(0..=(kernel - 1) * dilation);
    let output = (input + 2 * padding - (kernel - 1) * dilation - 1) / stride + 1;
    Sliding { input, output, kernel, stride, dilation, padding }
}

#[test]
fn periodic_convolutions_on_a_canvas_agree_with_the_table() {
    let mut counts = BTreeMap::new();
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let [batch, groups, inputs, outputs] = [3, 4, 5, 5].map(|most| rng.usize(1..most));
        let [height, width] = [(); 2].map(|()| rng.usize(4..8));
        // The argument is enlarged first, with zeros or with copies, as in a decoder.
        let enlargement = rng.choice([PAD, 0]).unwrap();
        let enlarged = |length: usize| {
            (0..2 * length as u32).map(|i| (i / 2) | if i % 2 == 1 { enlargement } else { 0 }).collect()
        };
        let [y, x] = [height, width].map(|length| random_sliding(&mut rng, 2 * length));
        let weights = random_values(&mut rng, groups * outputs * inputs * y.kernel * x.kernel).into();
        let convolution = Convolution { batch, groups, inputs, outputs, y, x, weights };
        let mut map = Map::kernel(Kernel::Convolution(convolution.clone().into()));
        let mut shape = [batch, groups * inputs, 2 * height, 2 * width];
        if enlargement == PAD {
            for axis in [2, 3] {
                shape[axis] /= 2;
                map = map.after(&Map::view(View::along(&shape, axis, enlarged(shape[axis])))).unwrap();
            }
        }
        let slots = 1 << rng.u32(7..10);
        let canvas = rng.choice(Canvas::all(&[&convolution], slots)).unwrap();
        let ends = [shape, [batch, groups * outputs, y.output, x.output]].map(|shape| canvas.layouts(&shape));
        if let [[from, ..], [to, ..]] = ends.each_ref().map(Vec::as_slice) {
            compare(&Crossing { map: &map, from, to, clean: true }, slots, seed, &mut counts);
        }
    }
    assert!(counts["periodic"] > 60 && counts["spills"] > 50, "{counts:?}");
}
