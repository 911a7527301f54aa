//! On a large table a few values always fall in a comparison's gap. The stated error allows for that many, so that only an
//! unusual number of them gets a warning.

use super::study::{Compared, Study};
use super::target::Profile;
use crate::batch::sample;

/// The count that is allowed for lies this many deviations, and so many values, above the usual one.
const DEVIATIONS: f64 = 4.0;
const SPARE_VALUES: f64 = 2.0;

/// They may take this share of a stated target. Without one, all or none are allowed for, within this share of each
/// output's size.
const TARGET_SHARE: f64 = 0.5;
const SIZE_SHARE: f64 = 1.0 / 64.0;

pub(super) struct Allowance {
    pub count: usize,
    /// The most by which that many move each output.
    pub errors: Vec<f64>,
}

impl Allowance {
    pub fn new(study: &Study, profiles: &[Profile]) -> Self {
        let effects: Vec<f64> = (0..study.influences.len()).map(|tensor| effect_of_one(study, tensor)).collect();
        let (on_outputs, on_comparisons) = effects.split_at(profiles.len());
        let usual: f64 = study.counted().map(|comparison| usual_count(study, comparison)).sum();
        let is_possible = usual >= 1.0 && on_comparisons.iter().all(|&effect| effect == 0.0);
        let wanted = if is_possible { (usual + DEVIATIONS * usual.sqrt() + SPARE_VALUES).ceil() } else { 0.0 };
        let count = match study.options.target_error {
            Some(target) => {
                on_outputs.iter().map(|effect| (TARGET_SHARE * target / effect).floor()).fold(wanted, f64::min)
            }
            None if on_outputs.iter().zip(profiles).all(|(effect, own)| wanted * effect <= SIZE_SHARE * own.size) => {
                wanted
            }
            None => 0.0,
        };
        Self { count: count as usize, errors: on_outputs.iter().map(|effect| count * effect).collect() }
    }
}

/// How far one wrong answer can move a watched tensor.
fn effect_of_one(study: &Study, tensor: usize) -> f64 {
    let influences = study.counted().filter_map(|comparison| study.influences[tensor].get(&comparison.node));
    influences.map(|influence| influence.of_one).fold(0.0, f64::max)
}

/// The mean number of values in a comparison's gap, over the ordinary samples.
pub(super) fn usual_count(study: &Study, comparison: &Compared) -> f64 {
    let gaps = &study.ranges.gap(comparison.node).intervals;
    let mut count = 0;
    for (case, lane) in study.cases.ordinary() {
        let values = sample(&case.arguments[&comparison.argument], study.cases.lanes, lane).enumerate();
        count += values.filter(|&(element, x)| gaps.at(element).low < x && x < gaps.at(element).high).count();
    }
    count as f64 / study.cases.ordinary().count().max(1) as f64
}
