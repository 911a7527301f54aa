//! Polynomials and matrices, which belong to no parameters.

use comte_ckks::circuit::{self, Plain, Split};
use comte_math::Complex;
use serde::{Deserialize, Serialize};

use super::header::Fingerprints;
use super::{FileKind, Preamble, Reader, Record, Stored, malformed};
use crate::Result;
use crate::ckks::{Matrix, Polynomial};

#[derive(Serialize, Deserialize)]
struct PolynomialDescription {
    interval: [f64; 2],
    coefficients: Vec<f64>,
}

impl Stored for Polynomial {}

impl Record for Polynomial {
    const KIND: FileKind = FileKind::Polynomial;

    fn preamble(&self) -> Preamble {
        let (interval, coefficients) = ([self.interval.low, self.interval.high], self.coefficients.clone());
        Preamble::new(Self::KIND, Fingerprints::default(), &PolynomialDescription { interval, coefficients }, 0)
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        reader.expect(Fingerprints::default(), 0)?;
        let PolynomialDescription { interval: [low, high], coefficients } = reader.description()?;
        Self::chebyshev(&coefficients, low..=high)
    }
}

#[derive(Serialize, Deserialize)]
struct MatrixDescription {
    rows: usize,
    columns: usize,
    split: Split,
    diagonals: Vec<Diagonal>,
}

#[derive(Serialize, Deserialize)]
struct Diagonal {
    rotation: i64,
    /// One period, as real and imaginary parts.
    values: Vec<[f64; 2]>,
}

impl Stored for Matrix {}

impl Record for Matrix {
    const KIND: FileKind = FileKind::Matrix;

    fn preamble(&self) -> Preamble {
        let diagonal = |(rotation, plain): &(i64, Plain)| Diagonal {
            rotation: *rotation,
            values: plain.values().iter().flatten().map(|value| [value.re, value.im]).collect(),
        };
        let ((rows, columns), diagonals) = (self.shape(), self.matrix.diagonals.iter().map(diagonal).collect());
        let description = MatrixDescription { rows, columns, split: self.matrix.split, diagonals };
        Preamble::new(Self::KIND, Fingerprints::default(), &description, 0)
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        reader.expect(Fingerprints::default(), 0)?;
        let MatrixDescription { rows, columns, split, diagonals } = reader.description()?;
        let mut matrix = Self::from_entries::<f64>(rows, columns, [])?;
        let period = rows.max(columns).next_power_of_two();
        let diagonal = |Diagonal { rotation, values }| {
            let fits = rotation.unsigned_abs() <= period as u64 && values.len() <= period;
            let finite = values.as_flattened().iter().all(|part| part.is_finite());
            let plain = Plain::vector(values.into_iter().map(|[re, im]| Complex::new(re, im)).collect());
            Some((rotation, plain.filter(|_| fits && finite)?))
        };
        let diagonals = diagonals.into_iter().map(diagonal).collect::<Option<_>>();
        let diagonals = diagonals.ok_or_else(|| malformed("a diagonal does not fit the matrix"))?;
        matrix.matrix = circuit::Matrix { diagonals, split };
        Ok(matrix)
    }
}
