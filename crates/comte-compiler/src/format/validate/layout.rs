//! Layouts, in which every element must have a position of its own.

use super::tensor::are_distinct;
use crate::format::limits::tensor_size;
use crate::format::refusal::{Result, require};
use crate::layout::{Frame, Layout, Placement, Skewed, Step, Tile, TiledAxis};

pub(super) fn check_layout(layout: &Layout, slots: usize) -> Result<()> {
    let Layout { period, ciphertexts, ref placement } = *layout;
    require(period.is_power_of_two() && period <= slots, "a layout's period does not fit the ring")?;
    let capacity = tensor_size([period, ciphertexts])?;
    match placement {
        Placement::Listed(positions) => {
            let within = positions.iter().all(|&position| (position as usize) < capacity);
            require(within && !positions.is_empty(), "a layout is empty, or points beyond its slots")?;
            require(are_distinct(positions.iter().copied()), "two elements share a position")
        }
        Placement::Diagonals(diagonals) => {
            tensor_size([diagonals.rows, diagonals.columns])?;
            let fits = diagonals.rows >= diagonals.columns
                && diagonals.columns.min(period) > 1
                && diagonals.layouts(period)[0] == *layout;
            require(fits, "a matrix's diagonals do not fill its layout")
        }
        Placement::Skewed(skewed) => {
            let Skewed { heads, queries, keys, frame: Frame { width, lanes, rows, cycle } } = *skewed;
            tensor_size([heads, queries, keys])?;
            let are_powers = [width, lanes, rows, cycle].iter().all(|size| size.is_power_of_two());
            let nest = lanes <= width.min(cycle) && cycle <= rows && rows.checked_mul(width) == Some(period);
            require(are_powers && nest, "the rows and lanes of skewed scores do not fit their period")?;
            require(tensor_size(skewed.counts())? == ciphertexts, "skewed scores do not fill their layout")
        }
        Placement::Tiled(axes) => {
            axes.iter().try_for_each(check_axis)?;
            let tiles: Vec<Tile> = axes.iter().flat_map(|axis| axis.tiles.iter().copied()).collect();
            require(slots_nest(&tiles, period), "a layout's tiles overlap, or reach beyond its period")?;
            require(counted_ciphertexts(&tiles) == Some(ciphertexts), "a layout's tiles do not count its ciphertexts")
        }
    }
}

/// Every tile is needed, and together they reach every index.
fn check_axis(TiledAxis { length, tiles }: &TiledAxis) -> Result<()> {
    let reach = tensor_size(tiles.iter().map(|tile| tile.size))?;
    let needs_last = tiles.last().is_some_and(|last| reach / last.size < *length);
    let fits = needs_last && *length <= reach && tiles.iter().all(|tile| tile.size > 1);
    require(fits, "a layout's tiles do not fit their axis")
}

/// The step and the size of some of the tiles, shortest step first.
fn by_step(tiles: &[Tile], step: fn(Step) -> Option<usize>) -> Vec<(usize, usize)> {
    let mut found: Vec<_> = tiles.iter().filter_map(|tile| Some((step(tile.step)?, tile.size))).collect();
    found.sort_unstable();
    found
}

/// Whether each step in slots is longer than all the shorter ones can go together, and all of them stay in the period.
fn slots_nest(tiles: &[Tile], period: usize) -> bool {
    let mut last_slot: usize = 0;
    for (step, size) in by_step(tiles, |step| if let Step::Slots(slots) = step { Some(slots) } else { None }) {
        if step <= last_slot {
            return false;
        }
        last_slot = last_slot.saturating_add(step.saturating_mul(size - 1));
    }
    last_slot < period
}

/// The ciphertexts that the tiles count through, unless they leave a gap or count one twice.
fn counted_ciphertexts(tiles: &[Tile]) -> Option<usize> {
    let across = by_step(tiles, |step| if let Step::Ciphertexts(count) = step { Some(count) } else { None });
    across.into_iter().try_fold(1, |counted, (step, size)| step.checked_mul(size).filter(|_| step == counted))
}
