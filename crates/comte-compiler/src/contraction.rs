//! Products of two encrypted matrices, on plain numbers.
//!
//! Three tensors take part: *queries* `[queries, heads, channels]`, *keys* `[keys, heads, channels]` and *scores*
//! `[heads, queries, keys]`. Two of them are multiplied, and summed over the axis that the third lacks. The names are
//! attention's, but any stack of matrix products has either [`Form`] once its axes are in this order. The order is
//! that in which layers of weights make and read their tensors, so attention needs no transposition.

use comte_graph::{Interval, MAX_ELEMENTS};
use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView4, ArrayViewMut4, Axis};

use crate::batch::Batch;
use crate::sizes::hull;
use crate::striped::Striped;

/// With fewer terms, or a shorter axis, it is cheaper to hold every term in a slot of its own.
const LEAST_TERMS: usize = 1 << 16;
const SHORTEST_AXIS: usize = 8;

/// How many times as long as another an axis may be, and the size of a result that fills half of a large ciphertext.
const MOST_IMBALANCE: usize = 8;
const LARGE_RESULT: usize = 1 << 14;

/// The levels that it takes of its first operand, and of the keys.
pub(crate) const DEPTHS: [usize; 2] = [3, 4];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// Queries times keys give scores, as in `Q K^T`.
    Scores,
    /// Scores times keys give a tensor of the queries' shape, as in `P V`.
    Mixtures,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Contraction {
    pub form: Form,
    pub heads: usize,
    pub queries: usize,
    pub keys: usize,
    pub channels: usize,
}

#[derive(Clone, Copy)]
enum Role {
    Queries,
    Keys,
    Scores,
}

/// Whether `heads` products of `[m, k]` and `[k, n]` are worth being one contraction.
///
/// As scores, it gives its operands rows and lanes for no more than the result needs. So it leaves most slots empty if
/// `k` is far longer than a small result is wide, or `m` far shorter than `n`.
pub(crate) fn suits(heads: usize, [m, k, n]: [usize; 3]) -> bool {
    let terms = [m, k, n].into_iter().fold(heads, usize::saturating_mul);
    let fills_slots = (k <= MOST_IMBALANCE * n || heads * m * n >= LARGE_RESULT) && n <= MOST_IMBALANCE * m;
    terms >= LEAST_TERMS && m.min(k).min(n) >= SHORTEST_AXIS && (fills_slots || terms > MAX_ELEMENTS)
}

impl Contraction {
    /// The shapes of its operands and of its result.
    pub fn shapes(self) -> [[usize; 3]; 3] {
        self.roles().map(|role| self.shape(role))
    }

    /// The terms in each element of the result.
    pub fn summands(self) -> usize {
        if self.form == Form::Scores { self.channels } else { self.keys }
    }

    pub fn scores(self) -> usize {
        self.heads * self.queries * self.keys
    }

    pub fn terms(self) -> usize {
        self.scores() * self.channels
    }

    pub fn product(self, first: &[f64], keys: &[f64], lanes: usize) -> Batch {
        match self.form {
            Form::Scores => self.third(Role::Scores, [first, keys], lanes),
            Form::Mixtures => self.third(Role::Queries, [first, keys], lanes),
        }
    }

    /// The gradients at its operands, from that at its result.
    pub fn gradients(self, gradient: &[f64], first: &[f64], keys: &[f64], lanes: usize) -> [Batch; 2] {
        let scores_and_queries = if self.form == Form::Scores { [gradient, first] } else { [first, gradient] };
        [self.third(self.roles()[0], [gradient, keys], lanes), self.third(Role::Keys, scores_and_queries, lanes)]
    }

    /// The range of each element of the result, from those of the operands' elements.
    pub fn ranges(self, first: &Striped<Interval>, keys: &Striped<Interval>) -> Striped<Interval> {
        let keys = self.by_channel(keys);
        if self.form == Form::Mixtures {
            let total = hull(first).times(Interval::new(self.keys as f64, self.keys as f64));
            return Striped::new(1, keys.into_iter().map(|channel| channel.times(total)).collect());
        }
        let terms: Vec<Interval> = self.by_channel(first).into_iter().zip(keys).map(|(a, b)| a.times(b)).collect();
        let sums = terms
            .chunks(self.channels)
            .map(|head| Interval::new(head.iter().map(|term| term.low).sum(), head.iter().map(|term| term.high).sum()));
        Striped::new(self.queries * self.keys, sums.collect())
    }

    /// For each channel of each head, the hull of its ranges in all rows.
    fn by_channel(self, ranges: &Striped<Interval>) -> Vec<Interval> {
        let width = self.heads * self.channels;
        let mut hulls = vec![Interval::EMPTY; width];
        for element in 0..ranges.extent().span().next_multiple_of(width) {
            hulls[element % width] = hulls[element % width].union(ranges.at(element));
        }
        hulls
    }

