// Arithmetic modulo a prime q < 2^31. "Canonical" is [0, q) and "lazy" is [0, 2q).

struct Prime {
  u32 q;
  u32 inverse;  // 1 / q modulo 2^32

  // From lazy to canonical: x - q wraps round exactly when x is already canonical.
  FUNCTION u32 reduce(u32 x) const { return min(x, x - q); }

  // Canonical to lazy.
  FUNCTION u32 plus(u32 x, u32 y) const { return x + y; }
  FUNCTION u32 minus(u32 x, u32 y) const { return x - y + q; }

  // x w, canonical, for any word x. Shoup's w.y = floor(w.x 2^32 / q) gives a quotient that is at most 1 too small.
  FUNCTION u32 times(u32 x, uint2 w) const { return reduce(x * w.x - __umulhi(x, w.y) * q); }

  // z / 2^32, canonical, for z < q 2^32. Signed Montgomery: the low words cancel, and the high ones are below q.
  FUNCTION u32 montgomery(u64 z) const {
    const u32 difference = (u32)(z >> 32) - __umulhi((u32)z * inverse, q);
    return min(difference, difference + q);
  }

  // x y / 2^32, canonical, for lazy x and canonical y. Adding the multiple of q comes free with its product.
  FUNCTION u32 product(u32 x, u32 y) const {
    const u64 z = (u64)x * y;
    return reduce(multiply_add((u32)z * -inverse, q, z) >> 32);
  }

  // From below 2q 2^32 to below q 2^32, which leaves room for two more products of words below q and 2^31.
  FUNCTION u64 fold(u64 z) const { return (u64)reduce((u32)(z >> 32)) << 32 | (u32)z; }
};

FUNCTION uint2 pair_of(uint4 chunk, int node) { return node % 2 ? make_uint2(chunk.z, chunk.w) : make_uint2(chunk.x, chunk.y); }

// The stages of a transform of SIZE points that one thread holds, each of them WORDS / SIZE adjacent words.
//
// Node n of the tree splits into nodes 2n and 2n + 1. `chunk(n)` holds the Shoup pairs of those two nodes' twiddles;
// `head` holds a factor for all points, which counts only if WITH_FACTOR, and then node 1's twiddle times that factor.
template <int SIZE, bool WITH_FACTOR, int WORDS, class Chunk>
FUNCTION void forward_stages(u32 (&x)[WORDS], uint4 head, Chunk chunk, Prime p) {  // lazy to lazy
  const uint2 factor = pair_of(head, 0);
  if constexpr (SIZE == 1 && WITH_FACTOR) {
#pragma unroll
    for (int i = 0; i < WORDS; ++i) x[i] = p.times(x[i], factor);
  }
#pragma unroll
  for (int nodes = 1; nodes < SIZE; nodes *= 2) {
    const int half = WORDS / 2 / nodes;
    uint4 pairs = head;
#pragma unroll
    for (int i = 0; i < WORDS / 2; ++i) {
      const int node = nodes + i / half, low = i / half * half + i;
      if (node % 2 == 0 && i % half == 0) pairs = chunk(node / 2);
      const u32 a = WITH_FACTOR && node == 1 ? p.times(x[low], factor) : p.reduce(x[low]);
      const u32 b = p.times(x[low + half], pair_of(pairs, node));
      x[low] = p.plus(a, b);
      x[low + half] = p.minus(a, b);
    }
  }
}

// The same stages backwards, given inverse twiddles, and without the halving.
template <int SIZE, bool WITH_FACTOR, int WORDS, class Chunk>
FUNCTION void inverse_stages(u32 (&x)[WORDS], uint4 head, Chunk chunk, Prime p) {  // canonical to canonical
  const uint2 factor = pair_of(head, 0);
  if constexpr (SIZE == 1) forward_stages<1, WITH_FACTOR>(x, head, chunk, p);
#pragma unroll
  for (int nodes = SIZE / 2; nodes >= 1; nodes /= 2) {
    const int half = WORDS / 2 / nodes;
    uint4 pairs = head;
#pragma unroll
    for (int i = 0; i < WORDS / 2; ++i) {
      const int node = nodes + i / half, low = i / half * half + i;
      if (node % 2 == 0 && i % half == 0) pairs = chunk(node / 2);
      const u32 a = p.plus(x[low], x[low + half]), b = p.minus(x[low], x[low + half]);
      x[low] = WITH_FACTOR && node == 1 ? p.times(a, factor) : p.reduce(a);
      x[low + half] = p.times(b, pair_of(pairs, node));
    }
  }
}
