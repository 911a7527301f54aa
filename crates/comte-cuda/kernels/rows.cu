// One or two sums over a row of 4,096 positions, with the row halves of transforms before and after.
//
// A thread holds 16 positions of each sum and works through the job's terms, so one kernel serves sums of any shape.
// A transform is three rounds of four stages, with exchanges through shared memory. The last round would need a table
// as long as the limb. Its twiddles are products of a power of z, which depends on the run of 256 points, and of one
// of 128 constants; so the middle round multiplies point i of every 16 by z^i, and the constants are all that is left.
//
// Where every job is UNARY, one term that is merely added to nothing, the kernel needs no registers for sums.
//
// Job: (forward twiddles, q, 1/q), (inverse twiddles, terms, terms that need no wait);
//      for each of two sums (output, constant, -), (output after the inverse stages, -, -);
//      the first operand to transform again;
//      for each term (operand, access, flags), (first factor, access, scale), (second factor, access, its quotient).

constexpr int THREADS = 256, TERMS = 7;
// A term's flags. ADD and TWIN each have a bit for either sum. A twin is a second operand to scale and add, in the
// place of the first factor: loading two at once halves the latency of a long sum.
constexpr u32 TRANSFORM = 1, SCALE = 2, ADD = 4, TWIN = 16;

// The twiddles of a row, in 16-byte chunks. In memory the last round's come once, after those of the columns.
constexpr int LAST = 0, FIRST = 128, MIDDLE = 128, TWIST = 256, TWIDDLES = 512, COLUMN_TWIDDLES = 16;

// The exchange buffer is padded so that no access below has a bank conflict.
constexpr int RUN = 304, EXCHANGE = 16 * RUN / 4;
FUNCTION u32 padded(u32 position) { return position / 256 * RUN + position % 256 + position % 256 / 32 * 4; }

// Outside a transform, a thread's 16 positions are four quads, 128 apart.
FUNCTION u32 quad_position(int quad) { return threadIdx.x / 32 * 512 + threadIdx.x % 32 * 4 + quad * 128; }

FUNCTION void read_quad(u32* x, const u32* source) {
  const uint4 v = *(const uint4*)source;
  x[0] = v.x, x[1] = v.y, x[2] = v.z, x[3] = v.w;
}

FUNCTION void write_quad(u32* target, const u32* x) { *(uint4*)target = make_uint4(x[0], x[1], x[2], x[3]); }

// The four ways in which threads share out a row, as moves to and from the exchange buffer.
enum Layout { BY_256, BY_16, ADJACENT, QUADS };

template <Layout LAYOUT>
FUNCTION u32* place(int i) {
  const u32 t = threadIdx.x;
  u32* buffer = (u32*)shared_memory;
  if (LAYOUT == BY_256) return buffer + padded(t) + padded(256 * i);
  if (LAYOUT == BY_16) return buffer + t / 16 * RUN + t % 16 + padded(16 * i);
  if (LAYOUT == ADJACENT) return buffer + padded(16 * t) + i;
  return buffer + padded(quad_position(0)) + padded(32 * i);
}

template <Layout LAYOUT>
FUNCTION void put(const u32 (&x)[16]) {
#pragma unroll
  for (int i = 0; i < 16; ++i)
    if (LAYOUT < ADJACENT)
      *place<LAYOUT>(i) = x[i];
    else if (i % 4 == 0)
      write_quad(place<LAYOUT>(i), x + i);
}

template <Layout LAYOUT>
FUNCTION void take(u32 (&x)[16]) {
#pragma unroll
  for (int i = 0; i < 16; ++i)
    if (LAYOUT < ADJACENT)
      x[i] = *place<LAYOUT>(i);
    else if (i % 4 == 0)
      read_quad(x + i, place<LAYOUT>(i));
}

FUNCTION void copy_twiddles(uint4* twiddles, const u32* table, u32 row) {
  const u32 common = COLUMN_TWIDDLES + threadIdx.x, own = common + row * (TWIDDLES - FIRST);
  start_copy(twiddles + threadIdx.x, (const uint4*)table + (threadIdx.x < FIRST ? common : own));
  start_copy(twiddles + THREADS + threadIdx.x, (const uint4*)table + own + THREADS);
}

// Moves an operand to the row that this block reads, and notes that row.
FUNCTION void select_row(Entry& operand) {
  if (!operand.address) return;
  const u32 row = source_position(blockIdx.x * ROW_WORDS, operand.galois()) / ROW_WORDS;
  operand.address += row * ROW_WORDS >> operand.shift();
  operand.a |= row << 19;
}

FUNCTION u32 selected_row(Entry operand) { return operand.a >> 19 & 31; }

