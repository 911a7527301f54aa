// What every kernel shares: the table of jobs, the order of launches, and the reading of permuted limbs.
// Row blockIdx.y of the table is a block's job. Addresses, primes, constants and rotations are all data in it.

constexpr u32 DEGREE = 1u << LOG_DEGREE;
constexpr u32 ROW_WORDS = 4096;
constexpr u32 ROWS = DEGREE / ROW_WORDS;

struct Launch {
  const uint4* jobs;  // entries of (buffer, offset in words, a, b)
  u64* stamp;         // where the launch records when it began
  const u64* bases;   // the address of each buffer, unless they all fit in inline_bases
  u32 entries;        // for each job
  u32 follows;        // it is not the first launch of its wave
  u32 next_bytes;     // how much that follows the jobs in memory belongs to the next launch
  u64 inline_bases[INLINE_BASES];
};

// An entry with its address resolved, null for buffer 0. Each kernel gives `a` and `b` its own meanings.
struct alignas(16) Entry {
  u32* address;
  u32 a, b;

  // An operand's `a` says how it is read.
  FUNCTION u32 galois() const { return a & 0x3ffff; }
  FUNCTION u32 shift() const { return a >> 24 & 31; }
  FUNCTION bool is_plain() const { return (a & 0x1f03ffff) == 1; }  // neither permuted nor periodic
  FUNCTION bool last_read() const { return a >> 18 & 1; }
  FUNCTION bool disposable() const { return a >> 31; }
};

// One entry of the block's job.
FUNCTION Entry resolve_entry(const Launch& launch, u32 index) {
  const uint4 entry = __ldg(launch.jobs + (blockIdx.y * launch.entries + index));
  const u64 base = launch.bases ? __ldg(launch.bases + entry.x) : launch.inline_bases[entry.x];
  return {(u32*)base + entry.y, entry.z, entry.w};
}

// Copies the first entries of the block's job to shared memory, where `adjust(index, entry)` may change them first.
template <class Adjust>
FUNCTION const Entry* resolve_entries(const Launch& launch, uint4* space, u32 count, Adjust adjust) {
  Entry* job = (Entry*)space;
#pragma unroll 1
  for (u32 i = threadIdx.x; i < count; i += blockDim.x) {
    Entry resolved = resolve_entry(launch, i);
    adjust(i, resolved);
    job[i] = resolved;
  }
  __syncthreads();
  return job;
}

FUNCTION const Entry* resolve_entries(const Launch& launch, uint4* space, u32 count) {
  return resolve_entries(launch, space, count, [](u32, Entry&) {});
}

FUNCTION const Entry* resolve_job(const Launch& launch, uint4* space) { return resolve_entries(launch, space, launch.entries); }

// Every block calls this once, before it writes anything or reads what the previous wave wrote. Older waves have
// finished before a block starts, because a launch admits the next one only from here.
FUNCTION void await_wave(const Launch& launch) {
  if (!launch.follows) await_previous_launch();
  admit_next_launch();
  if ((threadIdx.x | blockIdx.x | blockIdx.y) == 0) {
    *launch.stamp = nanoseconds();
    if (launch.next_bytes) prefetch_range(launch.jobs + gridDim.y * launch.entries, launch.next_bytes);
  }
}

// A launch that follows another in its wave ends after it, so that to wait for the last is to wait for all.
FUNCTION void join_wave(const Launch& launch) {
  if (launch.follows && threadIdx.x == 0 && blockIdx.x == gridDim.x - 1 && blockIdx.y == gridDim.y - 1)
    await_previous_launch();
}

// The position that an automorphism reads `position` from. Aligned blocks of any size map to aligned blocks.
FUNCTION u32 source_position(u32 position, u32 galois) {
  return __brev(__brev(position | DEGREE) * galois) & (DEGREE - 1);
}

FUNCTION void swap_if(bool condition, u32& x, u32& y) {
  const u32 first = condition ? y : x;
  y = condition ? x : y;
  x = first;
}

// Reorders the aligned block around `source` as the automorphism does, given that its first word comes from there.
template <int WORDS>
FUNCTION void permute(u32* x, u32 source, u32 galois) {
  if constexpr (WORDS == 4) {
    swap_if(source & 2, x[0], x[2]);
    swap_if(source & 2, x[1], x[3]);
    swap_if((source ^ (source ^ galois) >> 1) & 1, x[2], x[3]);
  }
  if constexpr (WORDS >= 2) swap_if(source & 1, x[0], x[1]);
}
