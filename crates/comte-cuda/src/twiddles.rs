//! The twiddles of a ring, as the kernels read them: about 100 KB for each prime and direction at N = 2^16.

use comte_math::{Modulus, PrimeIndex, Ring, bit_reverse};
use comte_plan::Direction;
use comte_plan::task::ROW_WORDS;

/// Sixteen bytes: two factors, each with its Shoup quotient.
pub(crate) type Chunk = [u32; 4];

const COLUMN_CHUNKS: usize = 16;
const LAST_CHUNKS: usize = 128;
const ROW_CHUNKS: usize = 128 + 256;

/// Where the table of a prime starts, in words.
pub(crate) fn offset(ring: &Ring, prime: PrimeIndex, direction: Direction) -> usize {
    let chunks = COLUMN_CHUNKS + LAST_CHUNKS + ROW_CHUNKS * (ring.degree() / ROW_WORDS);
    4 * chunks * (2 * usize::from(prime.0) + direction as usize)
}

/// Every prime's tables.
pub(crate) fn tables(ring: &Ring) -> Vec<u32> {
    let both = |prime| [Direction::Forward, Direction::Inverse].map(|direction| Tree::new(ring, prime, direction));
    ring.primes().flat_map(both).flat_map(|tree| tree.table()).flatten().collect()
}

/// The twiddle of each node of a transform, where node `n` splits into `2n` and `2n + 1`.
pub(crate) struct Tree {
    q: Modulus,
    root: u32,
    log_degree: u32,
    direction: Direction,
}

impl Tree {
    pub fn new(ring: &Ring, prime: PrimeIndex, direction: Direction) -> Self {
        let (q, root) = (ring.modulus(prime), ring.root(prime));
        let root = if direction == Direction::Forward { root } else { q.invert(root) };
        Self { q, root, log_degree: ring.log_degree(), direction }
    }

    fn twiddle(&self, node: usize) -> u32 {
        self.q.power(self.root, bit_reverse(node, self.log_degree) as u64)
    }

    fn chunk(&self, first: u32, second: u32) -> Chunk {
        [first, self.q.shoup_quotient(first), second, self.q.shoup_quotient(second)]
    }

    /// Chunk `index` of the stages below `top`: the twiddles of their nodes `2 index` and `2 index + 1`.
    fn stage_chunk(&self, top: usize, index: usize) -> Chunk {
        let Some(level) = (2 * index).checked_ilog2() else { return self.chunk(1, self.twiddle(top)) };
        let node = (top << level) + 2 * index - (1 << level);
        self.chunk(self.twiddle(node), self.twiddle(node + 1))
    }

    /// The first chunk of the column stages, which also scales them. Inverse ones divide by N too.
    pub fn column_head(&self, scale: u32) -> Chunk {
        let q = self.q;
        // N divides q - 1, so its inverse is -(q - 1) / N.
        let divisor = if self.direction == Direction::Inverse { q.negate(q.value() >> self.log_degree) } else { 1 };
        let scale = q.multiply(scale, divisor);
        self.chunk(scale, q.multiply(scale, self.twiddle(1)))
    }

    /// The chunks of the column stages, with an unscaled head.
    pub fn column_chunks(&self) -> Vec<Chunk> {
        (0..self.rows().div_ceil(2)).map(|index| self.stage_chunk(1, index)).collect()
    }

    fn rows(&self) -> usize {
        (1 << self.log_degree) / ROW_WORDS
    }

    /// The layout is that of rows.cu.
    fn table(&self) -> Vec<Chunk> {
        let interleaved = |first: usize| (0..128).map(move |index| self.stage_chunk(first + index % 16, index / 16));
        let mut table = self.column_chunks();
        table.resize(COLUMN_CHUNKS, [0; 4]);
        table.extend(interleaved(0));
        for row in self.rows()..2 * self.rows() {
            // The middle round's first chunks are among the twists, which leaves their place to the first round's.
            table.extend((0..16).map(|index| self.stage_chunk(row, index % 8)));
            table.extend(interleaved(16 * row).skip(16));
            for run in 16 * row..16 * row + 16 {
                let (twist, twiddle) = (self.twiddle(run << 7), self.twiddle(run));
                let powers = std::iter::successors(Some(1), |&power| Some(self.q.multiply(power, twist)));
                table.extend(powers.take(16).map(|power| self.chunk(power, self.q.multiply(power, twiddle))));
            }
        }
        table
    }
}
