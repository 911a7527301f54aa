// A base conversion of COLUMNS whole columns, with the column halves of transforms before and after.
//
// The inputs go to shared memory as unsigned words: the centred residue plus (q - 1) / 2. Each warp then takes four
// outputs and 16 columns at a time. On tensor cores a word is four bytes of the inner dimension, each constant is
// stored times 2^0, 2^8, 2^16 and 2^24, and each output is four sums, one for each byte of the constants. A thread
// receives all four for one output and two columns, and so holds just what the forward stages need.
//
// The overflow of a rounded conversion is one more input, the last: its fixed-point estimate, plus 32, is summed so
// that the integer part lands in the top byte, and the other bytes' constants are zero.
//
// Job: (table, inputs, outputs), (-, forward, rounded), (input, -, -) and (addend, -, -) for each input, (output, -, -) ... in whole fours.
// Table, in 16-byte chunks: for each input (q, reciprocal, is halfway, -) and its twiddles; then for each four outputs
// their (q, 1/q, what undoes the offsets, -), their twiddles, interleaved, and their constants. For tensor cores those
// are the sums' first values, which undo the offsets and add q 2^16, and then the fragments of the matrix.

constexpr int THREADS = 8 * COLUMNS;
constexpr int INPUTS = 4 * QUADS;
constexpr int STRIDE = ROWS * COLUMNS + (ROWS * COLUMNS % 32 ? 24 : 8);  // 8 modulo 32: no bank conflicts
constexpr int TWIDDLES = (ROWS + 1) / 2;
constexpr int INPUT_CHUNKS = 1 + TWIDDLES;
constexpr int GROUP_CHUNKS = 4 * INPUT_CHUNKS + (TENSOR_CORES ? 8 + 16 * QUADS : 4 * QUADS);

template <class T>
FUNCTION T constant(const T* address) {
  return STAGED ? *address : __ldg(address);
}

FUNCTION void read_input(u32* tile, const Entry* input, u32 column, const uint4* table, bool rounded, u32* overflow, u32 zero) {
  u32 x[ROWS];
#pragma unroll
  for (int row = 0; row < ROWS; ++row) load<1>(x + row, input[0].address + column + row * ROW_WORDS);
  const uint4 about = constant(table);
  const Prime p = {about.x, 0, zero};
  if (about.z) inverse_stages<ROWS, true>(x, constant(table + 1), [&](int n) { return constant(table + 1 + n); }, p);
  if (input[1].address) {
    u32 addend[ROWS];
#pragma unroll
    for (int row = 0; row < ROWS; ++row) load<1>(addend + row, input[1].address + column + row * ROW_WORDS);
#pragma unroll
    for (int row = 0; row < ROWS; ++row) x[row] = p.reduce(x[row] + addend[row]);
  }
#pragma unroll
  for (int row = 0; row < ROWS; ++row) tile[row * COLUMNS] = x[row] = p.reduce(x[row] + p.q / 2);
  if (rounded) {
#pragma unroll
    for (int row = 0; row < ROWS; ++row) atomicAdd(overflow + row * COLUMNS, (u32)__mulhi(x[row] - p.q / 2, about.y) << 4);
  }
}

// (low + 2^16 high) / 2^16, lazy, given that it is in [q, 2q) before the multiple of q is taken off.
FUNCTION u32 reduce_bytes(u32 low, u32 high, Prime p) {
  // From N = 2^15, q is 1 modulo 2^16, and the multiple of q that clears the low half is that half itself.
  const u32 multiple = LOG_DEGREE >= 15 ? (low & 0xffff) * (p.q >> 16) : __umulhi(low * (p.inverse << 16), p.q);
  return high + (low >> 16) - multiple;
}

// Each sum of bytes is at most 164 * 255^2, so that two of them fit a word, and all four come to less than 0.65 q 2^16.
FUNCTION void convert_on_tensor_cores(u32 (&x)[2 * ROWS], const u32* tile, const uint4* constants, Prime p) {
  const uint4 low = constant(constants + threadIdx.x % 4), high = constant(constants + 4 + threadIdx.x % 4);
  u32 b[2][QUADS];
#pragma unroll
  for (int i = 0; i < 2 * QUADS; ++i) b[i % 2][i / 2] = constant((const u32*)(constants + 8) + 32 * i + threadIdx.x % 32);
#pragma unroll
  for (int row = 0; row < ROWS; ++row) {
    uint2 a[QUADS];
#pragma unroll
    for (int quad = 0; quad < QUADS; ++quad) a[quad] = *(const uint2*)(tile + (4 * quad + threadIdx.x % 4) * STRIDE + row * COLUMNS);
    u32 c[2][4] = {{low.x, low.y, low.z, low.w}, {high.x, high.y, high.z, high.w}};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int quad = 0; quad + 1 < QUADS; quad += 2) multiply_bytes<2>(c[half], a + quad, b[half] + quad);
      if (QUADS % 2) multiply_bytes<1>(c[half], a + QUADS - 1, b[half] + QUADS - 1);
    }
