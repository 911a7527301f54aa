//! What the compiler learns about the primitives before it decides anything: the range of each channel, how its values
//! are distributed, and how much an error in it matters.

mod calibration;
mod channels;
mod columns;
mod domain;
mod gap;
mod histogram;
mod leads;
mod ranges;
mod samples;
mod sensitivity;
mod worst_case;

pub(crate) use calibration::Calibration;
pub(crate) use columns::bounds_from_samples;
pub(crate) use gap::{GUARD, Gap, Occupancy};
pub(crate) use histogram::{Distribution, Histogram};
pub(crate) use leads::leads;
pub(crate) use ranges::Ranges;
pub(crate) use samples::{RandomInput, Samples};
pub(crate) use sensitivity::{Sensitivity, sensitivities};
pub(crate) use worst_case::{Influence, influences};
