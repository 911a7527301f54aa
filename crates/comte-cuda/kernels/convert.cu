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
// Job: (table, inputs, outputs), (-, rounded, -), (input, access, -) and (addend, access, -) for each input, (output, -, -) ... in whole fours.
// Table, in 16-byte chunks: for each input (q, reciprocal, is halfway, -) and its twiddles; then for each four outputs
// their (q, 1/q, what undoes the offsets, -(q >> 16)), their twiddles, interleaved, and their constants. For tensor cores those
// are the sums' first values, which undo the offsets and add q 2^16, and then the fragments of the matrix.

constexpr int INPUTS = 4 * QUADS;
constexpr int STRIDE = ROWS * COLUMNS + (ROWS * COLUMNS % 32 ? 24 : 8);  // 8 modulo 32: no bank conflicts
constexpr int TWIDDLES = (ROWS + 1) / 2;
constexpr int INPUT_CHUNKS = 1 + TWIDDLES;
constexpr int GROUP_CHUNKS = 4 * INPUT_CHUNKS + (TENSOR_CORES ? 8 + 16 * QUADS : 4 * QUADS);

template <class T>
FUNCTION T constant(const T* address) {
  return STAGED ? *address : __ldg(address);
}

// One column of an input, and of what is added to it.
struct Column {
  u32 words[ROWS], addend[ADDENDS ? ROWS : 1];

  FUNCTION void start(const Entry* input, u32 column) {
#pragma unroll
    for (int row = 0; row < ROWS; ++row) load<1>(words + row, opaque(input[0].address + column) + row * ROW_WORDS);
#pragma unroll
    for (int row = 0; row < ROWS * ADDENDS; ++row) {
      addend[row] = 0;
      if (input[1].address) load<1>(addend + row, opaque(input[1].address + column) + row * ROW_WORDS);
    }
  }

  FUNCTION void finish(u32* tile, const uint4* table, bool rounded, u32 (&fractions)[ROWS]) {
    const uint4 about = constant(table);
    const Prime p = {about.x, 0};
    if (about.z) inverse_stages<ROWS, true>(words, constant(table + 1), [&](int n) { return constant(table + 1 + n); }, p);
#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
      if (ADDENDS) words[row] = p.reduce(words[row] + addend[row]);
      tile[row * COLUMNS] = words[row] = p.reduce(words[row] + p.q / 2);
    }
    if (rounded) {
#pragma unroll
      for (int row = 0; row < ROWS; ++row) fractions[row] += __mulhi(words[row] - p.q / 2, about.y);
    }
  }
};

// (low + 2^16 high) / 2^16, lazy, given that it is in [q, 2q) before the multiple of q is taken off.
FUNCTION u32 reduce_bytes(u32 low, u32 high, u32 minus_top, Prime p) {
  // From N = 2^15, q is 1 modulo 2^16, and the multiple of q that clears the low half is that half itself.
  if (LOG_DEGREE >= 15) return (low & 0xffff) * minus_top + high + (low >> 16);
  return high + (low >> 16) - __umulhi(low * (p.inverse << 16), p.q);
}

// Each sum of bytes is at most 164 * 255^2, so that two of them fit a word, and all four come to less than 0.65 q 2^16.
FUNCTION void convert_on_tensor_cores(u32 (&x)[2 * ROWS], const u32* tile, const uint4* constants, u32 minus_top, Prime p) {
  const uint4 low = constant(constants + threadIdx.x % 4), high = constant(constants + 4 + threadIdx.x % 4);
  const u32* words = tile + threadIdx.x % 4 * STRIDE;
  u32 b[2][QUADS];
#pragma unroll
  for (int i = 0; i < 2 * QUADS; ++i) b[i % 2][i / 2] = constant((const u32*)(constants + 8) + 32 * i + threadIdx.x % 32);
#pragma unroll
  for (int row = 0; row < ROWS; ++row) {
    uint2 a[QUADS];
#pragma unroll
    for (int quad = 0; quad < QUADS; ++quad) a[quad] = *(const uint2*)(words + 4 * quad * STRIDE + row * COLUMNS);
    u32 c[2][4] = {{low.x, low.y, low.z, low.w}, {high.x, high.y, high.z, high.w}};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int quad = 0; quad + 1 < QUADS; quad += 2) multiply_bytes<2>(c[half], a + quad, b[half] + quad);
      if (QUADS % 2) multiply_bytes<1>(c[half], a + QUADS - 1, b[half] + QUADS - 1);
    }
