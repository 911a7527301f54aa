//! What the compiler learns about a graph before it decides anything: the range of each tensor, how its values are
//! distributed, and how much an error in it matters.

mod calibration;
mod interval;
mod ranges;
mod samples;
mod sensitivity;

pub(crate) use calibration::{Calibration, Channels, Histogram};
pub(crate) use interval::Interval;
pub(crate) use ranges::Ranges;
pub(crate) use samples::Samples;
pub(crate) use sensitivity::sensitivities;
