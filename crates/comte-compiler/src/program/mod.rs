//! A compiled program, as plain data.

mod alarm;
mod explain;
mod input;
mod label;
mod links;
mod report;
mod simulation;
mod spec;

use comte_ckks::Parameters;
use comte_ckks::circuit::Circuit;

pub(crate) use self::alarm::{Alarm, Subject};
pub use self::explain::Operation;
pub(crate) use self::explain::shares;
pub use self::input::InputSpec;
pub use self::label::Label;
pub use self::links::Source;
pub(crate) use self::links::{Linkage, Reusable};
pub use self::report::{GapWidth, Report};
pub(crate) use self::spec::Encoding;
pub use self::spec::{Answer, ClientSpec, OutputSpec, StoredSteps, overflow};
use crate::emit::emit;
use crate::stage::Scheduled;

/// Everything that decides what a server does: weights, layouts, polynomials, levels, bootstraps and keys.
#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    /// The client's part.
    pub spec: ClientSpec,
    /// Its figures.
    pub report: Report,
    pub(crate) scheduled: Scheduled,
}

impl Program {
    /// The ciphertext operations. `parameters` are those that [`ClientSpec::parameters`] describes.
    pub fn circuit(&self, parameters: &Parameters) -> Circuit {
        emit(&self.scheduled, parameters)
    }
}
