//! A broadcast of one number for each key to [skewed](crate::layout::Skewed) scores, as a padding mask needs.
//!
//! Each number lies alone in its row. A sum of lanes copies it over the slots up to its own. Each lane of the result
//! then takes the row that holds its key, by the same rotations that skew the keys of a product.

use comte_graph::Picks;

use super::diagonal::{Crossing, Diagonals, Listing};
use super::route::{Method, Route};
use crate::layout::{Frame, Layout, Placement, Skewed};
use crate::map::Map;

pub(super) fn route(&Crossing { map, from, to, clean }: &Crossing) -> Option<Route> {
    let (skewed, listing) = plan(map, from, to).filter(|_| clean)?;
    let Frame { width, lanes, rows, cycle } = skewed.frame;
    let route = Route::new(Method::Skewing(width), listing.blocks());
    Some(Route {
        summed: (0..width.ilog2()).map(|bit| 1 << bit).collect(),
        spills: !(skewed.queries.is_multiple_of(rows) && skewed.heads.is_multiple_of(width / lanes)),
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

fn plan(map: &Map, from: &Layout, to: &Layout) -> Option<(Skewed, Listing)> {
    let Placement::Skewed(skewed) = to.placement else { return None };
    let Frame { width, lanes, cycle, .. } = skewed.frame;
    let (last, others) = map.as_view()?.axes().split_last()?;
    let factor = map.scale.as_uniform()?;
    let is_broadcast = last.picks == Picks::Same && others.iter().all(|axis| axis.picks == Picks::Repeat);
    (is_broadcast && last.length == skewed.keys && *from == Layout::in_rows(&[skewed.keys], 0, width, cycle * width))
        .then_some(())?;
    let [_, _, blocks, bands] = skewed.counts();
    let mut listing = Listing::default();
    for output in 0..to.ciphertexts {
        for slot in 0..width {
            // All the copies of a number but the last lie in the row before its own.
            let ahead = (output % bands * lanes + slot % lanes) as i64 - i64::from(slot > 0);
            listing.add([output, output / bands % blocks], skewed.frame.rotation(ahead, 0), slot, factor);
        }
    }
    Some((skewed, listing))
}
