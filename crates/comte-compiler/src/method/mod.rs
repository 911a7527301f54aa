//! The ways to carry a linear map from one layout to another.
//!
//! | method | applies to | finds its diagonals in time proportional to |
//! | --- | --- | --- |
//! | [`elementwise`] | a factor for each element, within one layout | the ciphertexts |
//! | [`separable`] | views, sums and convolutions between tiled layouts | the axes and the weights |
//! | [`periodic`] | the same convolutions, if their diagonals can do without masks | the same |
//! | [`paired`] | a plain matrix times each row, in half as many diagonals | the channels |
//! | [`rowwise`] | sums of whole rows, and broadcasts along them | the rows; the elements if there are weights |
//! | [`skewing`] | a number for each key, broadcast to skewed scores | the lanes |
//! | [`table`] | anything | the entries |
//!
//! A method offers a [`Route`], whose cost, depth and rotations follow from its counts, and later gives the values of
//! that route's diagonals. The passes know methods only through this module.

mod counts;
mod diagonal;
mod elementwise;
mod factored;
mod paired;
mod periodic;
mod route;
mod rowwise;
mod separable;
mod skewing;
pub(crate) mod table;
#[cfg(test)]
mod tests;

pub(crate) use self::diagonal::{Crossing, Diagonals};
pub(crate) use self::route::{Block, Method, Route, whole_number};
pub(crate) use self::skewing::layout_of_keys;
use crate::layout::Layout;
use crate::map::Map;

/// In rows of this many slots no method rivals the paired one, and the others take long to find that out.
const WIDE_ROW: usize = 128;

/// The routes that use the map's structure. The table method's is dearer to find, and is asked for apart.
pub(crate) fn structured_routes(crossing: &Crossing) -> Vec<Route> {
    if let Some(route) = elementwise::route(crossing) {
        return vec![route];
    }
    let paired = paired::route(crossing);
    if paired.as_ref().is_some_and(|route| route.method.period() >= Some(WIDE_ROW)) {
        return paired.into_iter().collect();
    }
    let others = [separable::route, periodic::route, rowwise::route, skewing::route].map(|route| route(crossing));
    others.into_iter().chain([paired]).flatten().collect()
}

/// Whether a method can give the diagonals of a map between these layouts.
pub(crate) fn suits(method: Method, map: &Map, from: &Layout, to: &Layout) -> bool {
    match method {
        Method::Elementwise => elementwise::suits(map, from, to),
        Method::Separable | Method::Periodic(_) => factored::place(map, from, to).is_some(),
        Method::Paired(width) => paired::suits(width, map, from, to),
        Method::Rowwise => rowwise::suits(map, from, to),
        Method::Skewing(width) => skewing::suits(width, map, from, to),
        Method::Table => true,
    }
}

/// The diagonals of each of a route's blocks. Equal blocks share them.
pub(crate) fn diagonals(route: &Route, map: &Map, from: &Layout, to: &Layout) -> Vec<Diagonals> {
    match route.method {
        Method::Elementwise => elementwise::diagonals(route, map, to),
        Method::Separable | Method::Periodic(_) => factored::diagonals(route, map, from, to),
        Method::Paired(_) => paired::diagonals(route, map, from, to),
        Method::Rowwise => rowwise::diagonals(route, map, from, to),
        Method::Skewing(_) => skewing::diagonals(route, map, from, to),
        Method::Table => table::diagonals(route, map, from, to),
    }
}
