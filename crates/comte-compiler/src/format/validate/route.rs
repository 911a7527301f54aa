//! Routes, which must name only ciphertexts and slots that their layouts have.

use crate::format::refusal::{Result, require};
use crate::layout::Layout;
use crate::method::{Block, Method, Route};
use crate::stage::SplitRoute;

/// The furthest that a circuit's diagonal may rotate.
const LONGEST_ROTATION: u64 = 1 << 17;

pub(super) fn check_route(SplitRoute { route, splits }: &SplitRoute, from: &Layout, to: &Layout) -> Result<()> {
    let Route { method, added, summed, blocks, copied, whole, spills: _, stored_diagonals } = &**route;
    if let Some(period) = method.period() {
        require(period.is_power_of_two() && period <= to.period, "the diagonals' period does not fit the layout")?;
    }
    require(are_doublings(summed, from) && are_doublings(copied, to), "a sum or a copy is longer than its period")?;
    require(!whole || summed.is_empty(), "a route that sums first takes no level")?;
    let is_plain = !whole && summed.is_empty() && copied.is_empty();
    require(is_plain || !matches!(method, Method::Paired(_)), "a paired route sums, copies or takes no level")?;
    require(splits.len() == blocks.len(), "a block has no split")?;
    require(*whole || *stored_diagonals <= route.diagonals(), "a route stores more diagonals than it uses")?;
    let readable = from.ciphertexts.saturating_sub(added.iter().copied().max().unwrap_or(0));
    blocks.iter().try_for_each(|Block { output, input, rotations, factors }| {
        require(*output < to.ciphertexts && *input < readable, "a block names a ciphertext that there is not")?;
        let near = rotations.iter().all(|rotation| rotation.unsigned_abs() <= LONGEST_ROTATION);
        let ascend = !rotations.is_empty() && rotations.is_sorted_by(|a, b| a < b);
        require(near && ascend, "a block's rotations are missing, out of order or too long")?;
        require(factors.len() == if *whole { rotations.len() } else { 0 }, "a block's factors are not its diagonals'")
    })
}

/// Whether rotating by each of the amounts and adding can stay within a period.
fn are_doublings(amounts: &[usize], layout: &Layout) -> bool {
    amounts.len() <= layout.period.ilog2() as usize && amounts.iter().all(|amount| (1..layout.period).contains(amount))
}
