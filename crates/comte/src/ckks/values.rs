//! Plain vectors.

use comte_ckks::client::Wipe;
use comte_math::{Complex, Slots};

use crate::{Error, ErrorKind, Result};

/// A real or complex vector, or one number that stands for every slot. Numbers, arrays, slices and `Vec`s convert.
#[derive(Clone, Debug, PartialEq)]
pub struct Values(pub(crate) Vec<Complex>);

impl From<f64> for Values {
    fn from(value: f64) -> Self {
        Self(vec![value.into()])
    }
}

impl From<Complex> for Values {
    fn from(value: Complex) -> Self {
        Self(vec![value])
    }
}

impl<T: Copy + Into<Complex>> From<&[T]> for Values {
    fn from(values: &[T]) -> Self {
        Self(values.iter().map(|&value| value.into()).collect())
    }
}

impl<T: Copy + Into<Complex>> From<&Vec<T>> for Values {
    fn from(values: &Vec<T>) -> Self {
        values.as_slice().into()
    }
}

impl<T: Copy + Into<Complex>> From<Vec<T>> for Values {
    fn from(values: Vec<T>) -> Self {
        values.as_slice().into()
    }
}

impl<T: Copy + Into<Complex>, const COUNT: usize> From<[T; COUNT]> for Values {
    fn from(values: [T; COUNT]) -> Self {
        values.as_slice().into()
    }
}

#[doc(hidden)]
impl Wipe for Values {
    fn wipe(&mut self) {
        self.0.wipe();
    }
}

impl Values {
    /// Refuses values that no level could hold, naming the first.
    pub(crate) fn check_finite(&self) -> Result<()> {
        match self.0.iter().position(|value| !value.is_finite() || value.l1_norm() > 1e200) {
            Some(index) => Err(Error::new(
                ErrorKind::Range,
                format!("value {index} is {}; only finite numbers up to 1e200 can be encoded", show(self.0[index])),
            )),
            None => Ok(()),
        }
    }

    /// The values over a power of two of slots. The padding repeats them, so it stays within their range.
    pub(crate) fn padded<C: FromIterator<Complex>>(&self, most: usize) -> Result<C> {
        let padding = slots_for(self.0.len(), most)?.count() - self.0.len();
        Ok(self.0.iter().chain(&self.0[..padding]).copied().collect())
    }
}

/// The slots that hold `length` values.
pub(crate) fn slots_for(length: usize, most: usize) -> Result<Slots> {
    let fitting = Some(length).filter(|length| (1..=most).contains(length));
    fitting.and_then(|length| Slots::new(length.next_power_of_two())).ok_or_else(|| {
        Error::new(ErrorKind::Input, format!("a vector of {length} values was given; a ciphertext holds 1 to {most}"))
    })
}

/// The length of a result: that of both operands, or of one if the other is a single value.
pub(crate) fn broadcast(a: usize, b: usize) -> Result<usize> {
    if a == b || a.min(b) == 1 {
        return Ok(a.max(b));
    }
    Err(Error::new(
        ErrorKind::Input,
        format!("the operands have {a} and {b} values; give equal lengths, or a single value"),
    ))
}

/// A value in a message.
pub(crate) fn show(value: Complex) -> String {
    if value.im == 0.0 { format!("{:?}", value.re) } else { format!("{value}") }
}
