//! Samples that share ciphertexts, as `--batch` has them: joined before encryption, and split again afterwards.

use std::num::NonZeroUsize;

use anyhow::Result;
use comte::{Array, Port};

use crate::show;

/// So many samples are worth a word on batches.
const MANY_SAMPLES: usize = 32;

/// Names the option, if there are many samples.
pub fn suggest(samples: usize) {
    if samples >= MANY_SAMPLES {
        show::note("a model compiled with --batch N takes N samples in each run, which is often far quicker");
    }
}

/// The samples, `count` at a time. The first ones fill the last batch.
pub fn joined(samples: &[Vec<Array>], count: NonZeroUsize) -> Result<Vec<Vec<Array>>> {
    let batch = |start: usize| {
        let members = samples.iter().cycle().skip(start).take(count.get());
        let inputs = samples[start].iter().enumerate().map(|(input, first)| {
            let shape = [&[count.get()], first.shape().strip_prefix(&[1]).unwrap_or(first.shape())].concat();
            let values: Vec<f64> = members.clone().flat_map(|sample| sample[input].data()).copied().collect();
            Ok(Array::new(&shape, values)?)
        });
        inputs.collect()
    };
    (0..samples.len()).step_by(count.get()).map(batch).collect()
}

/// The results of the first `samples` members of the batches. `outputs` are those of one sample.
pub fn split(batches: &[Vec<Array>], outputs: &[Port], count: NonZeroUsize, samples: usize) -> Result<Vec<Vec<Array>>> {
    let result = |sample: usize| {
        let arrays = batches[sample / count].iter().zip(outputs).map(|(array, port)| {
            let size = array.data().len() / count;
            Ok(Array::new(port.shape(), &array.data()[sample % count * size..][..size])?)
        });
        arrays.collect()
    };
    (0..samples).map(result).collect()
}
