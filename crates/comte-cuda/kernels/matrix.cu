// The inner loop of a linear transform. A thread takes WIDTH positions through one baby step after another: it forms
// the step's two sums from digits and keys, and adds their products with diagonals to every giant step's two sums.
//
// Job: (-, q, 1/q), (-, pair that undoes the Montgomery factors), (-, baby steps, -), (output, -, -) for each sum;
// then for each baby step its entries, and (diagonal, -, shift) for each giant step. An absent diagonal has a null
// address, except that among periodic diagonals alone it is a zero of period 1.

constexpr int THREADS = 256;
constexpr int BABY = STEP_ENTRIES + GIANTS;

// WHOLE_DIAGONALS says that some are whole limbs, which are read once; DIAGONAL_RUNS, the least run of any periodic one.
struct Diagonal {
  u32 whole[WIDTH] = {}, periodic[2] = {};

  FUNCTION void start(Entry operand, u32 position) {
    const u32 shift = operand.b;
    if (WHOLE_DIAGONALS && operand.address && (!DIAGONAL_RUNS || shift == 0)) load<WIDTH>(whole, operand.address + position, true);
#pragma unroll
    for (int i = 0; i < WIDTH && DIAGONAL_RUNS; i += DIAGONAL_RUNS)
      if (!WHOLE_DIAGONALS || shift > 0) periodic[i / 2] = __ldg(operand.address + ((position + i) >> shift));
  }

  FUNCTION u32 operator[](int i) const { return whole[i] | periodic[DIAGONAL_RUNS == 2 ? i / 2 : 0]; }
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
    BabyStep step;
    Diagonal diagonals[GIANTS];
    step.start(baby, position);
#pragma unroll
    for (int i = 0; i < GIANTS; ++i) diagonals[i].start(baby[STEP_ENTRIES + i], position);
    if (PREFETCH && index + PREFETCH < babies) prefetch_baby(baby + PREFETCH * BABY);

    u32 values[2][WIDTH];
    step.finish(values, baby, p);
#pragma unroll
    for (int half = 0; half < 2; ++half)
#pragma unroll
      for (int w = 0; w < WIDTH; ++w)
#pragma unroll
        for (int i = 0; i < GIANTS; ++i) sums[i][half][w] = p.fold(multiply_add(values[half][w], diagonals[i][w], sums[i][half][w]));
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
