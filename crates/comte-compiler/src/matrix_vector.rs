//! A tall encrypted matrix times an encrypted vector, on plain numbers.
//!
//! As a product and a sum it would hold every term, and switch keys for every ciphertext of the matrix. As one operation
//! on the matrix's [diagonals](crate::layout::Diagonals) it takes a rotation for every second column and two key switches for
//! each ciphertext of the result.

use comte_graph::Interval;
use rayon::prelude::*;

use crate::batch::Batch;
use crate::sizes::hull;
use crate::striped::Striped;

/// With fewer rows, diagonals would leave too many slots empty.
const LEAST_ROWS: usize = 1 << 14;

/// The rows that a thread takes at a time.
const ROWS_IN_A_JOB: usize = 1 << 10;

/// Whether the product of matrices of these shapes is one such operation.
pub(crate) fn suits(matrix: &[usize], vector: &[usize]) -> bool {
    matches!((matrix, vector), (&[rows, columns], &[_, 1]) if rows >= LEAST_ROWS.max(columns) && columns > 1)
}

pub(crate) fn product(matrix: &[f64], vector: &[f64], lanes: usize) -> Batch {
    let mut result = vec![0.0; matrix.len() / vector.len() * lanes];
    let rows = result.par_chunks_mut(lanes).zip(matrix.par_chunks(vector.len())).with_min_len(ROWS_IN_A_JOB);
    rows.for_each(|(sums, row)| {
        for (lane, sum) in sums.iter_mut().enumerate() {
            *sum = row[lane..].iter().zip(&vector[lane..]).step_by(lanes).map(|(a, b)| a * b).sum();
        }
    });
    result
}

/// The gradients at the matrix and at the vector, from that at their product.
pub(crate) fn gradients(gradient: &[f64], matrix: &[f64], vector: &[f64], lanes: usize) -> [Batch; 2] {
    let mut of_matrix = Vec::with_capacity(matrix.len());
    let mut of_vector = vec![0.0; vector.len()];
    for (own, row) in gradient.chunks(lanes).zip(matrix.chunks(vector.len())) {
        of_matrix.extend(vector.iter().zip(own.iter().cycle()).map(|(v, g)| v * g));
        of_vector.iter_mut().zip(row).zip(own.iter().cycle()).for_each(|((sum, m), g)| *sum += m * g);
    }
    [of_matrix, of_vector]
}

/// For each of a matrix's columns, a range that covers it.
pub(crate) fn column_ranges(matrix: &Striped<Interval>, columns: usize) -> Striped<Interval> {
    if columns.is_multiple_of(matrix.extent().span()) { matrix.clone() } else { Striped::uniform(hull(matrix)) }
}

/// The range of every element of the product.
pub(crate) fn range(matrix: &Striped<Interval>, vector: &Striped<Interval>, columns: usize) -> Interval {
    let terms = column_ranges(matrix, columns).zip(vector, Interval::times).expanded(columns);
    Interval::new(terms.iter().map(|term| term.low).sum(), terms.iter().map(|term| term.high).sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sample_of_a_batch_has_its_own_product_and_gradients() {
        let matrix = [1.0, 10.0, 2.0, 20.0, 3.0, 30.0, 4.0, 40.0];
        let vector = [1.0, 0.0, -1.0, 2.0];
        assert_eq!(product(&matrix, &vector, 2), [-1.0, 40.0, -1.0, 80.0]);
        let [of_matrix, of_vector] = gradients(&[1.0, 0.0, 2.0, 1.0], &matrix, &vector, 2);
        assert_eq!(of_matrix, [1.0, 0.0, -1.0, 0.0, 2.0, 0.0, -2.0, 2.0]);
        assert_eq!(of_vector, [7.0, 30.0, 10.0, 40.0]);
    }

    #[test]
    fn each_column_adds_its_own_range() {
        let matrix = Striped::new(1, vec![Interval::new(0.0, 100.0), Interval::new(-1.0, 1.0)]);
        assert_eq!(range(&matrix, &Striped::uniform(Interval::new(0.0, 2.0)), 4), Interval::new(-4.0, 404.0));
    }
}
