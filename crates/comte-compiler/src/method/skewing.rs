//! A broadcast of one number for each key to [skewed](crate::layout::Skewed) scores, as a padding mask needs.
//!
//! Each number lies alone in its row, and is first copied to all of the row's lanes. Each lane of the result then takes
//! the row that holds its key, by the same rotations that skew the keys of a product.

use comte_graph::Picks;

use super::diagonal::{Crossing, Diagonals, Listing};
use super::route::{Method, Route, backwards};
use crate::layout::{Frame, Layout, Placement, Skewed};
use crate::map::Map;

pub(super) fn route(&Crossing { map, from, to, clean }: &Crossing) -> Option<Route> {
    let (skewed, listing) = plan(map, from, to).filter(|_| clean)?;
    let Frame { width, rows, cycle, .. } = skewed.frame;
    let route = Route::new(Method::Skewing(width), listing.blocks());
    Some(Route {
        summed: backwards(width, from.period),
        spills: !skewed.queries.is_multiple_of(rows),
        stored_diagonals: route.diagonals().min(cycle),
        ..route
    })
}

pub(super) fn suits(width: usize, map: &Map, from: &Layout, to: &Layout) -> bool {
    plan(map, from, to).is_some_and(|(skewed, _)| skewed.frame.width == width)
}

pub(super) fn diagonals(route: &Route, map: &Map, from: &Layout, to: &Layout) -> Vec<Diagonals> {
    let (skewed, listing) = plan(map, from, to).expect("the method suits the map");
    listing.diagonals(route, skewed.frame.width)
}

/// The layout that the method needs of a map's argument, if the map shows each head one row of keys for all its queries.
pub(crate) fn layout_of_keys(map: &Map, scores: Skewed) -> Option<Layout> {
    let view = map.as_view()?;
    let (last, others) = view.axes().split_last()?;
    let repeats = others.iter().rev().take_while(|axis| axis.picks == Picks::Repeat).map(|axis| axis.length);
    let is_of_keys = last.picks == Picks::Same && (last.source.stride, last.length) == (1, scores.keys);
    (is_of_keys && repeats.product::<usize>().is_multiple_of(scores.queries))
        .then(|| scores.layout_of_keys(view.source_size() / scores.keys))
}

fn plan(map: &Map, from: &Layout, to: &Layout) -> Option<(Skewed, Listing)> {
    let Placement::Skewed(skewed) = to.placement else { return None };
    let Frame { width, lanes, .. } = skewed.frame;
    let factor = map.scale.as_uniform()?;
    (layout_of_keys(map, skewed)? == *from).then_some(())?;
    let [_, query_blocks, key_blocks, bands] = skewed.counts();
    let mut listing = Listing::default();
    for output in 0..to.ciphertexts {
        let first_head = output / skewed.parts() / query_blocks * (width / lanes);
        for (head, start) in (first_head..skewed.heads).zip((0..width).step_by(lanes)) {
            let Some(first_key) = map.as_view()?.source(head * skewed.queries * skewed.keys) else { continue };
            let input = first_key / skewed.keys * key_blocks + output / bands % key_blocks;
            for lane in 0..lanes {
                let ahead = (output % bands * lanes + lane) as i64;
                listing.add([output, input], skewed.frame.rotation(ahead, 0), start + lane, factor);
            }
        }
    }
    Some((skewed, listing))
}
