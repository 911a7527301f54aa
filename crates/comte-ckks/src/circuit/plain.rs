//! Plain values in a circuit.

use std::sync::Arc;

use comte_math::{Complex, Slots};

/// A periodic vector of slots that yields its values on demand, so that large models need not hold them expanded.
pub trait SlotVector: Send + Sync {
    /// The period with which it fills a ciphertext's slots. Encoded, it takes two words a slot in each limb.
    fn slots(&self) -> Slots;

    /// One period of values.
    fn values(&self) -> Vec<Complex>;
}

/// Values that the server knows.
#[derive(Clone)]
pub enum Plain {
    /// The same real number in every slot. It takes no memory.
    Constant(f64),
    /// Any other values.
    Vector(Arc<dyn SlotVector>),
    /// Values given anew for each run, by their index among its arguments.
    #[allow(missing_docs)]
    Argument { index: usize, slots: Slots },
}

struct Stored<T>(Vec<T>, Slots);

impl<T: Copy + Into<Complex> + Send + Sync> SlotVector for Stored<T> {
    fn slots(&self) -> Slots {
        self.1
    }

    fn values(&self) -> Vec<Complex> {
        self.0.iter().map(|&value| value.into()).collect()
    }
}

impl Plain {
    /// Real or complex values that repeat, stored at their shortest period. Returns `None` unless their number is a
    /// power of two up to 2^16.
    pub fn vector<T: Copy + PartialEq + Into<Complex> + Send + Sync + 'static>(mut values: Vec<T>) -> Option<Self> {
        Slots::new(values.len())?;
        while values.len() > 1 && values[..values.len() / 2] == values[values.len() / 2..] {
            values.truncate(values.len() / 2);
        }
        values.shrink_to_fit();
        let (first, slots): (Complex, _) = (values[0].into(), Slots::new(values.len())?);
        Some(if slots == Slots::ONE && first.im == 0.0 {
            Self::Constant(first.re)
        } else {
            Self::Vector(Arc::new(Stored(values, slots)))
        })
    }

    /// Its period.
    pub fn slots(&self) -> Slots {
        match self {
            Self::Constant(_) => Slots::ONE,
            Self::Vector(vector) => vector.slots(),
            Self::Argument { slots, .. } => *slots,
        }
    }

    /// One period of values, unless it is an argument.
    pub fn values(&self) -> Option<Vec<Complex>> {
        match self {
            Self::Constant(value) => Some(vec![value.into()]),
            Self::Vector(vector) => Some(vector.values()),
            Self::Argument { .. } => None,
        }
    }
}

impl std::fmt::Debug for Plain {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Constant(value) => value.fmt(formatter),
            _ => write!(formatter, "[{} slots]", self.slots().count()),
        }
    }
}