#pragma unroll
    for (int i = 0; i < 2; ++i) x[2 * row + i] = reduce_bytes(c[0][2 * i] + (c[0][2 * i + 1] << 8), c[1][2 * i] + (c[1][2 * i + 1] << 8), p);
  }
}

FUNCTION void convert_on_integer_cores(u32 (&x)[2 * ROWS], const u32* tile, const uint4* constants, u32 offset, bool rounded, Prime p) {
  constexpr int BATCH = ROWS < 8 ? ROWS : 8;
#pragma unroll
  for (int first = 0; first < ROWS; first += BATCH) {
    u64 sums[2 * BATCH];
#pragma unroll
    for (int i = 0; i < 2 * BATCH; ++i) sums[i] = offset;
#pragma unroll 1
    for (int input = 0; input < INPUTS; input += 2) {
      const uint2 factors = constant((const uint2*)(constants + input / 4 * 4 + threadIdx.x % 4) + input / 2 % 2);
      const u32 shift = input == INPUTS - 2 && rounded ? 24 : 0;
#pragma unroll
      for (int i = 0; i < 2 * BATCH; ++i) {
        const u32* words = tile + input * STRIDE + (first + i / 2) * COLUMNS + i % 2;
        sums[i] = p.fold(sums[i] + (u64)words[0] * factors.x + (u64)(words[STRIDE] >> shift) * factors.y);
      }
    }
#pragma unroll
    for (int i = 0; i < 2 * BATCH; ++i) x[2 * first + i] = p.montgomery(sums[i]);
  }
}

KERNEL(convert, THREADS, BLOCKS) {
  u32* tile = (u32*)shared_memory;
  u32* overflow = tile + (INPUTS - 1) * STRIDE;
  uint4* space = shared_memory + INPUTS * STRIDE / 4;
  for (u32 i = threadIdx.x; i < ROWS * COLUMNS; i += THREADS) overflow[i] = (32u << 24) + (1u << 23);
  const Entry* job = resolve_job(launch, space);
  const u32 inputs = job[0].a, groups = (job[0].b + 3) / 4, chunks = inputs * INPUT_CHUNKS + groups * GROUP_CHUNKS;
  const bool forward = job[1].a, rounded = job[1].b;
  const uint4* table = (const uint4*)job[0].address;
  if (STAGED) {
    for (u32 i = threadIdx.x; i < chunks; i += THREADS) start_copy(space + launch.entries + i, table + i);
    table = space + launch.entries;
    await_copies();
    __syncthreads();
  } else {
    for (u32 i = 8 * threadIdx.x; i < chunks; i += 8 * THREADS) prefetch(table + i);
  }

  await_wave(launch);
  for (u32 input = threadIdx.x / COLUMNS; input < inputs; input += THREADS / COLUMNS) {
    const u32 column = threadIdx.x % COLUMNS;
    read_input(tile + input * STRIDE + column, job + 2 + 2 * input, blockIdx.x * COLUMNS + column, table + input * INPUT_CHUNKS, rounded, overflow + column, launch.zero);
  }
  __syncthreads();

  const u32 column = threadIdx.x / 4 * 2 % COLUMNS, lane = threadIdx.x % 4;
  for (u32 group = threadIdx.x / (2 * COLUMNS); group < groups; group += 4) {
    const uint4* own = table + inputs * INPUT_CHUNKS + group * GROUP_CHUNKS;
    const uint4 about = constant(own + lane);
    const Prime p = {about.x, about.y, launch.zero};
    u32 x[2 * ROWS];
    if (TENSOR_CORES)
      convert_on_tensor_cores(x, tile + column, own + 4 * INPUT_CHUNKS, p);
    else
      convert_on_integer_cores(x, tile + column, own + 4 * INPUT_CHUNKS, about.z, rounded, p);
    if (forward) {
      const auto chunk = [&](int n) { return constant(own + 4 + 4 * n + lane); };
      forward_stages<ROWS, false>(x, chunk(0), chunk, p);
    } else {
#pragma unroll
      for (int i = 0; i < 2 * ROWS; ++i) x[i] = p.reduce(x[i]);
    }
    if (u32* output = job[2 + 2 * inputs + 4 * group + lane].address) {
      output += blockIdx.x * COLUMNS + column;
#pragma unroll
      for (int row = 0; row < ROWS; ++row) store<2>(output + row * ROW_WORDS, x + 2 * row);
    }
  }
  join_wave(launch);
}
