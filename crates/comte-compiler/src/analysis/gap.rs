//! The differences that a comparison leaves undecided.
//!
//! A polynomial cannot jump, so it needs a gap in which to rise from one answer to the other. On a grid the gap lies between
//! two points, and the comparison is exact. Elsewhere it lies beside zero, on the side that a tie does not belong to.

use comte_graph::Interval;

use crate::grid::{Grid, Grids};
use crate::stage::Test;
use crate::striped::Striped;

/// The share of its argument's size that a gap takes, unless a grid or the options say otherwise.
const RESOLUTION: f64 = 1.0 / 1024.0;

/// The most of the way to a common value that a gap goes.
const SHORT_OF_COMMON: f64 = 0.9;

/// The least and the greatest share that the options can ask for.
const RESOLUTIONS: Interval = Interval { low: 1e-7, high: 0.25 };

/// The most steps of a certain grid that an exact comparison can tell apart, and the most that a likely one is worth.
const MOST_CERTAIN_STEPS: f64 = (1 << 28) as f64;
const MOST_LIKELY_STEPS: f64 = (1 << 23) as f64;

/// The share of its range by which an argument may exceed it, through noise and earlier errors.
const SLACK: f64 = 1.0 / 64.0;

/// What the reach has beyond the range, so that the outermost point of a grid lies within a polynomial's interval.
const SPARE_HALVES: f64 = 0.5;

/// The share of half a gap by which an argument may be off, and still be decided at the gap's ends.
pub(crate) const GUARD: f64 = 1.0 / 16.0;

/// Whether a value can fall in a gap. Later kinds are less safe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Occupancy {
    Impossible,
    /// Only after a warning that an input is off its grid.
    Warned,
    Possible,
}

#[derive(Clone, Debug)]
pub(crate) struct Gap {
    pub test: Test,
    /// For each element, without its ends. That of a test for zero has a twin below zero.
    pub intervals: Striped<Interval>,
    /// How far any element can be from the centre of its gap, in halves of that gap.
    pub reach: f64,
    pub occupancy: Occupancy,
    /// The answer, if the range allows only one.
    pub constant: Option<bool>,
    /// Whether declared steps give some element a grid, which is too fine to be exact on.
    pub misses_a_step: bool,
    /// Whether it lies around zero, because the argument is too inexact for ties to be decided.
    pub is_centred: bool,
}

/// What is known of one element of a comparison's argument.
#[derive(Clone, Copy, PartialEq)]
struct Element {
    range: Interval,
    /// The size of its range, rounded up so that like elements have the same.
    size: f64,
    grid: Option<Grid>,
    /// Its value where the encrypted operands are zero.
    offset: f64,
}

impl Gap {
    /// `None` for a test for zero unless every element is on a grid that is coarse enough.
    pub fn new(
        test: Test,
        ranges: &Striped<Interval>,
        grids: &Grids,
        offsets: &Striped<f64>,
        resolution: Option<f64>,
    ) -> Option<Self> {
        let largest = ranges.map(Interval::magnitude).magnitude();
        let elements =
            ranges.zip(grids, |range, grid| Element { range, size: rounded_size(range, largest), grid, offset: 0.0 });
        let elements = elements.zip(offsets, |element, offset| Element { offset, ..element });
        let gaps = elements.map(|element| element.gap(test, resolution));
        let occupancy = gaps.values().iter().map(|&(_, occupancy)| occupancy).max()?;
        if test == Test::Zero && occupancy == Occupancy::Possible {
            return None;
        }
        let intervals = gaps.map(|(interval, _)| interval);
        let reaches = ranges
            .zip(&intervals, |range, gap| (range.radius_about(gap.centre()) + SLACK * range.radius()) / gap.radius());
        let answers = ranges.zip(&intervals, |range, gap| match test {
            Test::Zero => None,
            _ if range.high <= gap.low => Some(false),
            _ => (range.low >= gap.high).then_some(true),
        });
        let twin = if test == Test::Zero { 2.0 } else { 0.0 };
        let reach = reaches.magnitude().max(1.0) + twin + SPARE_HALVES;
        let misses_a_step = resolution.is_none() && elements.values().iter().any(Element::misses_its_step);
        Some(Self {
            test,
            intervals,
            reach,
            occupancy,
            constant: answers.as_uniform().flatten(),
            misses_a_step,
            is_centred: false,
        })
    }

    /// Moves it around zero, and makes it `factor` times as wide.
    pub fn centre(&mut self, factor: f64) {
        self.intervals = self.intervals.map(|gap| Interval::around(0.0, factor * gap.radius()));
        self.reach = ((self.reach + 1.0) / factor).max(1.0) + SPARE_HALVES;
        self.is_centred = true;
    }

