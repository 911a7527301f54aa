// The inner loop of a linear transform. A thread takes WIDTH positions through one baby step after another: it forms
// the step's two sums from digits and keys, and adds their products with diagonals to every giant step's two sums.
//
// Job: (-, q, 1/q), (-, pair that undoes the Montgomery factors), (-, baby steps, -), (output, -, -) for each sum;
// then for each baby step (digit, key, key) for each product, (operand, access, constant) for each of its two sums,
// and (diagonal, -, shift) for each giant step. Whatever is absent has a null address and counts as zero, except that
// among periodic diagonals alone it is a zero of period 1.

constexpr int THREADS = 256;
constexpr int SCALED = 3 * PRODUCTS, DIAGONALS = SCALED + 2, BABY = DIAGONALS + GIANTS;

struct Permuted {
  u32 words[WIDTH], source, galois;

  FUNCTION void start(Entry operand, u32 position) {
    galois = operand.galois();
    source = source_position(position, galois);
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) words[i] = 0;
    if (operand.address) load<WIDTH>(words, operand.address + (source & (DEGREE - WIDTH)));
  }

  FUNCTION void finish() { permute<WIDTH>(words, source, galois); }
};

// Keys and diagonals are read once. WHOLE says that some are whole limbs; RUNS, the least run of any periodic one.
template <bool WHOLE, int RUNS>
struct Streamed {
  u32 whole[WIDTH] = {}, periodic[2] = {};

  FUNCTION void start(Entry operand, u32 position) {
    const u32 shift = operand.b;
    if (WHOLE && operand.address && (!RUNS || shift == 0)) load<WIDTH>(whole, operand.address + position, true);
#pragma unroll
    for (int i = 0; i < WIDTH && RUNS; i += RUNS)
      if (!WHOLE || shift > 0) periodic[i / 2] = __ldg(operand.address + ((position + i) >> shift));
  }

  FUNCTION u32 operator[](int i) const { return whole[i] | periodic[RUNS == 2 ? i / 2 : 0]; }
};

// Starts to bring the block's part of a baby step's keys and whole diagonals into the L2 cache.
FUNCTION void prefetch_baby(const Entry* baby) {
#pragma unroll 1
  for (u32 i = threadIdx.x / 32; i < BABY && threadIdx.x % 32 == 0; i += THREADS / 32)
    if (baby[i].last_read()) prefetch_range(baby[i].address + blockIdx.x * THREADS * WIDTH, 4 * THREADS * WIDTH);
}

KERNEL(matrix, THREADS, BLOCKS) {
  const Entry* job = resolve_job(launch, shared_memory);
  const Prime p = {job[0].a, job[0].b};
  const u32 position = (blockIdx.x * THREADS + threadIdx.x) * WIDTH;
  const u32 babies = job[2].a;
  u64 sums[GIANTS][2][WIDTH] = {};
  if (PREFETCH) prefetch_baby(job + 3 + 2 * GIANTS);

  await_wave(launch);
#pragma unroll 1
  for (u32 index = 0; index < babies; ++index) {
    const Entry* baby = job + 3 + 2 * GIANTS + index * BABY;
    Permuted digits[PRODUCTS + 1], scaled[2];
    Streamed<true, 0> keys[PRODUCTS + 1][2];
    Streamed<WHOLE_DIAGONALS, DIAGONAL_RUNS> diagonals[GIANTS];
#pragma unroll
    for (int i = 0; i < PRODUCTS; ++i) {
      keys[i][0].start(baby[3 * i + 1], position);
      keys[i][1].start(baby[3 * i + 2], position);
      digits[i].start(baby[3 * i], position);
    }
    scaled[0].start(baby[SCALED], position);
    scaled[1].start(baby[SCALED + 1], position);
#pragma unroll
    for (int i = 0; i < GIANTS; ++i) diagonals[i].start(baby[DIAGONALS + i], position);
    if (PREFETCH && index + PREFETCH < babies) prefetch_baby(baby + PREFETCH * BABY);

#pragma unroll
    for (int i = 0; i < PRODUCTS; ++i) digits[i].finish();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      u64 step[WIDTH] = {};
      if (!COMPUTED || baby[SCALED + half].address) {
        scaled[half].finish();
#pragma unroll
        for (int w = 0; w < WIDTH; ++w) step[w] = (u64)scaled[half].words[w] * (COMPUTED ? baby[SCALED + half].b : 1);
      }
#pragma unroll
      for (int w = 0; w < WIDTH; ++w) {
#pragma unroll
        for (int i = 0; i < PRODUCTS; ++i) {
          step[w] = multiply_add(digits[i].words[w], keys[i][half][w], step[w]);
          if (i > 0 && (i % 2 == 0 || i == PRODUCTS - 1)) step[w] = p.fold(step[w]);
        }
        const u32 value = COMPUTED ? p.montgomery(step[w]) : (u32)step[w];
#pragma unroll
        for (int i = 0; i < GIANTS; ++i) sums[i][half][w] = p.fold(multiply_add(value, diagonals[i][w], sums[i][half][w]));
      }
    }
  }

#pragma unroll
  for (int i = 0; i < 2 * GIANTS; ++i) {
    u32 x[WIDTH];
#pragma unroll
    for (int w = 0; w < WIDTH; ++w) x[w] = p.times(p.montgomery(sums[i / 2][i % 2][w]), make_uint2(job[1].a, job[1].b));
    if (job[3 + i].address) store<WIDTH>(job[3 + i].address + position, x);
  }
  join_wave(launch);
}
