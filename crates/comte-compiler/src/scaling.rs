//! How the values of a tensor stand for those in its slots, which stay within about `[-1, 1]`.

use comte_graph::Interval;

use crate::striped::Striped;

/// A tensor that stays below this is taken for zero, since products and inverses of its scale would not be finite.
pub(crate) const SMALLEST_SCALE: f64 = 1e-100;

/// How many times its bound a result may be before decryption takes it for an overflow. Simulation holds every step to
/// this, which is well within the modulus of any level.
pub(crate) const OVERFLOW: f64 = 8.0;

/// A value is `scale` times its slot, plus `offset`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Scaling {
    pub scale: Striped<f64>,
    pub offset: Striped<f64>,
}

impl Scaling {
    /// A scaling that takes the range of each element into `[-1, 1]`.
    pub fn new(ranges: &Striped<Interval>) -> Self {
        Self { scale: ranges.map(scale_of), offset: ranges.map(Interval::useful_offset) }
    }

    /// Turns the values of a batch into slots.
    pub fn to_slots(&self, batch: &mut [f64], lanes: usize) {
        self.offset.map(|offset| -offset).add_to(batch, lanes);
        self.scale.for_each_run(batch, lanes, |scale, run| run.iter_mut().for_each(|x| *x /= scale));
    }

    /// Turns the slots of a batch into values.
    pub fn to_values(&self, batch: &mut [f64], lanes: usize) {
        self.scale.multiply(batch, lanes);
        self.offset.add_to(batch, lanes);
    }
}

fn scale_of(range: Interval) -> f64 {
    Some(range.radius_about(range.useful_offset())).filter(|&scale| scale > SMALLEST_SCALE).unwrap_or(1.0)
}
