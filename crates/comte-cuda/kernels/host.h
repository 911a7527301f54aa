// Runs a kernel on a CPU, for tests: what device.cuh and CUDA offer, with a coroutine for each thread of a block.
//
// Between barriers each thread runs alone, and blocks alternate between both orders of their threads, so that a
// missing barrier changes the result. Copies land only when awaited, and shared memory starts as rubbish.

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>

typedef unsigned u32;
typedef unsigned long long u64;

struct alignas(8) uint2 { u32 x, y; };
struct alignas(16) uint4 { u32 x, y, z, w; };
static uint2 make_uint2(u32 x, u32 y) { return {x, y}; }
static uint4 make_uint4(u32 x, u32 y, u32 z, u32 w) { return {x, y, z, w}; }

static uint2 threadIdx, blockIdx, blockDim, gridDim;
static uint4 shared_memory[16384];

namespace host {

constexpr int MAX_THREADS = 512, STACK = 1 << 16;

struct Thread {
  jmp_buf state;
  enum { RUNNING, AT_WARP, AT_BLOCK, DONE } status;
  u32 copies, fragments[2][6], turn;
  struct { uint4* target; const uint4* source; } pending[128];
};

static Thread threads[MAX_THREADS];
static jmp_buf scheduler;
static void (*body)(const void*);
static const void* argument;

static void yield(decltype(Thread::status) status) {
  threads[threadIdx.x].status = status;
  if (!_setjmp(threads[threadIdx.x].state)) _longjmp(scheduler, 1);
}

static void thread_main() {
  for (;;) yield(Thread::DONE), body(argument);
}

static void start_threads() {
  static ucontext_t context;
  static char stacks[MAX_THREADS][STACK];
  for (threadIdx.x = 0; threadIdx.x < MAX_THREADS; ++threadIdx.x) {
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[threadIdx.x], context.uc_stack.ss_size = STACK;
    makecontext(&context, thread_main, 0);
    if (!_setjmp(scheduler)) setcontext(&context);
  }
}

static void resume(u32 thread) {
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) _longjmp(threads[thread].state, 1);
}

// Runs each warp up to the block's next barrier. Says whether the block has more to do.
static bool run_warps(bool backwards) {
  bool more = false;
  for (u32 warp = 0; warp < blockDim.x; warp += 32) {
    for (bool again = true; again;) {
      again = false;
      for (u32 lane = 0; lane < 32; ++lane) {
        const u32 index = backwards ? blockDim.x - 1 - warp - lane : warp + lane;
        if (threads[index].status <= Thread::AT_WARP) resume(index);
        again |= threads[index].status == Thread::AT_WARP;
      }
    }
  }
  for (u32 i = 0; i < blockDim.x; ++i)
    if (threads[i].status == Thread::AT_BLOCK) threads[i].status = Thread::RUNNING, more = true;
  return more;
}

// Returns nonzero if the kernel wrote beyond its shared memory.
static int run(void (*kernel)(const void*), const void* launch, const u32* shape) {
  if (!body) start_threads();
  body = kernel, argument = launch, gridDim = {shape[0], shape[1]}, blockDim = {shape[2], 1};
  const u32 bytes = shape[3], guard = 4096;
  for (u32 block = 0; block < gridDim.x * gridDim.y; ++block) {
    blockIdx = {block % gridDim.x, block / gridDim.x};
    memset(shared_memory, 0xa5, bytes + guard);
    for (u32 i = 0; i < blockDim.x; ++i) threads[i].status = Thread::RUNNING, threads[i].copies = threads[i].turn = 0;
    while (run_warps(block % 2)) {}
    for (u32 i = 0; i < guard; ++i)
      if (((unsigned char*)shared_memory)[bytes + i] != 0xa5) return 1;
  }
  return 0;
}

}  // namespace host

#define FUNCTION inline
#define KERNEL(name, threads, blocks)                                                   \
  static void kernel(const Launch& launch);                                             \
  extern "C" int name(const void* launch, const u32* shape) {                           \
    return host::run([](const void* launch) { kernel(*(const Launch*)launch); }, launch, shape); \
  }                                                                                     \
  static void kernel(const Launch& launch)

static void __syncthreads() { host::yield(host::Thread::AT_BLOCK); }
static void __syncwarp() { host::yield(host::Thread::AT_WARP); }
static u32 min(u32 x, u32 y) { return x < y ? x : y; }
static u32 __umulhi(u32 x, u32 y) { return (u64)x * y >> 32; }
static int __mulhi(int x, int y) { return (long long)x * y >> 32; }
static void atomicAdd(u32* target, u32 x) { *target += x; }
template <class T>
static T __ldg(const T* source) { return *source; }

static u32 __brev(u32 x) {
  x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
  x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
  return __builtin_bswap32((x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f));
}

static u32 __byte_perm(u32 x, u32 y, u32 selector) {
  u32 result = 0;
  for (int i = 0; i < 4; ++i) result |= (((u64)y << 32 | x) >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  return result;
}

static u64 multiply_add(u32 a, u32 b, u64 c) { return (u64)a * b + c; }
static const u32* opaque(const u32* pointer) { return pointer; }
static u32 opaque(u32 number) { return number; }
static void assume(bool holds) { if (!holds) abort(); }
static void await_previous_launch() {}
static void admit_next_launch() {}
static void prefetch_range(const void*, u32) {}

static void discard_line(const u32* line) {
  if ((u64)line % 128) abort();
  memset((u32*)line, 0xa5, 128);
}

static u64 nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ull + now.tv_nsec;
}

template <int WORDS>
static void load(u32* x, const u32* source, bool = false) {
  if ((u64)source % (4 * WORDS)) abort();
  memcpy(x, source, 4 * WORDS);
}

template <int WORDS>
static void store(u32* target, const u32* x) {
  if ((u64)target % (4 * WORDS)) abort();
  memcpy(target, x, 4 * WORDS);
}

static void await_copies() {
  host::Thread& self = host::threads[threadIdx.x];
  for (u32 i = 0; i < self.copies; ++i) *self.pending[i].target = *self.pending[i].source;
  self.copies = 0;
}

static void start_copy(uint4* target, const uint4* source) {
  host::Thread& self = host::threads[threadIdx.x];
  *target = {0xa5a5a5a5, 0xa5a5a5a5, 0xa5a5a5a5, 0xa5a5a5a5};
  self.pending[self.copies++] = {target, source};
}

// Lane 4g + t holds bytes 4t .. 4t + 3 of each quad: of rows g and g + 8 of a, and of column g of b. Its sums are
// columns 2t and 2t + 1 of those rows.
template <int STEPS>
static void multiply_bytes(u32 (&c)[4], const uint2* a, const u32* b) {
  host::Thread* warp = host::threads + threadIdx.x / 32 * 32;
  const u32 lane = threadIdx.x % 32, turn = warp[lane].turn ^= 1;
  for (int quad = 0; quad < STEPS; ++quad) {
    u32* own = warp[lane].fragments[turn] + 3 * quad;
    own[0] = a[quad].x, own[1] = a[quad].y, own[2] = b[quad];
  }
  __syncwarp();
  for (int i = 0; i < 4; ++i)
    for (int word = 0; word < 4 * STEPS; ++word) {
      const u32 x = warp[lane / 4 * 4 + word % 4].fragments[turn][word / 4 * 3 + i / 2];
      const u32 y = warp[(lane % 4 * 2 + i % 2) * 4 + word % 4].fragments[turn][word / 4 * 3 + 2];
      for (int bit = 0; bit < 32; bit += 8) c[i] += (x >> bit & 255) * (y >> bit & 255);
    }
}
