//! One value for each element of a tensor, stored once for each channel, row or column that shares it.

use std::sync::Arc;

use comte_graph::shape::greatest_common_divisor;
use comte_graph::{Array, Extent, PAD, View, ViewAxis};

/// Values that vary along one [`Extent`] of a flattened tensor, and along no other.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Striped<T> {
    /// The neighbouring elements that share a value.
    run: usize,
    values: Arc<[T]>,
}

impl<T: Copy + PartialEq> Striped<T> {
    pub fn uniform(value: T) -> Self {
        Self { run: 1, values: [value].into() }
    }

    /// Each value stands for `run` neighbours, and all of them repeat. The result is as short as it can be.
    pub fn new(run: usize, mut values: Vec<T>) -> Self {
        let mut alike = values.len();
        for index in 1..values.len() {
            if values[index] != values[index - 1] {
                alike = greatest_common_divisor(alike, index);
                if alike == 1 {
                    break;
                }
            }
        }
        if alike > 1 {
            values = values.into_iter().step_by(alike).collect();
        }
        for factor in prime_factors(values.len()) {
            let period = values.len() / factor;
            if values[period..] == values[..values.len() - period] {
                values.truncate(period);
            }
        }
        Self { run: if values.len() == 1 { 1 } else { run * alike }, values: values.into() }
    }

    /// The values that `at` gives the elements, which depend only on the position along `extent`.
    pub fn along(extent: Extent, at: impl Fn(usize) -> T) -> Self {
        Self::new(extent.stride, (0..extent.length).map(|index| at(index * extent.stride)).collect())
    }

    pub fn extent(&self) -> Extent {
        Extent { stride: self.run, length: self.values.len() }
    }

    /// The value at each position along [`Self::extent`].
    pub fn values(&self) -> &[T] {
        &self.values
    }

    pub fn as_uniform(&self) -> Option<T> {
        (self.values.len() == 1).then(|| self.values[0])
    }

    #[inline(always)]
    pub fn at(&self, element: usize) -> T {
        self.values[if self.values.len() == 1 { 0 } else { self.extent().index(element) }]
    }

    pub fn map<U: Copy + PartialEq>(&self, f: impl Fn(T) -> U) -> Striped<U> {
        Striped::new(self.run, self.values.iter().map(|&value| f(value)).collect())
    }

    /// Each element's place in a list of the distinct values, which must be few; and that list.
    pub fn indexed(&self) -> (Striped<u32>, Vec<T>) {
        let mut distinct: Vec<T> = Vec::new();
        let places = self.values.iter().map(|value| {
            distinct.iter().position(|known| known == value).unwrap_or_else(|| {
                distinct.push(*value);
                distinct.len() - 1
            }) as u32
        });
        (Striped::new(self.run, places.collect()), distinct)
    }

    /// As [`Self::map`], for a slow function and few distinct values.
    pub fn map_distinct<U: Copy + PartialEq>(&self, f: impl Fn(T) -> U) -> Striped<U> {
        let (places, distinct) = self.indexed();
        let images: Vec<U> = distinct.into_iter().map(f).collect();
        places.map(|place| images[place as usize])
    }

    pub fn zip<U: Copy + PartialEq, V: Copy + PartialEq>(
        &self,
        other: &Striped<U>,
        f: impl Fn(T, U) -> V,
    ) -> Striped<V> {
        Striped::along(self.extent().hull(other.extent()), |element| f(self.at(element), other.at(element)))
    }

    /// The values of a view of the tensor. Where the view shows no element they are `padding`, or anything for `None`.
    pub fn viewed(&self, view: &View, padding: Option<T>) -> Self {
        if view.is_identity() {
            return self.clone();
        }
        let is_padded = |axis: &ViewAxis| padding.is_some() && (0..axis.length).any(|index| axis.pick(index).is_none());
        let axes = view.axes().iter().zip(view.extents());
        let varying: Vec<_> = axes.filter(|(axis, _)| axis.source.meets(self.extent()) || is_padded(axis)).collect();
        let hull = varying.iter().fold(Extent::POINT, |hull, (_, extent)| hull.hull(*extent));
        Self::along(hull, |element| {
            let offsets = varying.iter().map(|(axis, at)| Some(axis.pick(at.index(element))? * axis.source.stride));
            offsets.sum::<Option<usize>>().map_or(padding.unwrap_or(self.values[0]), |source| self.at(source))
        })
    }