    fn roles(self) -> [Role; 3] {
        match self.form {
            Form::Scores => [Role::Queries, Role::Keys, Role::Scores],
            Form::Mixtures => [Role::Scores, Role::Keys, Role::Queries],
        }
    }

    fn shape(self, role: Role) -> [usize; 3] {
        match role {
            Role::Queries => [self.queries, self.heads, self.channels],
            Role::Keys => [self.keys, self.heads, self.channels],
            Role::Scores => [self.heads, self.queries, self.keys],
        }
    }

    /// One of the three tensors from the other two, which come in the order scores, queries, keys.
    fn third(self, role: Role, others: [&[f64]; 2], lanes: usize) -> Batch {
        // Each tensor is seen as `[heads, rows, columns, lanes]`.
        let with_lanes = |role: Role| {
            let [a, b, c] = self.shape(role);
            ([a, b, c, lanes], if matches!(role, Role::Scores) { [0, 1, 2, 3] } else { [1, 0, 2, 3] })
        };
        let view = |role: Role, index: usize| {
            let (shape, order) = with_lanes(role);
            ArrayView4::from_shape(shape, others[index]).expect("a batch fills its shape").permuted_axes(order)
        };
        let transposed = [0, 2, 1, 3];
        let [left, right] = match role {
            Role::Scores => [view(Role::Queries, 0), view(Role::Keys, 1).permuted_axes(transposed)],
            Role::Queries => [view(Role::Scores, 0), view(Role::Keys, 1)],
            Role::Keys => [view(Role::Scores, 0).permuted_axes(transposed), view(Role::Queries, 1)],
        };
        let (shape, order) = with_lanes(role);
        let mut result = vec![0.0; shape.iter().product()];
        let mut all = ArrayViewMut4::from_shape(shape, &mut result).expect("it has that size").permuted_axes(order);
        for (head, lane) in (0..self.heads).flat_map(|head| (0..lanes).map(move |lane| (head, lane))) {
            let [left, right] = [left, right].map(|x| x.index_axis_move(Axis(3), lane).index_axis_move(Axis(0), head));
            let mut product = all.index_axis_mut(Axis(3), lane).index_axis_move(Axis(0), head);
            general_mat_mul(1.0, &left, &right, 0.0, &mut product);
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, random_values};

    #[test]
    fn each_sample_of_a_batch_has_its_own_product() {
        let scores = Contraction { form: Form::Scores, heads: 1, queries: 1, keys: 2, channels: 2 };
        let keys = [1.0, 0.0, 2.0, 1.0, 3.0, 0.0, 4.0, -1.0];
        assert_eq!(scores.product(&[1.0, 5.0, 10.0, 7.0], &keys, 2), [21.0, 7.0, 43.0, -7.0]);
        let mixtures = Contraction { form: Form::Mixtures, ..scores };
        assert_eq!(mixtures.product(&[1.0, 5.0, 10.0, 7.0], &keys, 2), [31.0, 0.0, 42.0, -2.0]);
    }

    #[test]
    fn a_covariance_of_few_columns_and_a_search_by_few_queries_keep_their_terms() {
        assert!(suits(12, [77, 64, 77]) && suits(1, [100_000, 16, 16]) && suits(1, [128, 4096, 128]));
        assert!(!suits(1, [8, 100_000, 8]) && !suits(1, [8, 64, 4096]) && !suits(12, [1, 64, 128]));
    }

    #[test]
    fn gradients_are_the_transposes_of_the_product() {
        let mut rng = fastrand::Rng::with_seed(1);
        for form in [Form::Scores, Form::Mixtures] {
            let contraction = Contraction { form, heads: 3, queries: 4, keys: 5, channels: 2 };
            let [a, b, gradient] =
                contraction.shapes().map(|shape| random_values(&mut rng, 2 * shape.iter().product::<usize>()));
            let dot = |x: &[f64], y: &[f64]| x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>();
            let [of_a, of_b] = contraction.gradients(&gradient, &a, &b, 2);
            let whole = dot(&contraction.product(&a, &b, 2), &gradient);
            assert_close(&[dot(&of_a, &a), dot(&of_b, &b)], &[whole; 2], 1e-12, 1);
        }
    }

    #[test]
    fn each_head_and_channel_has_its_own_range() {
        let scores = Contraction { form: Form::Scores, heads: 2, queries: 3, keys: 5, channels: 2 };
        let keys = Striped::new(1, [1.0, 2.0, 10.0, 20.0].map(|high| Interval::new(0.0, high)).to_vec());
        let first = Striped::uniform(Interval::new(-1.0, 2.0));
        assert_eq!(scores.ranges(&first, &keys).values(), [Interval::new(-3.0, 6.0), Interval::new(-30.0, 60.0)]);
        assert_eq!(
            Contraction { form: Form::Mixtures, ..scores }.ranges(&first, &keys).at(5),
            Interval::new(-10.0, 20.0)
        );
    }
}
