// The inner loop of a linear transform whose diagonals have a short period, on tensor cores.
//
// Each diagonal is one number throughout a block's positions, so the block's work is a product of two matrices: its
// baby steps at each position, times the diagonals for each giant step. As in convert.cu, a word is four bytes of the
// inner dimension, each constant is taken times 2^0, 2^8, 2^16 and 2^24, and each result is four sums of bytes.
//
// A warp takes 8 WIDTH positions through the baby steps in rounds of eight. Lane 4g + t forms steps t and t + 4 of a
// round at positions from g WIDTH, and receives giant step t of every four there.
//
// Job: (-, q, 1/q), (-, pair that undoes the Montgomery factors), (-, pair of 256), (output, -, -) for each sum;
// the entries of each baby step, in whole rounds; then (diagonal, -, shift) for each baby step and giant step.

constexpr int GIANTS = 4 * GROUPS, ROUND = 8, STEPS = 3 + 2 * GIANTS;

// A baby step's diagonal at `position`, times the Montgomery factors and each power of 256.
FUNCTION void multiples_of(u32 (&multiples)[4], u32 diagonal, const Entry* job, Prime p) {
  multiples[0] = p.times(diagonal, make_uint2(job[1].a, job[1].b));
#pragma unroll
  for (int i = 1; i < 4; ++i) multiples[i] = p.times(multiples[i - 1], make_uint2(job[2].a, job[2].b));
}

// One byte of each of four words.
FUNCTION u32 bytes_of(const u32 (&words)[4], int byte) {
  const u32 selector = 0x40 + 0x11 * byte;
  return __byte_perm(__byte_perm(words[0], words[1], selector), __byte_perm(words[2], words[3], selector), 0x5410);
}

// Writes the diagonals at `position` as fragments: for each round and four giant steps, 16 bytes for each lane.
FUNCTION void make_fragments(uint4* fragments, const Launch& launch, const Entry* job, u32 rounds, u32 position, Prime p) {
  const u32 first_diagonal = STEPS + rounds * ROUND * STEP_ENTRIES;
#pragma unroll 2
  for (u32 item = threadIdx.x; item < rounds * GROUPS * 16; item += blockDim.x) {
    const u32 baby = item / (16 * GROUPS) * ROUND + item % 4, giant = item / 4 % GIANTS;
    u32 multiples[2][4];
#pragma unroll
    for (int quad = 0; quad < 2; ++quad) {
      const Entry diagonal = resolve_entry(launch, first_diagonal + (baby + 4 * quad) * GIANTS + giant);
      multiples_of(multiples[quad], __ldg(diagonal.address + (position >> diagonal.b)), job, p);
    }
#pragma unroll
    for (int byte = 0; byte < 2; ++byte)
      fragments[item / 4 * 8 + 4 * byte + item % 4] = make_uint4(bytes_of(multiples[0], byte), bytes_of(multiples[1], byte),
                                                                 bytes_of(multiples[0], byte + 2), bytes_of(multiples[1], byte + 2));
  }
}

// Starts to bring a round's keys into the L2 cache, at the positions that the block takes at once.
FUNCTION void prefetch_round(const Entry* round, u32 position) {
#pragma unroll 1
  for (u32 i = threadIdx.x / 32; i < ROUND * 2 * PRODUCTS && threadIdx.x % 32 == 0; i += blockDim.x / 32) {
    const u32* key = round[i % ROUND * STEP_ENTRIES + i / (2 * ROUND) * 3 + 1 + i / ROUND % 2].address;
    if (key) prefetch_range(key + position, blockDim.x * WIDTH);
  }
}

KERNEL(periodic, 256, BLOCKS) {
  const u32 rounds = (launch.entries - STEPS) / (ROUND * (STEP_ENTRIES + GIANTS));
  uint4* fragments = shared_memory;
  const Entry* job = resolve_entries(launch, fragments + rounds * GROUPS * 32, STEPS + rounds * ROUND * STEP_ENTRIES);
  const Prime p = {job[0].a, job[0].b};
  const u32 span = DEGREE / gridDim.x, first = blockIdx.x * span, stride = blockDim.x / 4 * WIDTH;
  const Entry* steps = job + STEPS + threadIdx.x % 4 * STEP_ENTRIES;
  for (u32 round = 0; round < PREFETCH && round < rounds; ++round) prefetch_round(job + STEPS + round * ROUND * STEP_ENTRIES, first);
  make_fragments(fragments, launch, job, rounds, first, p);
  __syncthreads();

  await_wave(launch);
#pragma unroll 1
  for (u32 start = first; start < first + span; start += stride) {
    const u32 position = start + threadIdx.x / 4 * WIDTH;
    u32 sums[GROUPS][WIDTH][2][4] = {};
#pragma unroll 1
    for (u32 round = 0; round < rounds; ++round) {
      const Entry* own = steps + round * ROUND * STEP_ENTRIES;
      BabyStep pair[2];
      pair[0].start(own, position);
      pair[1].start(own + 4 * STEP_ENTRIES, position);
      if (PREFETCH) {
        const bool wraps = round + PREFETCH >= rounds;
        const u32 ahead = round + PREFETCH - wraps * rounds, where = start + wraps * stride;
        if (ahead < rounds && where < first + span) prefetch_round(job + STEPS + ahead * ROUND * STEP_ENTRIES, where);
      }
      u32 values[2][2][WIDTH];
      pair[0].finish(values[0], own, p);
      pair[1].finish(values[1], own + 4 * STEP_ENTRIES, p);
      __syncwarp();
#pragma unroll
      for (int group = 0; group < GROUPS; ++group) {
        const uint4 fragment = fragments[(round * GROUPS + group) * 32 + threadIdx.x % 32];
        const u32 b[2][2] = {{fragment.x, fragment.y}, {fragment.z, fragment.w}};
#pragma unroll
        for (int w = 0; w < WIDTH; ++w) {
          const uint2 a[2] = {make_uint2(values[0][0][w], values[0][1][w]), make_uint2(values[1][0][w], values[1][1][w])};
          multiply_bytes<2>(sums[group][w][0], a, b[0]);
          multiply_bytes<2>(sums[group][w][1], a, b[1]);
        }
      }
    }

    // Each sum of bytes is at most 4 * 128 * 255^2, so that all four come to less than 2^50, which is below q 2^32.
#pragma unroll
    for (int i = 0; i < 2 * GROUPS; ++i) {
      const int group = i / 2, half = i % 2;
      u32 x[WIDTH];
#pragma unroll
      for (int w = 0; w < WIDTH; ++w) {
        const u32 *low = sums[group][w][0] + 2 * half, *high = sums[group][w][1] + 2 * half;
        x[w] = p.montgomery(low[0] + ((u64)low[1] << 8) + ((u64)high[0] << 16) + ((u64)high[1] << 24));
      }
      if (u32* output = job[3 + 8 * group + threadIdx.x % 4 * 2 + half].address) store<WIDTH>(output + position, x);
    }
  }
  join_wave(launch);
}
