//! Sums of whole rows, and broadcasts along whole rows, where each row has some neighbouring slots to itself.
//!
//! The order within a row does not matter then, and nor do its empty slots. So this method serves skewed scores and rows
//! whose length is no power of two, and it takes weights along the row, all with one rotation for each bit of the lanes.
//!
//! | map | first | the diagonals | last |
//! | --- | --- | --- | --- |
//! | a sum, a broadcast or both | sums the lanes | pick each row's total | copies it to all lanes, even empty ones |
//! | a sum with weights | | hold the weights | sums the lanes, and leaves partial sums in empty slots |
//! | a broadcast with weights | copies the first lane to the others, which are empty | hold the weights | |

use comte_graph::{Extent, Picks, View};

use super::diagonal::{Crossing, Diagonals, Listing};
use super::factored::input_scale;
use super::route::{FEW_BITS, Method, Route, backwards, forwards, signed};
use crate::layout::{Layout, Position, RowPlaces};
use crate::map::{Kernel, Map, Matrix};

/// Its entries are listed, so it leaves larger tensors to the separable method.
const MOST_ELEMENTS: usize = 1 << 24;

/// With more diagonals in a block, the two layouts do not suit each other.
const MOST_DIAGONALS: usize = 8;

pub(super) fn route(&Crossing { map, from, to, clean }: &Crossing) -> Option<Route> {
    let (route, _) = plan(map, from, to)?;
    (clean || (route.summed.is_empty() && route.added.is_empty())).then_some(route)
}

pub(super) fn suits(map: &Map, from: &Layout, to: &Layout) -> bool {
    plan(map, from, to).is_some()
}

pub(super) fn diagonals(route: &Route, map: &Map, from: &Layout, to: &Layout) -> Vec<Diagonals> {
    let (_, listing) = plan(map, from, to).expect("the method suits the map");
    listing.diagonals(route, to.period)
}

/// The length of a row of the argument, and of the result.
fn lengths(map: &Map) -> Option<[usize; 2]> {
    match &map.matrix {
        Matrix::View(view) => Some([1, repeats(view)?]),
        Matrix::Layer(layer) => match layer.kernel {
            Kernel::Sum { length, .. } if layer.before.is_identity() => Some([length, repeats(&layer.after)?]),
            _ => None,
        },
        Matrix::Sparse(_) => None,
    }
}

/// How many times in a row a view shows each element, if it does nothing else.
fn repeats(view: &View) -> Option<usize> {
    let [first, others @ ..] = view.axes() else { return None };
    let only_repeats = first.picks == Picks::Same && others.iter().all(|axis| axis.picks == Picks::Repeat);
    only_repeats.then(|| view.size() / first.length)
}

fn plan(map: &Map, from: &Layout, to: &Layout) -> Option<(Route, Listing)> {
    let [read, written] = lengths(map).filter(|&lengths| lengths != [1, 1])?;
    (from.period == to.period && map.rows().max(map.columns()) <= MOST_ELEMENTS).then_some(())?;
    let [inputs, outputs] = [from.row_places(read)?, to.row_places(written)?];
    let lanes = inputs.lanes.max(outputs.lanes);
    (lanes > 1 << FEW_BITS).then_some(())?;
    let input_scale = input_scale(map);
    let rows = inputs.starts.iter().copied().zip(outputs.starts.iter().copied()).enumerate();
    let is_alone = |narrow: &RowPlaces| narrow.starts.iter().all(|start| start.slot.is_multiple_of(lanes));
    let mut listing = Listing::default();
    let mut route = Route::new(Method::Rowwise, Vec::new());
    // Lists the entry that takes the slot of `input` to that of `output`.
    let mut list = |output: Position, input: Position, value: f64| {
        let rotation = signed(input.slot.wrapping_sub(output.slot), to.period);
        (listing.add([output.ciphertext, input.ciphertext], rotation, output.slot, value) <= MOST_DIAGONALS)
            .then_some(())
    };
    // The slot as far after a row's `start` as `element` is within its own row.
    let after = |start: Position, element: Position| Position { slot: start.slot + element.slot % lanes, ..start };
    let varies = |length: usize, extent: Extent| Extent { stride: 1, length }.meets(extent);
    match [varies(read, input_scale.extent()), varies(written, map.scale.extent())] {
        [false, false] => {
            for (row, (input, output)) in rows {
                let value = map.scale.at(row * written) * input_scale.at(row * read);
                for part in &outputs.parts {
                    list(Position { ciphertext: output.ciphertext + part, ..output }, input, value)?;
                }
            }
            route.added = inputs.parts[1..].to_vec();
            route.summed = forwards(inputs.lanes);
            route.copied = forwards(outputs.lanes);
            route.spills = written < outputs.lanes * outputs.parts.len();
        }
        [true, false] if written == 1 && is_alone(&outputs) => {
            for (element, input) in from.row_places(1)?.starts.into_iter().enumerate() {
                let row = element / read;
                list(after(outputs.starts[row], input), input, map.scale.at(row) * input_scale.at(element))?;
            }
            route.copied = backwards(lanes, to.period);
            route.spills = true;
        }
        [false, true] if read == 1 && is_alone(&inputs) => {
            for (element, output) in to.row_places(1)?.starts.into_iter().enumerate() {
                let row = element / written;
                list(output, after(inputs.starts[row], output), map.scale.at(element) * input_scale.at(row))?;
            }
            route.summed = backwards(lanes, to.period);
        }
        _ => return None,
    }
    route.blocks = listing.blocks();
    route.stored_diagonals = route.diagonals();
    Some((route, listing))
}