// Finishes the forward transform of an operand's row, and permutes it. The result is lazy.
// `twiddled` is the row whose twiddles are in shared memory, plus ROWS once they are known to have arrived.
FUNCTION void forward_row(u32 (&x)[16], Entry operand, uint4* twiddles, const Entry* job, u32& twiddled, Prime p) {
  const u32 t = threadIdx.x, galois = operand.galois(), row = selected_row(operand);
#pragma unroll
  for (int i = 0; i < 16; ++i) load<1>(x + i, operand.address + t + 256 * i, true);
  if (twiddled != row + ROWS) {
    if (!UNARY && twiddled != row) {
      __syncthreads();
      copy_twiddles(twiddles, job[0].address, row);
    }
    await_copies();
    twiddled = row + ROWS;
  }
  __syncthreads();
  forward_stages<16, false>(x, twiddles[FIRST], [&](int n) { return twiddles[FIRST + n]; }, p);
  put<BY_256>(x);
  __syncthreads();
  if (operand.disposable() && t < ROW_WORDS / 32) discard_line(operand.address + 32 * t);
  take<BY_16>(x);
  forward_stages<16, true>(x, twiddles[TWIST + t], [&](int n) { return twiddles[MIDDLE + 16 * n + t / 16]; }, p);
  put<BY_16>(x);
  __syncwarp();
  take<ADJACENT>(x);
  forward_stages<16, false>(x, twiddles[LAST + t % 16], [&](int n) { return twiddles[LAST + 16 * n + t % 16]; }, p);
  put<ADJACENT>(x);
  if (galois == 1) {
    __syncwarp();
    take<QUADS>(x);
    return;
  }
  __syncthreads();
  const u32 first = blockIdx.x * ROW_WORDS + opaque(quad_position(0));
#pragma unroll
  for (int quad = 0; quad < 4; ++quad) {
    const u32 from = source_position(first + quad * 128, galois);
    read_quad(x + 4 * quad, (const u32*)shared_memory + padded(from & (ROW_WORDS - 4)));
    permute<4>(x + 4 * quad, from, galois);
  }
}

FUNCTION void inverse_row(u32* output, u32 (&x)[16], const uint4* twiddles, Prime p) {
  const u32 t = threadIdx.x;
  await_copies();
  __syncthreads();
  put<QUADS>(x);
  __syncwarp();
  take<ADJACENT>(x);
  inverse_stages<16, false>(x, twiddles[LAST + t % 16], [&](int n) { return twiddles[LAST + 16 * n + t % 16]; }, p);
  put<ADJACENT>(x);
  __syncwarp();
  take<BY_16>(x);
  inverse_stages<16, true>(x, twiddles[TWIST + t], [&](int n) { return twiddles[MIDDLE + 16 * n + t / 16]; }, p);
  put<BY_16>(x);
  __syncthreads();
  take<BY_256>(x);
  inverse_stages<16, false>(x, twiddles[FIRST], [&](int n) { return twiddles[FIRST + n]; }, p);
#pragma unroll
  for (int i = 0; i < 16; ++i) store<1>(output + blockIdx.x * ROW_WORDS + t + 256 * i, x + i);
}

// Reads a periodic or a permuted operand.
FUNCTION void gather_operand(u32 (&x)[16], Entry operand) {
  const u32 first = opaque(quad_position(0)), galois = operand.galois();
  if (operand.shift() > 1) {
#pragma unroll
    for (int i = 0; i < 16; i += 4) x[i] = x[i + 1] = x[i + 2] = x[i + 3] = __ldg(operand.address + ((first + 32 * i) >> operand.shift()));
  } else if (operand.shift() == 1) {
#pragma unroll
    for (int i = 0; i < 16; i += 2) x[i] = x[i + 1] = __ldg(operand.address + first / 2 + (i / 4 * 64 + i % 4 / 2));
  } else {
    u32 from[4];
#pragma unroll
    for (int quad = 0; quad < 4; ++quad) {
      from[quad] = source_position(blockIdx.x * ROW_WORDS + first + quad * 128, galois);
      load<4>(x + 4 * quad, operand.address + (from[quad] & (ROW_WORDS - 4)));
    }
#pragma unroll
    for (int quad = 0; quad < 4; ++quad) permute<4>(x + 4 * quad, from[quad], galois);
  }
}

FUNCTION void read_operand(u32 (&x)[16], Entry operand) {
  if (!operand.is_plain()) return gather_operand(x, operand);
  const u32* quads = operand.address + quad_position(0);
  if (operand.last_read()) {
#pragma unroll
    for (int quad = 0; quad < 4; ++quad) load<4>(x + 4 * quad, quads + quad * 128, true);
  } else {
#pragma unroll
    for (int quad = 0; quad < 4; ++quad) load<4>(x + 4 * quad, quads + quad * 128);
  }
}

