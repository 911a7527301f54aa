//! Plain evaluation runs several samples side by side, so that every loop vectorises whatever the tensors' shapes.

use pulp::Simd;

/// Samples in a batch.
pub(crate) const LANES: usize = 8;

/// One element of a tensor in each sample.
pub(crate) type Lanes = [f64; LANES];

/// A tensor in each sample.
pub(crate) type Batch = Vec<Lanes>;

/// The pairs of vectors that make up one element. Hot loops work on a pair at a time, for two independent chains.
pub(crate) const fn pairs<S: Simd>() -> usize {
    size_of::<Lanes>() / size_of::<[S::f64s; 2]>()
}

/// Elements as runs of [`pairs`].
#[inline(always)]
pub(crate) fn as_pairs<S: Simd>(elements: &[Lanes]) -> &[[S::f64s; 2]] {
    S::as_simd_f64s(elements.as_flattened()).0.as_chunks().0
}

#[inline(always)]
pub(crate) fn as_pairs_mut<S: Simd>(elements: &mut [Lanes]) -> &mut [[S::f64s; 2]] {
    S::as_mut_simd_f64s(elements.as_flattened_mut()).0.as_chunks_mut().0
}

#[inline(always)]
pub(crate) fn lanes(f: impl Fn(usize) -> f64) -> Lanes {
    let mut result = [0.0; LANES];
    for (lane, value) in result.iter_mut().enumerate() {
        *value = f(lane);
    }
    result
}

#[inline(always)]
pub(crate) fn add_scaled(sum: &mut Lanes, weight: f64, x: &Lanes) {
    for lane in 0..LANES {
        sum[lane] += weight * x[lane];
    }
}

/// Interleaves up to [`LANES`] samples. Spare lanes repeat the last one.
pub(crate) fn interleave(samples: &[&[f64]]) -> Batch {
    (0..samples[0].len()).map(|e| lanes(|lane| samples[lane.min(samples.len() - 1)][e])).collect()
}

/// One sample of a batch.
pub(crate) fn sample(batch: &[Lanes], lane: usize) -> Vec<f64> {
    batch.iter().map(|element| element[lane]).collect()
}

/// For each of a list of operations, the earlier results that nothing needs once it has run.
pub(crate) fn expiries(operands: &[Vec<usize>], kept: impl IntoIterator<Item = usize>) -> Vec<Vec<usize>> {
    let mut seen = vec![false; operands.len()];
    kept.into_iter().for_each(|index| seen[index] = true);
    let mut last_uses = |operands: &Vec<usize>| {
        operands.iter().copied().filter(|&operand| !std::mem::replace(&mut seen[operand], true)).collect()
    };
    let mut expiries: Vec<Vec<usize>> = operands.iter().rev().map(&mut last_uses).collect();
    expiries.reverse();
    expiries
}
