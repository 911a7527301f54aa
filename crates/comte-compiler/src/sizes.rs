//! Classes of elements that are alike in size, such as the incomes and the shares of one table.
//!
//! A class shares one range, and with it a scale and a polynomial. Sums by rotations and steps without a level need equal
//! scales, so only elements of very different sizes are kept apart.

use comte_graph::Interval;

use crate::striped::Striped;

/// The largest ratio of sizes within a class.
const UNLIKE_SIZE: f64 = 64.0;

/// Elements whose sizes vary along more positions than this are not columns, and all share a class.
pub(crate) const MOST_COLUMNS: usize = 4096;

pub(crate) fn hull(ranges: &Striped<Interval>) -> Interval {
    ranges.values().iter().copied().fold(Interval::EMPTY, Interval::union)
}

/// For each element, the range of its class. An element that is always zero is in the largest.
pub(crate) fn classes(ranges: &Striped<Interval>) -> Striped<Interval> {
    let whole = hull(ranges);
    let ranks = ranges.map(|range| match range.magnitude() {
        size if size == 0.0 || UNLIKE_SIZE * size > whole.magnitude() => 0,
        size => (whole.magnitude() / size).log(UNLIKE_SIZE) as u8,
    });
    if ranks.values().len() > MOST_COLUMNS { Striped::uniform(whole) } else { by_class(&ranks, ranges) }
}

/// For each element, the hull of `ranges` over all the elements of its class.
pub(crate) fn by_class<T: Copy + PartialEq>(classes: &Striped<T>, ranges: &Striped<Interval>) -> Striped<Interval> {
    if classes.as_uniform().is_some() {
        return Striped::uniform(hull(ranges));
    }
    let (index, distinct) = classes.indexed();
    let mut hulls = vec![Interval::EMPTY; distinct.len()];
    for &(class, range) in index.zip(ranges, |class, range| (class, range)).values() {
        hulls[class as usize] = hulls[class as usize].union(range);
    }
    index.map(|class| hulls[class as usize])
}

/// For each element, the size of its class as a share of the largest.
pub(crate) fn shares(classes: &Striped<Interval>) -> Striped<f64> {
    let largest = hull(classes).magnitude();
    classes.map(|class| if largest > 0.0 { class.magnitude() / largest } else { 1.0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_far_smaller_elements_get_a_class_of_their_own() {
        let ranges = [(0.0, 1000.0), (-100.0, 0.0), (0.0, 0.5), (-1.0, 0.0), (0.0, 0.0)];
        let classes = classes(&Striped::new(1, ranges.map(|(low, high)| Interval::new(low, high)).to_vec()));
        let [large, small] = [Interval::new(-100.0, 1000.0), Interval::new(-1.0, 0.5)];
        assert_eq!(classes.values(), [large, large, small, small, large]);
    }
}
