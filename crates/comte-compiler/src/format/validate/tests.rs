//! Whatever the compiler can make passes, and each broken invariant is named.

use std::sync::Arc;

use comte_ckks::circuit::Split;
use comte_graph::{Extent, Picks, View, ViewAxis};
use fastrand::Rng;

use super::layout::check_layout;
use super::map::check_map;
use super::route::check_route;
use crate::format::refusal::{Refusal, Result};
use crate::layout::{Frame, Layout, Order, Placement, Skewed, Step, Tile, TiledAxis};
use crate::map::{Kernel, Map, Matrix, Sparse};
use crate::method::{Block, Crossing, Method, Route, diagonals, structured_routes, suits};
use crate::stage::SplitRoute;
use crate::striped::Striped;
use crate::testing::{random_chain, random_layout};

const SLOTS: usize = 64;

#[track_caller]
fn assert_fault(outcome: Result<()>, words: &str) {
    assert!(matches!(&outcome, Err(Refusal::Malformed(fault)) if fault.contains(words)), "{outcome:?}");
}

fn split(route: Route) -> SplitRoute {
    SplitRoute { splits: vec![Split::BABIES_ONLY; route.blocks.len()], route: Arc::new(route) }
}

#[test]
fn random_layouts_and_maps_and_their_routes_are_valid() {
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let (maps, shapes) = random_chain(&mut rng);
        let [from, to] = [0, 1].map(|end| random_layout(&mut rng, &shapes[end], SLOTS));
        assert_eq!(check_layout(&from, SLOTS), Ok(()), "seed {seed}");
        assert_eq!(check_map(&maps[0], to.size(), from.size()), Ok(()), "seed {seed}");
        for route in structured_routes(&Crossing { map: &maps[0], from: &from, to: &to, clean: true }) {
            assert_eq!(check_route(&split(route), &from, &to), Ok(()), "seed {seed}");
        }
    }
}

/// It has nothing to do with any map, and is sometimes beyond its layouts.
fn random_route(rng: &mut Rng, from: &Layout, to: &Layout) -> Route {
    let methods =
        [Method::Elementwise, Method::Separable, Method::Periodic(1 << rng.u32(..4)), Method::Rowwise, Method::Table];
    let [added, summed, copied] = [from.ciphertexts, from.period, to.period]
        .map(|most| (0..rng.usize(..2)).map(|_| rng.usize(1..=most)).collect());
    let first = rng.i64(-70..70);
    let block = Block {
        output: rng.usize(..to.ciphertexts),
        input: rng.usize(..from.ciphertexts),
        rotations: (first..first + rng.i64(1..9)).collect(),
        factors: Vec::new(),
    };
    let method = rng.choice(methods).unwrap();
    Route { method, added, summed, blocks: vec![block], copied, whole: false, spills: false, stored_diagonals: 1 }
}

#[test]
fn any_route_that_passes_has_a_diagonal_for_each_rotation() {
    let mut passed = 0;
    for seed in 0..5000 {
        let mut rng = Rng::with_seed(seed);
        let (maps, shapes) = random_chain(&mut rng);
        let Some(map) = maps[1..].iter().try_fold(maps[0].clone(), |inner, outer| outer.after(&inner)) else {
            continue;
        };
        let [from, to] = [0, maps.len()].map(|end| random_layout(&mut rng, &shapes[end], SLOTS));
        assert_eq!(check_map(&map, to.size(), from.size()), Ok(()), "seed {seed}");
        let route = random_route(&mut rng, &from, &to);
        if check_route(&split(route.clone()), &from, &to).is_ok() && suits(route.method, &map, &from, &to) {
            let lengths: Vec<_> =
                diagonals(&route, &map, &from, &to)[0].iter().map(|d| d.values().unwrap().len()).collect();
            assert!(lengths.len() == route.diagonals() && lengths.iter().all(|&length| length <= SLOTS), "seed {seed}");
            passed += 1;
        }
    }
    assert!(passed > 800, "{passed}");
}

