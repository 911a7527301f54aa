//! Plain evaluation runs several samples side by side, so that every loop vectorises whatever the tensors' shapes.
//!
//! A *batch* is a tensor whose every element is `lanes` numbers, one from each sample.

/// A tensor in each of several samples.
pub(crate) type Batch = Vec<f64>;

/// The most samples in a batch.
pub(crate) const MOST_LANES: usize = 8;

/// The numbers in one batch beyond which it takes fewer samples, to stay near the cache and within memory.
const BATCH_NUMBERS: usize = 1 << 21;

/// The most elements that are added one after another.
const LONGEST_RUNNING_SUM: usize = 256;

/// The samples in a batch, for a program whose largest tensor has this many elements.
pub(crate) fn lanes_for(elements: usize) -> usize {
    1 << (BATCH_NUMBERS / elements).clamp(1, MOST_LANES).ilog2()
}

/// The batch of up to `lanes` samples. Spare lanes repeat the last one.
pub(crate) fn interleave(samples: &[&[f64]], lanes: usize) -> Batch {
    let mut batch = vec![0.0; samples[0].len() * lanes];
    for lane in 0..lanes {
        let sample = samples[lane.min(samples.len() - 1)];
        batch[lane..].iter_mut().step_by(lanes).zip(sample).for_each(|(number, &value)| *number = value);
    }
    batch
}

/// One sample of a batch.
pub(crate) fn sample(batch: &[f64], lanes: usize, lane: usize) -> impl Iterator<Item = f64> {
    batch[lane..].iter().step_by(lanes).copied()
}

/// Adds one batch to another.
pub(crate) fn add_to(sum: &mut [f64], other: &[f64]) {
    sum.iter_mut().zip(other).for_each(|(sum, other)| *sum += other);
}

/// Adds up the elements of a batch, each of as many numbers as `sum`. A long one is added in halves, so that a total of
/// many amounts keeps its cents.
pub(crate) fn add_elements(sum: &mut [f64], batch: &[f64]) {
    let lanes = sum.len();
    if batch.len() > LONGEST_RUNNING_SUM * lanes {
        let (first, second) = batch.split_at(batch.len() / lanes / 2 * lanes);
        for half in [first, second] {
            let mut part = vec![0.0; lanes];
            add_elements(&mut part, half);
            add_to(sum, &part);
        }
    } else if let [sum] = sum {
        *sum += batch.iter().sum::<f64>();
    } else {
        batch.chunks(lanes).for_each(|element| add_to(sum, element));
    }
}

/// The batches at these places. One is copied only if it is wanted again.
pub(crate) fn take_all(mut batches: Vec<Batch>, places: &[usize]) -> Vec<Batch> {
    let taken = places.iter().enumerate().map(|(index, &place)| match places[index + 1..].contains(&place) {
        true => batches[place].clone(),
        false => std::mem::take(&mut batches[place]),
    });
    taken.collect()
}

/// The sum of one or more batches.
pub(crate) fn total(batches: impl Iterator<Item = Batch>) -> Batch {
    let sum = batches.reduce(|mut sum, other| {
        add_to(&mut sum, &other);
        sum
    });
    sum.expect("there is a batch")
}
