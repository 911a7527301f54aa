//! What is declared about the values of an input.

use crate::shape::broadcast;
use crate::{Array, Interval, Result, invalid};

/// Each array broadcasts to the input's shape.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Domain {
    /// The least and the greatest value of each element.
    pub bounds: Option<[Array; 2]>,
    /// What each element is a whole multiple of, or 0 for one that may have any value.
    pub step: Option<Array>,
    /// The same, where that is only expected, as of an integer type.
    pub likely_step: Option<Array>,
}

impl Domain {
    /// The same bounds for every element.
    pub fn within(low: f64, high: f64) -> Self {
        Self { bounds: Some([low, high].map(Array::scalar)), ..Self::default() }
    }

    /// This, with whatever it leaves open taken from another.
    pub fn or(&self, other: &Self) -> Self {
        Self {
            bounds: self.bounds.clone().or_else(|| other.bounds.clone()),
            step: self.step.clone().or_else(|| other.step.clone()),
            likely_step: self.likely_step.clone().or_else(|| other.likely_step.clone()),
        }
    }

    /// The least and the greatest value of any element.
    pub fn hull(&self) -> Option<(f64, f64)> {
        let [low, high] = self.bounds.as_ref()?.each_ref().map(|ends| Interval::of(ends.data().iter().copied()));
        Some((low.low, high.high))
    }

    /// Checks it for an input of this shape.
    pub fn check(&self, shape: &[usize]) -> Result<()> {
        let steps = || self.step.iter().chain(&self.likely_step);
        let bounds = self.bounds.iter().flatten().map(|ends| ("bounds", ends));
        for (what, array) in bounds.chain(steps().map(|step| ("steps", step))) {
            if broadcast(array.shape(), shape).ok().as_deref() != Some(shape) {
                return Err(invalid!(
                    "its {what} have the shape {:?}, which does not broadcast to {shape:?}; give one number, or one \
                     for each column",
                    array.shape()
                ));
            }
        }
        if let Some(step) =
            steps().flat_map(Array::data).find(|&&step| !(step == 0.0 || step.is_normal() && step > 0.0))
        {
            return Err(invalid!("a step is {step}; give a positive number, or 0 for values that lie on no grid"));
        }
        let Some([low, high]) = &self.bounds else { return Ok(()) };
        let common = broadcast(low.shape(), high.shape())?;
        let [low, high] = [low, high].map(|ends| ends.broadcast_to(&common));
        low.iter().zip(&*high).try_for_each(|(&low, &high)| Interval::checked(low, high).map(drop))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_must_broadcast_and_be_in_order_in_every_column() {
        let domain =
            |high: Vec<f64>| Domain { bounds: Some([Array::scalar(1.0), Array::vector(high)]), ..Domain::default() };
        assert!(domain(vec![2.0, 3.0]).check(&[5, 2]).is_ok());
        assert!(domain(vec![2.0, 3.0]).check(&[2, 5]).unwrap_err().to_string().contains("does not broadcast"));
        assert!(domain(vec![2.0, 0.0]).check(&[5, 2]).unwrap_err().to_string().contains("[1, 0] is not an interval"));
    }
}
