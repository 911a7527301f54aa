//! What is known about the values of an input.

use super::Array;

/// The values that an input may have. Each part is a number, or an array that broadcasts to the input's shape, so that
/// every column of a table can have its own.
///
/// ```
/// use comte::{Domain, Options, Trace};
///
/// let trace = Trace::new();
/// let ages = trace.input_in("ages", &[4], &Domain::new().bounds(0.0, 120.0).step(1.0));
/// let program = trace.finish(&[("retired", &ages.greater_equal(65.0).sum(&[0]))])?.compile(&Options::new())?;
/// assert_eq!(program.simulate(&[[30.0, 64.0, 65.0, 80.0].into()])?[0].data(), [2.0]);
/// # Ok::<(), comte::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Domain(pub(crate) comte_graph::Domain);

impl Domain {
    /// Nothing is known yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The least and the greatest value. They are public.
    pub fn bounds(mut self, low: impl Into<Array>, high: impl Into<Array>) -> Self {
        self.0.bounds = Some([low.into().0, high.into().0]);
        self
    }

    /// What every value is a whole multiple of: 1 for whole numbers, 0.01 for cents, or 0 for a column that has no step.
    ///
    /// The client refuses any other value. Comparisons are then exact, and so are counts and totals.
    pub fn step(mut self, step: impl Into<Array>) -> Self {
        self.0.step = Some(step.into().0);
        self
    }

    /// A step that is only expected, as of an integer type. It makes comparisons exact, and any other value gets a
    /// [warning](crate::with_warnings) if a comparison relies on it.
    pub fn likely_step(mut self, step: impl Into<Array>) -> Self {
        self.0.likely_step = Some(step.into().0);
        self
    }
}
