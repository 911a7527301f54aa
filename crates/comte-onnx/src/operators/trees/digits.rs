//! Floats as integers in the same order, and those as digits that can be compared under encryption.

use comte_graph::Value;

use crate::call::{Call, Result, refuse};
use crate::proto;
use crate::tensor::Tensor;

/// An integer that stands for a float. A larger float has a larger key.
pub type Key = u64;

/// The key of a missing value. It is below that of minus infinity.
pub const MISSING: Key = 0;

const DIGIT_BITS: usize = 4;

/// The values of a digit. It takes as many slots, which then hold its comparisons with as many thresholds.
pub const BASE: usize = 1 << DIGIT_BITS;

/// The floats that the trees compare.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precision {
    Single,
    Double,
}

impl Precision {
    pub fn digits(self) -> usize {
        (if self == Self::Single { 32 } else { 64 }) / DIGIT_BITS
    }

    pub fn largest_key(self) -> Key {
        if self == Self::Single { u32::MAX.into() } else { u64::MAX }
    }

    fn nearest(self, x: f64) -> f64 {
        if self == Self::Single { f64::from(x as f32) } else { x }
    }

    /// The key of the float nearest to `x`. Both zeros have the same one.
    pub fn key(self, x: f64) -> Key {
        let x = self.nearest(x) + 0.0;
        let bits = if self == Self::Single { (x as f32).to_bits().into() } else { x.to_bits() };
        let sign = self.largest_key() / 2 + 1;
        match x {
            _ if x.is_nan() => MISSING,
            _ if x < 0.0 => !bits & self.largest_key(),
            _ => bits | sign,
        }
    }

    /// The largest key of a float that is at most `threshold`, which is not NaN.
    pub fn at_most(self, threshold: f64) -> Key {
        self.key(threshold) - Key::from(self.nearest(threshold) > threshold)
    }

    /// The same for the floats below it.
    pub fn below(self, threshold: f64) -> Key {
        self.key(threshold) - Key::from(self.nearest(threshold) >= threshold)
    }

    /// One digit of a key. Place 0 is the highest.
    pub fn digit(self, key: Key, place: usize) -> usize {
        (key >> ((self.digits() - 1 - place) * DIGIT_BITS)) as usize % BASE
    }
}

/// Asks the client for the digits of input 0, as [`digits`] gives them.
pub fn request(c: &mut Call, features: &[Option<usize>], precision: Precision) -> Result<Vec<Value>> {
    let features = features.iter().map(|feature| feature.map_or(-1, |feature| feature as i64));
    let node = proto::Node {
        operator: "Digits".into(),
        domain: crate::OWN_DOMAIN.into(),
        outputs: (0..precision.digits()).map(|place| format!("digit {place} of the trees' features")).collect(),
        attributes: vec![proto::Attribute { name: "features".into(), ints: features.collect(), ..Default::default() }],
        ..Default::default()
    };
    let rows = c.shape(0)?.iter().rev().skip(1).product();
    let width = node.attributes[0].ints.len() * BASE;
    c.ask_client(0, node, &[rows, width])
}

/// The client's step. It has an output for each digit, with a block of [`BASE`] elements for each of the listed
/// features. Element v of a block says whether the digit is at most v. The block of feature -1 holds zeros.
pub fn digits(c: &mut Call) -> Result<Vec<Tensor>> {
    let (x, features) = (c.constant(0)?, c.ints("features").unwrap_or_default());
    let precision = [Precision::Single, Precision::Double].into_iter().find(|each| each.digits() == c.output_count());
    let (Some(precision), Some(&width @ 1..)) = (precision, x.shape().last()) else {
        refuse!("it needs features, and an output for each digit");
    };
    let shape = [x.data().len() / width, features.len() * BASE];
    c.reserve(&[c.reserve(&shape)?, precision.digits()])?;
    let key = |row: &[f64], feature: i64| Some(precision.key(*row.get(usize::try_from(feature).ok()?)?));
    let keys: Vec<_> =
        x.data().chunks(width).flat_map(|row| features.iter().map(|&feature| key(row, feature))).collect();
    let output = |place: usize| {
        let digits = keys.iter().map(|key| key.map_or(BASE, |key| precision.digit(key, place)));
        Ok(Tensor::real(c.array(&shape, digits.flat_map(|digit| (0..BASE).map(move |v| f64::from(digit <= v))))?))
    };
    (0..precision.digits()).map(output).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_compare_with_thresholds_as_floats_do() {
        let special = [f64::NEG_INFINITY, -1e300, -1.5, -1e-60, -0.0, 0.0, 1e-60, 0.1, 16_777_217.0, f64::INFINITY];
        let around =
            |x: f64| [x, x.next_up(), x.next_down(), (x as f32).next_up().into(), (x as f32).next_down().into()];
        let values: Vec<f64> = special.into_iter().flat_map(around).collect();
        for precision in [Precision::Single, Precision::Double] {
            for (&x, &threshold) in values.iter().flat_map(|x| values.iter().map(move |threshold| (x, threshold))) {
                let (key, x) = (precision.key(x), precision.nearest(x));
                assert!(key > MISSING);
                assert_eq!(key <= precision.at_most(threshold), x <= threshold, "{x} <= {threshold}");
                assert_eq!(key <= precision.below(threshold), x < threshold, "{x} < {threshold}");
            }
        }
    }
}