// Starts to bring the rows of a term's factors and of the next term's operand into the L2 cache.
FUNCTION void prefetch_rows(const Entry* term, bool is_last) {
  if (threadIdx.x < (is_last ? 2 : 3)) {
    const Entry entry = term[1 + threadIdx.x];
    if (entry.address && entry.shift() == 0) prefetch_range(entry.address, 4 * ROW_WORDS);
  }
}

FUNCTION void scale_and_add(u32 (&sums)[SUMS][16], u32 (&x)[16], const Entry* term, u32 flags, u32 first_sum, Prime p) {
  if (flags & SCALE) {
#pragma unroll
    for (int i = 0; i < 16; ++i) x[i] = p.times(x[i], make_uint2(term[1].b, term[2].b));
  }
#pragma unroll
  for (int sum = 0; sum < SUMS; ++sum)
    if (flags & first_sum << sum) {
#pragma unroll
      for (int i = 0; i < 16; ++i) sums[sum][i] = p.reduce(p.plus(sums[sum][i], x[i]));
    }
}

KERNEL(rows, THREADS, BLOCKS) {
  assume(threadIdx.x < THREADS);
  uint4* forward_twiddles = shared_memory + (FORWARD || INVERSE ? EXCHANGE : 0);
  uint4* inverse_twiddles = forward_twiddles + (FORWARD ? TWIDDLES : 0);
  const Entry* job = resolve_entries(launch, inverse_twiddles + (INVERSE ? TWIDDLES : 0), launch.entries, [](u32 index, Entry& entry) {
    if (index >= TERMS - 1) select_row(entry);
  });
  const Prime p = {job[0].a, job[0].b};
  const u32 terms = UNARY ? 1 : job[1].a, early = job[1].b;
  u32 twiddled = selected_row(job[TERMS - 1]);
  if (FORWARD && job[0].address) copy_twiddles(forward_twiddles, job[0].address, twiddled);
  if (INVERSE && job[1].address) copy_twiddles(inverse_twiddles, job[1].address, blockIdx.x);

  u32 sums[SUMS][16];
#pragma unroll
  for (int i = 0; i < 16 * SUMS; ++i) sums[i / 16][i % 16] = job[2 + i / 16 * 2].a;

#pragma unroll 1
  for (u32 index = 0;; ++index) {
    const Entry* term = job + TERMS + 3 * index;
    if (PREFETCH && index < terms) prefetch_rows(term, index + 1 == terms);
    if (index == early) await_wave(launch);
    if (index == terms) break;
    const u32 flags = term->b;
    u32 x[16], y[EAGER_FACTORS ? SUMS : 1][16];
#pragma unroll
    for (int sum = 0; sum < SUMS * EAGER_FACTORS; ++sum)
      if (!UNARY && term[1 + sum].address) read_operand(y[sum], term[1 + sum]);
    if (FORWARD && flags & TRANSFORM) {
      forward_row(x, *term, forward_twiddles, job, twiddled, p);
      if (UNARY || flags >= ADD) {
#pragma unroll
        for (int i = 0; i < 16; ++i) x[i] = p.reduce(x[i]);
      }
    } else {
      read_operand(x, *term);
    }
    if (!UNARY && !EAGER_FACTORS && term[1].address) read_operand(y[0], term[1]);
    if (UNARY) {
#pragma unroll
      for (int i = 0; i < 16; ++i) sums[0][i] = x[i];
      break;
    }
    scale_and_add(sums, x, term, flags, ADD, p);
    if (flags >= TWIN) scale_and_add(sums, y[0], term, flags, TWIN, p);
#pragma unroll
    for (int sum = 0; sum < SUMS; ++sum) {
      if (flags < ADD && term[1 + sum].address) {
        // The term's constant, wherever it was applied, includes the Montgomery factor.
        u32(&factor)[16] = y[EAGER_FACTORS ? sum : 0];
        if (!EAGER_FACTORS && sum > 0) read_operand(factor, term[1 + sum]);
#pragma unroll
        for (int i = 0; i < 16; ++i) sums[sum][i] = p.reduce(p.plus(sums[sum][i], p.product(x[i], factor[i])));
      }
    }
  }
  if (UNARY && early == 1) await_wave(launch);

#pragma unroll
  for (int sum = 0; sum < SUMS; ++sum)
    if (u32* output = job[2 + 2 * sum].address) {
      output += blockIdx.x * ROW_WORDS + quad_position(0);
#pragma unroll
      for (int quad = 0; quad < 4; ++quad) store<4>(output + quad * 128, sums[sum] + 4 * quad);
    }
  const int inverses = !INVERSE || !job[1].address ? 0 : SUMS;
#pragma unroll 1
  for (int sum = 0; sum < inverses; ++sum) {
    if (u32* output = job[3 + 2 * sum].address) inverse_row(output, sums[0], inverse_twiddles, p);
#pragma unroll
    for (int i = 0; i < 16; ++i) sums[0][i] = sums[SUMS - 1][i];
  }
  join_wave(launch);
}
