//! Layouts for the result of a sum or a transposition that leave every element where it was.

use crate::layout::{Layout, Placement, Step, Tile, TiledAxis};
use crate::map::Map;

/// The layout that keeps the tiles of the axes that remain; and the one that also interleaves its ciphertexts in the
/// slots that a summed axis leaves free. There are none unless the map leaves each remaining axis as it is.
pub(super) fn in_place(map: &Map, source: &Layout) -> Vec<Layout> {
    if let Placement::Skewed(skewed) = source.placement {
        return in_place(map, &skewed.straightened());
    }
    let Some((kept, freed)) = divided(map, source) else { return Vec::new() };
    let apart = rebuilt(kept.clone(), Step::Ciphertexts);
    let rooms = freed.iter().filter_map(|tile| match tile.step {
        Step::Slots(step) if apart.ciphertexts > 1 && tile.size >= apart.ciphertexts => Some(step),
        _ => None,
    });
    let interleaved = rooms.min().map(|step| rebuilt(kept, |distance| Step::Slots(step * distance)));
    [apart].into_iter().chain(interleaved).collect()
}

/// The result's axes with their tiles in the source, and the tiles of the axes that vanish.
fn divided(map: &Map, source: &Layout) -> Option<(Vec<TiledAxis>, Vec<Tile>)> {
    let mut strands = map.strands()?;
    strands.sort_by_key(|strand| std::cmp::Reverse(strand.output.stride));
    let mut kept = Vec::new();
    let mut freed = Vec::new();
    for strand in strands {
        let digits = source.digits(strand.input)?;
        match strand.output.length {
            1 => freed.extend(digits.tiles()),
            _ if strand.links.is_empty() => kept.extend(digits.into_axes()),
            _ => return None,
        }
    }
    Some((kept, freed))
}

/// The layout of these axes, with the tiles that lie across ciphertexts counted anew and given to `place`.
fn rebuilt(mut axes: Vec<TiledAxis>, place: impl Fn(usize) -> Step) -> Layout {
    let mut distance = 1;
    let mut last_slot = 0;
    for tile in axes.iter_mut().rev().flat_map(|axis| &mut axis.tiles) {
        if matches!(tile.step, Step::Ciphertexts(_)) {
            tile.step = place(distance);
            distance *= tile.size;
        }
        if let Step::Slots(step) = tile.step {
            last_slot += step * (tile.size - 1);
        }
    }
    Layout::tiled(axes, (last_slot + 1).next_power_of_two())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Order;
    use crate::map::Kernel;

    #[test]
    fn row_sums_stay_in_their_rows_slots_and_can_share_one_ciphertext() {
        let source = Order::RowMajor.layout(&[16, 8], 32);
        let layouts = in_place(&Map::kernel(Kernel::Sum { rows: 16, length: 8 }), &source);
        assert_eq!(layouts.iter().map(Layout::to_string).collect::<Vec<_>>(), ["[4c*4s8]/32", "[4s1*4s8]/32"]);
    }
}
