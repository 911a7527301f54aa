//! What to tell the author of a program whose error is too large.

use comte_graph::Figure;

use super::study::Study;
use super::target::Profile;
use crate::batch::sample;

/// An error swamps results that differ by less than this many times as much.
const LEAST_CONTRAST: f64 = 4.0;

/// A range this many times as large as ordinary values is no use.
const USELESS: f64 = 1e4;

/// A warning for each output whose error would hide how it varies. Where the bounds are useless, the trial samples may be
/// far larger than real ones, so even their small differences count.
pub(super) fn warnings(study: &Study, profiles: &[Profile], errors: &[f64]) -> Vec<String> {
    let outputs = study.graph.outputs().iter().zip(&study.primitives.outputs).zip(profiles).zip(errors);
    let swamped = outputs.filter_map(|(((output, &node), profile), &error)| {
        let variation = profile.variation?;
        let is_useless = study.calibration.is_none() && study.ranges.of(node).radius() > USELESS * variation.large;
        let difference = if is_useless { variation.small } else { variation.large };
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

/// What would make a program more accurate.
pub(super) fn remedy(study: &Study) -> String {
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
