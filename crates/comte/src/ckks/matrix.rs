//! Products of a plain matrix and an encrypted vector.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use comte_ckks::circuit::{self, Op, Plain, PreparedCircuit, Split, Wire};
use comte_math::{Complex, Level};

use super::evaluator::Outcome;
use super::range::Range;
use super::runner::Runner;
use super::values::slots_for;
use super::{Ciphertext, Evaluator, Values, lock};
use crate::{Error, ErrorKind, Result};

/// The most slots of any ring.
const MOST_SLOTS: usize = 1 << 16;

/// A plain matrix, stored by its non-zero diagonals. It keeps its encodings for as long as it lives.
pub struct Matrix {
    rows: usize,
    columns: usize,
    pub(crate) matrix: circuit::Matrix,
    encoded: Mutex<Vec<Encoded>>,
    /// The range of the last vector that it multiplied, and that of the product.
    last_ranges: Mutex<Option<(Range, Range)>>,
}

struct Encoded {
    evaluator: Weak<Runner>,
    level: Level,
    circuit: Arc<PreparedCircuit>,
}

impl Matrix {
    /// A matrix of any shape, from its rows.
    pub fn from_rows<Row: Into<Values>>(rows: impl IntoIterator<Item = Row>) -> Result<Self> {
        let rows: Vec<Values> = rows.into_iter().map(Into::into).collect();
        let columns = rows.first().map_or(0, |row| row.0.len());
        if let Some(index) = rows.iter().position(|row| row.0.len() != columns) {
            return Err(Error::new(
                ErrorKind::Input,
                format!("row {index} has {} values, and the first has {columns}", rows[index].0.len()),
            ));
        }
        let entries =
            rows.iter().enumerate().flat_map(|(i, row)| row.0.iter().enumerate().map(move |(j, &value)| (i, j, value)));
        Self::from_entries(rows.len(), columns, entries)
    }

    /// A sparse matrix, from `(row, column, value)` entries. Repeated entries add up.
    pub fn from_entries<T: Into<Complex>>(
        rows: usize,
        columns: usize,
        entries: impl IntoIterator<Item = (usize, usize, T)>,
    ) -> Result<Self> {
        let (height, width) = (slots_for(rows, MOST_SLOTS)?.count(), slots_for(columns, MOST_SLOTS)?.count());
        let mut diagonals: BTreeMap<i64, Vec<Complex>> = BTreeMap::new();
        for (row, column, value) in entries {
            let value: Complex = value.into();
            if row >= rows || column >= columns || !value.is_finite() {
                let message =
                    format!("entry ({row}, {column}) is not a finite value within a {rows} by {columns} matrix");
                return Err(Error::new(ErrorKind::Input, message));
            }
            // The result's padding repeats its rows, and the input repeats every `width` slots.
            let places = (row..height).step_by(rows).flat_map(|place| (place..height.max(width)).step_by(height));
            for slot in places.filter(|_| value != Complex::ZERO) {
                let rotation =
                    (column as i64 - slot as i64 + width as i64 / 2).rem_euclid(width as i64) - width as i64 / 2;
                diagonals.entry(rotation).or_insert_with(|| vec![Complex::ZERO; height.max(width)])[slot] += value;
            }
        }
        let split = Split::cheapest(&diagonals.keys().copied().collect::<Vec<_>>(), MOST_SLOTS, 3.0);
        let diagonals =
            diagonals.into_iter().filter_map(|(rotation, values)| Some((rotation, Plain::vector(values)?))).collect();
        Ok(Self {
            rows,
            columns,
            matrix: circuit::Matrix { diagonals, split },
            encoded: Mutex::default(),
            last_ranges: Mutex::default(),
        })
    }

    /// Its rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.rows, self.columns)
    }

    pub(super) fn key_steps(&self) -> impl Iterator<Item = i64> + use<> {
        self.matrix.key_steps(MOST_SLOTS)
    }

    /// The range of its product with any vector in `range`.
    fn range(&self, range: Range) -> Range {
        if let Some((_, product)) = lock(&self.last_ranges).filter(|last| last.0 == range) {
            return product;
        }
        let mut rows = vec![Range::default(); self.rows];
        for values in self.matrix.diagonals.iter().filter_map(|diagonal| diagonal.1.values()) {
            rows.iter_mut().zip(values.iter().cycle()).for_each(|(row, &value)| *row = *row + range * Range::of(value));
        }
        let product = rows.into_iter().reduce(Range::union).unwrap_or_default();
        *lock(&self.last_ranges) = Some((range, product));
        product
    }
}

impl std::fmt::Debug for Matrix {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Matrix")
            .field("shape", &self.shape())
            .field("diagonals", &self.matrix.diagonals.len())
            .finish()
    }
}

impl Evaluator {
    /// `matrix a`, in one level, with hoisted rotations. Its keys come from [`KeyRequest::matrix`](super::KeyRequest::matrix).
    pub fn transform(&self, matrix: &Matrix, a: &Ciphertext) -> Result<Ciphertext> {
        if a.length != matrix.columns {
            return Err(Error::new(
                ErrorKind::Input,
                format!("the matrix has {} columns, and the vector {} values", matrix.columns, a.length),
            ));
        }
        slots_for(matrix.rows, self.scheme().slots().count())?;
        let a = self.with_depth(a, 1)?;
        let circuit = {
            let mut encoded = lock(&matrix.encoded);
            encoded.retain(|entry| entry.evaluator.strong_count() > 0);
            let evaluator = Arc::downgrade(&self.runner);
            match encoded.iter().find(|entry| entry.evaluator.ptr_eq(&evaluator) && entry.level == a.level) {
                Some(entry) => entry.circuit.clone(),
                None => {
                    let op = Op::Linear { terms: vec![(Wire(0), matrix.matrix.clone())], offset: None };
                    let circuit =
                        self.runner.prepare(std::slice::from_ref(&a), |circuit| vec![circuit.push(op, a.level)])?;
                    encoded.push(Encoded { evaluator, level: a.level, circuit: circuit.clone() });
                    circuit
                }
            }
        };
        self.run(&circuit, &a, Outcome { length: matrix.rows, range: matrix.range(a.range) })
    }
}
