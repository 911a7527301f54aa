// The instructions that C++ lacks. host.h has the same functions for a CPU.

typedef unsigned u32;
typedef unsigned long long u64;

#define FUNCTION __device__ __forceinline__
#define KERNEL(name, threads, blocks) \
  extern "C" __global__ __launch_bounds__(threads, blocks) void name(const __grid_constant__ Launch launch)

extern __shared__ uint4 shared_memory[];

// Waits until the launch before this one has finished.
FUNCTION void await_previous_launch() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// The next launch may start once every block has called this.
FUNCTION void admit_next_launch() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

FUNCTION u64 nanoseconds() {
  u64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

// a b + c. Given the same in C++, the compiler spends two or three instructions on it.
FUNCTION u64 multiply_add(u32 a, u32 b, u64 c) {
  u32 low = c, high = c >> 32;
  asm("mad.lo.cc.u32 %0, %2, %3, %0; madc.hi.u32 %1, %2, %3, %1;" : "+r"(low), "+r"(high) : "r"(a), "r"(b));
  asm("mov.b64 %0, {%1, %2};" : "=l"(c) : "r"(low), "r"(high));
  return c;
}

// Hides where a pointer came from, so that constant offsets from it stay in the instructions and take no registers.
FUNCTION const u32* opaque(const u32* pointer) {
  asm("" : "+l"(pointer));
  return pointer;
}

// The same for a number, so that what a rare branch derives from it is not computed ahead of a loop, in registers.
FUNCTION u32 opaque(u32 number) {
  asm volatile("" : "+r"(number));
  return number;
}

FUNCTION void assume(bool holds) { __builtin_assume(holds); }

// Loads WORDS words. Launches overlap, so limbs bypass the L1 cache, which nothing would keep coherent.
// After the `last` read of a line, the L2 cache evicts it first.
template <int WORDS>
FUNCTION void load(u32* x, const u32* source, bool last = false) {
  if (EVICTION_HINTS && last) {
    u64 policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    if constexpr (WORDS == 4)
      asm volatile("ld.global.cg.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
                   : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                   : "l"(source), "l"(policy));
    else if constexpr (WORDS == 2)
      asm volatile("ld.global.cg.L2::cache_hint.v2.u32 {%0, %1}, [%2], %3;"
                   : "=r"(x[0]), "=r"(x[1])
                   : "l"(source), "l"(policy));
    else
      asm volatile("ld.global.cg.L2::cache_hint.u32 %0, [%1], %2;" : "=r"(x[0]) : "l"(source), "l"(policy));
  } else if constexpr (WORDS == 4) {
    const uint4 v = __ldcg((const uint4*)source);
    x[0] = v.x, x[1] = v.y, x[2] = v.z, x[3] = v.w;
  } else if constexpr (WORDS == 2) {
    const uint2 v = __ldcg((const uint2*)source);
    x[0] = v.x, x[1] = v.y;
  } else {
    x[0] = __ldcg(source);
  }
}

template <int WORDS>
FUNCTION void store(u32* target, const u32* x) {
  if constexpr (WORDS == 4)
    __stcg((uint4*)target, make_uint4(x[0], x[1], x[2], x[3]));
  else if constexpr (WORDS == 2)
    __stcg((uint2*)target, make_uint2(x[0], x[1]));
  else
    __stcg(target, x[0]);
}

// Drops a line of 32 words that nothing will read again, so that the L2 cache never writes it to memory.
FUNCTION void discard_line(const u32* line) { asm volatile("discard.global.L2 [%0], 128;" ::"l"(line) : "memory"); }

// Starts to bring memory into the L2 cache, on GPUs that have one instruction for it.
FUNCTION void prefetch_range(const void* start, u32 bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
#endif
}

// Starts a copy to shared memory. Other threads see it after await_copies() and a barrier.
FUNCTION void start_copy(uint4* target, const uint4* source) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"((u32)__cvta_generic_to_shared(target)), "l"(source)
               : "memory");
}

FUNCTION void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// c += a b on tensor cores: 16 x (16 STEPS) by (16 STEPS) x 8 unsigned bytes, in the fragments of mma.sync.
template <int STEPS>
FUNCTION void multiply_bytes(u32 (&c)[4], const uint2* a, const u32* b) {
  if constexpr (STEPS == 2)
    asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
        : "r"(a[0].x), "r"(a[0].y), "r"(a[1].x), "r"(a[1].y), "r"(b[0]), "r"(b[1]));
  else
    asm("mma.sync.aligned.m16n8k16.row.col.s32.u8.u8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
        : "r"(a[0].x), "r"(a[0].y), "r"(b[0]));
}