    /// Values for the viewed tensor that give these when viewed. The view shows no element twice.
    pub fn before_view(&self, view: &View) -> Self {
        if view.is_identity() || self.values.len() == 1 {
            return self.clone();
        }
        let mut values = vec![self.values[0]; view.source_size()];
        for (element, source) in view.sources().into_iter().enumerate().filter(|(_, source)| *source != PAD) {
            values[source as usize] = self.at(element);
        }
        Self::new(1, values)
    }

    /// One value for each of `size` elements.
    pub fn expanded(&self, size: usize) -> Vec<T> {
        let runs = self.values.iter().flat_map(|&value| std::iter::repeat_n(value, self.run));
        runs.collect::<Vec<T>>().repeat(size / self.extent().span())
    }

    /// Visits each stretch of a tensor that shares a value. Every element of the tensor is `lanes` numbers.
    #[inline]
    pub fn for_each_run(&self, tensor: &mut [f64], lanes: usize, mut visit: impl FnMut(T, &mut [f64])) {
        let run = if self.values.len() == 1 { tensor.len() } else { self.run * lanes };
        tensor.chunks_mut(run).zip(self.values.iter().cycle()).for_each(|(run, &value)| visit(value, run));
    }
}

impl Striped<f64> {
    /// The elements of an array that is broadcast to a shape.
    pub fn broadcast(array: &Array, shape: &[usize]) -> Self {
        Self::new(1, array.data().to_vec()).viewed(&View::broadcast(array.shape(), shape), None)
    }

    pub fn zero() -> Self {
        Self::uniform(0.0)
    }

    pub fn one() -> Self {
        Self::uniform(1.0)
    }

    pub fn times(&self, other: &Self) -> Self {
        self.zip(other, |a, b| a * b)
    }

    pub fn plus(&self, other: &Self) -> Self {
        self.zip(other, |a, b| a + b)
    }

    pub fn magnitude(&self) -> f64 {
        self.values.iter().fold(0.0, |largest, value| value.abs().max(largest))
    }

    /// Multiplies a tensor of `lanes` numbers an element by them.
    pub fn multiply(&self, tensor: &mut [f64], lanes: usize) {
        if self.as_uniform() != Some(1.0) {
            self.for_each_run(tensor, lanes, |factor, run| run.iter_mut().for_each(|x| *x *= factor));
        }
    }

    /// Adds them to a tensor of `lanes` numbers an element.
    pub fn add_to(&self, tensor: &mut [f64], lanes: usize) {
        if self.as_uniform() != Some(0.0) {
            self.for_each_run(tensor, lanes, |offset, run| run.iter_mut().for_each(|x| *x += offset));
        }
    }
}

/// The prime factors of a number, with repeats.
fn prime_factors(mut number: usize) -> Vec<usize> {
    let mut factors = Vec::new();
    let mut divisor = 2;
    while divisor * divisor <= number {
        while number.is_multiple_of(divisor) {
            factors.push(divisor);
            number /= divisor;
        }
        divisor += 1;
    }
    factors.extend((number > 1).then_some(number));
    factors
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_stored_once_for_each_stripe() {
        let striped = Striped::new(1, [1, 1, 2, 2, 3, 3].repeat(4));
        assert_eq!((striped.extent(), striped.values()), (Extent { stride: 2, length: 3 }, &[1, 2, 3][..]));
        assert_eq!(Striped::new(5, vec![7; 6]), Striped::uniform(7));
    }

    #[test]
    fn rows_and_columns_combine() {
        let sums = Striped::new(3, vec![10, 20]).zip(&Striped::new(1, vec![1, 2, 3]), |a, b| a + b);
        assert_eq!(sums.expanded(12), [11, 12, 13, 21, 22, 23].repeat(2));
    }

    #[test]
    fn stripes_follow_a_view_and_come_back() {
        let columns = Striped::new(1, vec![1, 2, 3]);
        let transposition = View::transposition(&[1000, 3], &[1, 0]);
        let rows = columns.viewed(&transposition, None);
        assert_eq!(rows, Striped::new(1000, vec![1, 2, 3]));
        assert_eq!(rows.before_view(&transposition), columns);
        let padded = View::along(&[2, 3], 0, vec![PAD, 1]);
        assert_eq!(columns.viewed(&padded, Some(0)).expanded(6), [0, 0, 0, 1, 2, 3]);
        assert_eq!(columns.viewed(&padded, None), columns);
    }
}