    /// Whether values can fall in it unseen, and so must be counted.
    pub fn is_counted(&self) -> bool {
        self.occupancy == Occupancy::Possible && self.constant.is_none()
    }
}

/// The least of `largest` and its successive quarters that covers a range.
fn rounded_size(range: Interval, largest: f64) -> f64 {
    match range.magnitude() {
        _ if largest == 0.0 => 1.0,
        0.0 => largest,
        size => largest / 4f64.powf((largest / size).log(4.0).floor()),
    }
}

impl Element {
    fn gap(self, test: Test, resolution: Option<f64>) -> (Interval, Occupancy) {
        let default = if self.misses_its_step() { RESOLUTIONS.low } else { self.default_share(test) };
        let share = resolution.map_or(default, |width| (width / self.size).clamp(RESOLUTIONS.low, RESOLUTIONS.high));
        let usual = share * self.size;
        let includes_zero = test == Test::NotNegative;
        let Some(grid) = self.usable_grid(usual, resolution.filter(|_| test != Test::Zero)) else {
            let low = if includes_zero { -usual } else { 0.0 };
            return (Interval::new(low, low + usual), Occupancy::Possible);
        };
        // The last point that fails the test. The next one passes.
        let below = if grid.origin == 0.0 && !includes_zero { 0.0 } else { grid.origin - grid.step };
        // A gap narrower than the step also serves most values that are off a grid which is only likely.
        let width = if grid.is_certain || test == Test::Zero { grid.step } else { grid.step.min(usual) };
        // It lies beside zero as it would without a grid, and is then moved in between the two points.
        let beside_zero: f64 = if includes_zero { -width } else { 0.0 };
        let low = beside_zero.min(below + grid.step - width).max(below);
        (Interval::new(low, low + width), if grid.is_certain { Occupancy::Impossible } else { Occupancy::Warned })
    }

    /// Zeros and values at a bound are common, so the gap stops short of them if it can. Otherwise the zeros in a column
    /// of large amounts would pass for ties in `amount >= 1`.
    fn default_share(self, test: Test) -> f64 {
        let side = if test == Test::NotNegative { -1.0 } else { 1.0 };
        let shares = [self.offset, self.range.low, self.range.high].map(|common| side * common / self.size);
        shares
            .into_iter()
            .filter(|&share| share >= RESOLUTIONS.low)
            .fold(RESOLUTION, |least, share| least.min(share * SHORT_OF_COMMON))
    }

    fn misses_its_step(&self) -> bool {
        self.grid.is_some_and(|grid| {
            grid.is_certain && grid.step > 0.0 && self.range.magnitude() > MOST_CERTAIN_STEPS * grid.step
        })
    }

    /// Its grid, unless that is too fine, or finer than the resolution that the user asked for.
    fn usable_grid(self, usual: f64, resolution: Option<f64>) -> Option<Grid> {
        let mut grid = self.grid?;
        if grid.step == 0.0 {
            grid = Grid { step: if grid.origin == 0.0 { usual } else { grid.origin.abs() }, origin: 0.0, ..grid };
        }
        let most_steps = if grid.is_certain { MOST_CERTAIN_STEPS } else { MOST_LIKELY_STEPS };
        let is_wanted = resolution.is_none_or(|resolution| resolution <= grid.step);
        (is_wanted && self.range.magnitude() <= most_steps * grid.step).then_some(grid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gap(test: Test, grid: Option<Grid>) -> Option<(f64, f64)> {
        let ranges = Striped::uniform(Interval::new(-128.0, 64.0));
        let gap = Gap::new(test, &ranges, &Striped::uniform(grid), &Striped::zero(), None)?.intervals.at(0);
        Some((gap.low, gap.high))
    }

    #[test]
    fn a_gap_lies_on_the_side_that_a_tie_does_not_belong_to() {
        assert_eq!(gap(Test::Positive, None), Some((0.0, 0.125)));
        assert_eq!(gap(Test::NotNegative, None), Some((-0.125, 0.0)));
        assert_eq!(gap(Test::Zero, None), None);
    }

    #[test]
    fn on_a_grid_it_lies_between_the_points_around_zero() {
        assert_eq!(gap(Test::Positive, Some(Grid::WHOLE)), Some((0.0, 1.0)));
        assert_eq!(gap(Test::NotNegative, Some(Grid::WHOLE)), Some((-1.0, 0.0)));
        let shifted = Grid { origin: 0.0625, ..Grid::WHOLE };
        assert_eq!(gap(Test::Positive, Some(shifted)), Some((-0.9375, 0.0625)));
        assert_eq!(gap(Test::Positive, Some(Grid { is_certain: false, ..shifted })), Some((-0.0625, 0.0625)));
    }
}
