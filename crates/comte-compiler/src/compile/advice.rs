//! What to tell the author of a program whose error is too large.

use comte_graph::{Figure, Interval, MASK_FILL, Op};

use super::allowance::usual_count;
use super::study::Study;
use super::target::Profile;
use crate::batch::sample;

/// An error swamps results that differ by less than this many times as much.
const LEAST_CONTRAST: f64 = 4.0;

/// A range this many times as large as ordinary values is no use.
const USELESS: f64 = 1e4;

/// This share of the samples' values in a gap is many times what evenly spread values would put there.
const CROWDED_GAP: f64 = 0.05;

/// A warning for each output whose error would hide how it varies. Where the bounds are useless, the trial samples may be
/// far larger than real ones, so even their small differences count. So they do beside the filling of a mask.
pub(super) fn warnings(study: &Study, profiles: &[Profile], errors: &[f64]) -> Vec<String> {
    let outputs = study.graph.outputs().iter().zip(&study.primitives.outputs).zip(profiles).zip(errors);
    let swamped = outputs.filter_map(|(((output, &node), profile), &error)| {
        let variation = profile.variation?;
        let is_useless = study.calibration.is_none() && study.ranges.of(node).radius() > USELESS * variation.large;
        let difference = if is_useless || study.graph.has_filling(output.value, MASK_FILL) {
            variation.small
        } else {
            variation.large
        };
        (LEAST_CONTRAST * error > difference).then(|| {
            format!(
                "output {:?} may be off by {}, which would swamp results that differ by {}; {}",
                output.name,
                Figure::rough(error),
                Figure::rough(difference),
                remedy(study)
            )
        })
    });
    swamped.collect()
}

/// A warning for the first comparison whose gap is wider than its author is likely to expect.
pub(super) fn gap_warning(study: &Study) -> Option<String> {
    study.counted().find_map(|comparison| {
        let (node, gap) = (&study.primitives[comparison.node], study.ranges.gap(comparison.node));
        let width = Figure::rough(2.0 * gap.intervals.map(Interval::radius).magnitude());
        let start = format!("{} cannot decide differences under {width}", node.describe());
        let share = usual_count(study, comparison) / node.size() as f64;
        if gap.misses_a_step {
            Some(format!(
                "{start}, since its operands span over 2^28 steps; narrow their bounds, or declare a larger step"
            ))
        } else {
            (study.calibration.is_some() && share > CROWDED_GAP).then(|| {
                format!(
                    "{start}, which {:.0} % of the samples' values are; declare a step, or give a smaller resolution",
                    100.0 * share
                )
            })
        }
    })
}

/// What would make a program more accurate.
pub(super) fn remedy(study: &Study) -> String {
    let is_filled = |value| match *study.graph.op(value) {
        Op::Reduce { input, .. } => study.graph.has_filling(input, MASK_FILL),
        _ => {
            study.graph.outputs().iter().any(|output| output.value == value)
                && study.graph.has_filling(value, MASK_FILL)
        }
    };
    if study.graph.live().any(is_filled) {
        return "fill masked values with a number just below the others, since only a softmax can take one such as -1e9".into();
    }
    if study.calibration.is_some() {
        return "remove extreme calibration samples, or rescale the values so that the results are not small \
                differences of large ones"
            .into();
    }
    let remedy = "narrow the bounds, or calibrate with samples";
    growth(study).map_or(remedy.into(), |growth| format!("{growth}, so {remedy}"))
}

/// Where the bounds first become useless, if they do.
fn growth(study: &Study) -> Option<String> {
    let (case, lane) = study.cases.ordinary().next()?;
    let lanes = study.cases.lanes;
    let mut first = None;
    study.primitives.run(&case.inputs, lanes, |node, values| {
        let typical = sample(values, lanes, lane).map(f64::abs).fold(0.0, f64::max);
        if first.is_none() && typical > 0.0 && study.ranges.of(node).magnitude() > USELESS * typical {
            first = Some(node);
        }
    });
    let node = first?;
    let bound = Figure::rough(study.ranges.of(node).magnitude());
    Some(format!("the bounds have grown to {bound} at {}", study.primitives[node].describe()))
}
