//! The figures of a GPU that decide how a plan is fused and batched for it, and what the plan costs there.

/// What a wave should write for each multiprocessor, where memory keeps up. Measured on an H100.
const WAVE_BYTES_PER_MULTIPROCESSOR: usize = 1 << 20;

/// The bandwidth for each multiprocessor from which memory keeps up with the transforms, which move a limb in 0.15
/// microseconds on 132 of them. Cards with HBM have 14 to 36 GB/s, and those with GDDR 8 to 11.
const AMPLE_BANDWIDTH: f64 = 13e9;

/// One GPU's limits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// How many multiprocessors it has.
    pub multiprocessors: usize,
    /// The most shared memory that each can have.
    pub shared_bytes: usize,
    /// The size of the L2 cache.
    pub l2_bytes: usize,
    /// The nominal bandwidth of its memory, in bytes a second.
    pub bandwidth: f64,
}

impl Limits {
    /// An H100 SXM, for which estimates are made when no GPU is at hand.
    pub const H100: Self =
        Self { multiprocessors: 132, shared_bytes: 228 << 10, l2_bytes: 50 << 20, bandwidth: 3.352e12 };
    /// A GeForce RTX 4090.
    pub const RTX_4090: Self =
        Self { multiprocessors: 128, shared_bytes: 100 << 10, l2_bytes: 72 << 20, bandwidth: 1.008e12 };
    /// A GeForce RTX 5090.
    pub const RTX_5090: Self =
        Self { multiprocessors: 170, shared_bytes: 100 << 10, l2_bytes: 96 << 20, bandwidth: 1.792e12 };

    /// The bytes that a wave of launches should write.
    ///
    /// Long launches waste the least at their ends, and fast memory bears what they spill from the L2 cache. With
    /// slower memory a wave's results must stay in the cache, beside its operands.
    pub fn wave_bytes(&self) -> usize {
        let long = self.multiprocessors * WAVE_BYTES_PER_MULTIPROCESSOR;
        let is_fast = self.bandwidth >= AMPLE_BANDWIDTH * self.multiprocessors as f64;
        // Below an eighth of that, each multiprocessor would have only a few blocks.
        if is_fast { long } else { (self.l2_bytes / 2).clamp(long / 8, long) }
    }

    /// The bytes that one launch can write and a later one still find in the L2 cache, while keys stream through it.
    pub(crate) fn lasting_bytes(&self) -> usize {
        self.l2_bytes * 2 / 5
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waves_stay_in_the_cache_where_memory_is_slow() {
        let small_cache = Limits { multiprocessors: 82, l2_bytes: 6 << 20, ..Limits::RTX_4090 };
        let cards = [Limits::H100, Limits::RTX_4090, Limits::RTX_5090, small_cache];
        assert_eq!(cards.map(|limits| limits.wave_bytes() >> 20), [132, 36, 48, 10]);
    }
}