#[test]
fn every_element_needs_a_position_of_its_own() {
    let check_tiles = |length, ciphertexts, tiles: [(usize, Step); 2]| {
        let axis = TiledAxis { length, tiles: tiles.map(|(size, step)| Tile { size, step }).into() };
        check_layout(&Layout { period: 8, ciphertexts, placement: Placement::Tiled(vec![axis]) }, SLOTS)
    };
    assert_eq!(check_tiles(5, 1, [(3, Step::Slots(1)), (2, Step::Slots(5))]), Ok(()));
    assert_fault(check_tiles(5, 1, [(3, Step::Slots(1)), (2, Step::Slots(2))]), "overlap");
    assert_fault(check_tiles(5, 1, [(3, Step::Slots(1)), (2, Step::Slots(6))]), "beyond its period");
    assert_fault(check_tiles(7, 1, [(3, Step::Slots(1)), (2, Step::Slots(4))]), "do not fit their axis");
    assert_fault(check_tiles(5, 3, [(3, Step::Slots(1)), (2, Step::Ciphertexts(2))]), "do not count");

    let check_list = |positions: [u32; 2]| {
        check_layout(&Layout { period: 4, ciphertexts: 1, placement: Placement::Listed(positions.into()) }, SLOTS)
    };
    assert_fault(check_list([2, 2]), "share a position");
    assert_fault(check_list([2, 4]), "beyond its slots");
}

#[test]
fn skewed_scores_must_fit_their_frame_and_their_ciphertexts() {
    let check_changed = |change: fn(&mut Skewed)| {
        let frame = Frame { width: 8, lanes: 4, rows: 8, cycle: 8 };
        let mut skewed = Skewed { heads: 3, queries: 7, keys: 9, frame };
        let layout = skewed.layout();
        change(&mut skewed);
        check_layout(&Layout { placement: Placement::Skewed(skewed), ..layout }, SLOTS)
    };
    assert_eq!(check_changed(|_| ()), Ok(()));
    assert_fault(check_changed(|skewed| skewed.frame.lanes = 0), "do not fit their period");
    assert_fault(check_changed(|skewed| skewed.frame.cycle = 16), "do not fit their period");
    assert_fault(check_changed(|skewed| skewed.heads = 5), "do not fill");
    assert_fault(check_changed(|skewed| skewed.keys = usize::MAX), "more elements");
}

#[test]
fn a_view_must_cover_its_source_and_stay_within_it() {
    let overlapping = View::new([1, 1].map(|stride| ViewAxis::same(Extent { stride, length: 2 })));
    assert_fault(check_map(&Map::view(overlapping), 4, 4), "do not cover");
    assert_fault(check_map(&Map::view(View::listed(4, vec![1, 4])), 2, 4), "points beyond");
    let repeated_pair = ViewAxis { length: 3, source: Extent { stride: 1, length: 2 }, picks: Picks::Repeat };
    assert_fault(check_map(&Map::view(View::new([repeated_pair])), 3, 2), "points beyond");
}

#[test]
fn factors_kernels_and_matrices_must_fit_their_tensors() {
    assert_fault(check_map(&Map::diagonal(4, Striped::new(1, vec![1.0, 2.0, 3.0])), 4, 4), "does not fit");
    assert_fault(check_map(&Map::diagonal(4, Striped::uniform(f64::NAN)), 4, 4), "not finite");

    let mut sum = Map::kernel(Kernel::Sum { rows: 1, length: 2 });
    let Matrix::Layer(layer) = &mut sum.matrix else { unreachable!() };
    layer.before = View::listed(2, vec![1, 1]);
    assert_fault(check_map(&sum, 1, 2), "twice");

    let unordered = Sparse { starts: vec![0, 2], indices: vec![1, 0], weights: vec![1.0, 1.0], width: 2 };
    assert_fault(check_map(&Map { matrix: Matrix::Sparse(unordered.into()), ..sum }, 1, 2), "out of order");
}

#[test]
fn a_route_must_stay_within_its_layouts() {
    let layout = Order::Compact.layout(&[16], 8);
    let check_changed = |change: fn(&mut Route)| {
        let mut route = Route {
            method: Method::Table,
            added: vec![1],
            summed: vec![1, 4],
            blocks: vec![Block { output: 1, input: 0, rotations: [-1, 2].into(), factors: Vec::new() }],
            copied: Vec::new(),
            whole: false,
            spills: false,
            stored_diagonals: 2,
        };
        change(&mut route);
        check_route(&split(route), &layout, &layout)
    };
    assert_eq!(check_changed(|_| ()), Ok(()));
    assert_fault(check_changed(|route| route.blocks[0].input = 1), "a ciphertext that there is not");
    assert_fault(check_changed(|route| route.blocks[0].rotations = [2, -1].into()), "out of order");
    assert_fault(check_changed(|route| route.copied = vec![8]), "longer than its period");
    assert_fault(check_changed(|route| route.method = Method::Periodic(3)), "period does not fit");
    assert_fault(check_changed(|route| route.whole = true), "takes no level");
}