#pragma unroll
    for (int i = 0; i < 2; ++i) x[2 * row + i] = reduce_bytes(c[0][2 * i] + (c[0][2 * i + 1] << 8), c[1][2 * i] + (c[1][2 * i + 1] << 8), minus_top, p);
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

KERNEL(convert, ROWS > 16 ? 256 : 512, 1) {
  u32* tile = (u32*)shared_memory;
  u32* overflow = tile + (INPUTS - 1) * STRIDE;
  uint4* space = shared_memory + INPUTS * STRIDE / 4;
#pragma unroll 1
  for (u32 i = threadIdx.x; i < ROWS * COLUMNS; i += blockDim.x) overflow[i] = (32u << 24) + (1u << 23);
  const Entry* job = resolve_job(launch, space);
  const u32 inputs = job[0].a, groups = (job[0].b + 3) / 4;
  const bool rounded = job[1].a;
  const uint4* table = (const uint4*)job[0].address;
  if (STAGED) {
#pragma unroll 1
    for (u32 i = threadIdx.x; i < inputs * INPUT_CHUNKS + groups * GROUP_CHUNKS; i += blockDim.x)
      start_copy(space + launch.entries + i, table + i);
    table = space + launch.entries;
  }

  await_wave(launch);
  const u32 first_input = threadIdx.x / COLUMNS, step = blockDim.x / COLUMNS, own_column = threadIdx.x % COLUMNS;
  Column next;
  if (first_input < inputs) next.start(job + 2 + 2 * first_input, blockIdx.x * COLUMNS + own_column);
  await_copies();
  __syncthreads();
  u32 fractions[ROWS] = {};
#pragma unroll 1
  for (u32 input = first_input; input < inputs; input += step) {
    Column column = next;
    if (input + step < inputs) next.start(job + 2 + 2 * (input + step), blockIdx.x * COLUMNS + own_column);
    column.finish(tile + input * STRIDE + own_column, table + input * INPUT_CHUNKS, rounded, fractions);
  }
  if (rounded && first_input < inputs) {
#pragma unroll
    for (int row = 0; row < ROWS; ++row) atomicAdd(overflow + row * COLUMNS + own_column, fractions[row] << 4);
  }
  __syncthreads();
#pragma unroll 1
  for (u32 i = threadIdx.x; i < 2 * inputs * ROWS * (COLUMNS / 32); i += blockDim.x)
    if (job[2 + i / ROWS].disposable()) discard_line(job[2 + i / ROWS].address + i % ROWS * ROW_WORDS + blockIdx.x * COLUMNS);

#pragma unroll 1
  for (u32 item = threadIdx.x; item < groups * 2 * COLUMNS; item += blockDim.x) {
    const u32 group = item / (2 * COLUMNS), column = item / 4 * 2 % COLUMNS, lane = threadIdx.x % 4;
    const uint4* own = table + inputs * INPUT_CHUNKS + group * GROUP_CHUNKS;
    const uint4 about = constant(own + lane), *twiddles = own + 4 + lane, *constants = own + 4 * INPUT_CHUNKS;
    const Prime p = {about.x, about.y};
    u32 x[2 * ROWS];
    if (TENSOR_CORES)
      convert_on_tensor_cores(x, tile + column, constants, about.w, p);
    else
      convert_on_integer_cores(x, tile + column, constants, about.z, rounded, p);
    if (FORWARD) {
      forward_stages<ROWS, false>(x, constant(twiddles), [&](int n) { return constant(twiddles + 4 * n); }, p);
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
