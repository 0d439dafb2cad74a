// Runs a grid on one CPU thread: one block at a time, each of its threads a fiber.
//
// A warp runs on until the block's next barrier before the next warp starts, and a lane until the warp's
// next collective. That is as far apart as a card may let them drift, so a missing barrier shows as a
// wrong result in one of the two orders.
#include <ucontext.h>

#include <cstdlib>
#include <cstring>

#include "shim.h"

Index threadIdx, blockIdx, gridDim;

namespace {
constexpr int THREADS = 256, MAX_COPIES = 64;
constexpr size_t STACK = (1 << 16) + 320;  // Not a power of two, or all stacks would share cache sets.
constexpr int GARBAGE = 0xfb;              // Huge as a half, a float, a double or an index.

using Collective = void (*)(void** lanes);
void at_barrier(void**) {}
void at_exit(void**) {}

#ifdef __x86_64__  // swapcontext makes a system call, which is fifty times slower than this.
using Context = void*;
extern "C" void switch_context(Context* from, Context* to);
asm(".text; switch_context: push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
    "mov %rsp, (%rdi); mov (%rsi), %rsp;"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
void prepare(Context& context, char* stack, void (*start)()) {
  void** top = (void**)(stack + STACK) - 2;
  *top = (void*)start;
  context = top - 6;
}
#else
using Context = ucontext_t;
void switch_context(Context* from, Context* to) { swapcontext(from, to); }
void prepare(Context& context, char* stack, void (*start)()) {
  getcontext(&context);
  context.uc_stack.ss_sp = stack, context.uc_stack.ss_size = STACK;
  makecontext(&context, start, 0);
}
#endif

struct Copy {
  uint4* target;
  uint4 value;
  int group;
};
struct Copies {
  Copy pending[MAX_COPIES];
  int count, groups;
};

alignas(64) char stacks[THREADS][STACK];
Context scheduler, contexts[THREADS];
Collective waits[THREADS];
void* operands[THREADS];
Copies copies[THREADS];
void (*body)(void**);
void** arguments;
void* shared_bytes;
const char* fault;
int direction;

// Hands over to the warp's next lane, or after its last to the scheduler.
void meet(Collective collective, void* operand = nullptr) {
  const unsigned thread = threadIdx.x;
  waits[thread] = collective, operands[thread] = operand;
  threadIdx.x += direction;
  switch_context(&contexts[thread], threadIdx.x / 32 == thread / 32 ? &contexts[threadIdx.x] : &scheduler);
}

void start() {
  body(arguments);
  meet(at_exit);
}

Collective run_warp(int first) {
  for (;;) {
    threadIdx.x = direction > 0 ? first : first + 31;
    switch_context(&scheduler, &contexts[threadIdx.x]);
    for (int lane = 1; lane < 32; ++lane)
      if (waits[first + lane] != waits[first]) fault = "the lanes of a warp diverged at a collective";
    if (fault || waits[first] == at_barrier || waits[first] == at_exit) return waits[first];
    waits[first](operands + first);
  }
}

void run_block() {
  for (int thread = 0; thread < THREADS; ++thread) {
    prepare(contexts[thread], stacks[thread], start);
    copies[thread].count = copies[thread].groups = 0;
  }
  for (int exited = 0; !exited && !fault;) {
    for (int first = 0; first < THREADS && !fault; first += 32)
      exited += 32 * (run_warp(direction > 0 ? first : THREADS - 32 - first) == at_exit);
    if (exited % THREADS && !fault) fault = "some warps left while others waited at a barrier";
  }
}

struct Matrices {
  unsigned* words;
  const void* row;
};
struct Product {
  float* sum;
  const unsigned* a;
  unsigned b[2];
};

// The coarsest tensor core that the bounds allow for: it takes four exact products at a time, cuts them and
// the running sum to the 24 bits of the largest, adds them, and cuts the result toward zero.
void tensor_core(void** lanes) {
  float a[16][16], b[16][8], sum[16][8];
  for (int lane = 0; lane < 32; ++lane) {
    const auto& mine = *(Product*)lanes[lane];
    const int group = lane / 4, pair = lane % 4 * 2;
    for (int half = 0; half < 2; ++half) {
      for (int i = 0; i < 4; ++i)
        a[group + i % 2 * 8][pair + half + i / 2 * 8] = from_half(mine.a[i] >> 16 * half);
      for (int i = 0; i < 2; ++i) b[pair + half + i * 8][group] = from_half(mine.b[i] >> 16 * half);
      for (int i = 0; i < 2; ++i) sum[group + i * 8][pair + half] = mine.sum[2 * i + half];
    }
  }
  for (int first = 0; first < 16; first += 4)
    for (int row = 0; row < 16; ++row)
      for (int column = 0; column < 8; ++column) {
        float terms[5] = {sum[row][column]};
        for (int i = 0; i < 4; ++i) terms[i + 1] = a[row][first + i] * b[first + i][column];
        unsigned exponent = 24 << 23;
        for (float term : terms) {
          const unsigned own = __float_as_uint(term) & 0x7f800000;
          exponent = own > exponent ? own : exponent;
        }
        const float unit = __uint_as_float(exponent - (23 << 23)), inverse = 1 / unit;
        int total = 0;
        for (float term : terms) total += int(term * inverse);
        const float nearest = total;
        const bool grew = abs(int(nearest)) > abs(total);
        sum[row][column] = __uint_as_float(__float_as_uint(nearest) - grew) * unit;
      }
  for (int lane = 0; lane < 32; ++lane)
    for (int i = 0; i < 4; ++i)
      ((Product*)lanes[lane])->sum[i] = sum[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
}
}  // namespace

const char* run_grid(void (*kernel)(void**), void** given, unsigned blocks, unsigned shared, bool backwards) {
  body = kernel, arguments = given, direction = backwards ? -1 : 1, gridDim.x = blocks, fault = nullptr;
  shared_bytes = malloc(shared);
  for (unsigned block = 0; block < blocks && !fault; ++block) {
    blockIdx.x = backwards ? blocks - 1 - block : block;
    memset(shared_bytes, GARBAGE, shared);
    run_block();
  }
  free(shared_bytes);
  return fault;
}

void* dynamic_shared() { return shared_bytes; }
unsigned short to_half(float value) { return __builtin_bit_cast(unsigned short, (_Float16)value); }
float from_half(unsigned short half) { return __builtin_bit_cast(_Float16, half); }

void __syncthreads() { meet(at_barrier); }
void __syncwarp() {
  meet([](void**) {});
}

unsigned __ballot_sync(unsigned, bool vote) {
  unsigned votes = vote;
  meet(
      [](void** lanes) {
        unsigned all = 0;
        for (int lane = 0; lane < 32; ++lane) all |= *(unsigned*)lanes[lane] << lane;
        for (int lane = 0; lane < 32; ++lane) *(unsigned*)lanes[lane] = all;
      },
      &votes);
  return votes;
}

void shuffle(void* value, int bytes, int source) {
  unsigned long long bits = 0;
  struct Shuffle {
    unsigned long long* bits;
    int source;
  } mine{&bits, source % 32};
  bytes == 4 ? memcpy(&bits, value, 4) : memcpy(&bits, value, 8);
  meet(
      [](void** lanes) {
        unsigned long long before[32];
        for (int lane = 0; lane < 32; ++lane) before[lane] = *((Shuffle*)lanes[lane])->bits;
        for (int lane = 0; lane < 32; ++lane)
          *((Shuffle*)lanes[lane])->bits = before[((Shuffle*)lanes[lane])->source];
      },
      &mine);
  bytes == 4 ? memcpy(value, &bits, 4) : memcpy(value, &bits, 8);
}

// The target is garbage from the start of a copy until the wait for it, as it may be on a card.
void start_copy(uint4* shared, uint4 value) {
  Copies& mine = copies[threadIdx.x];
  if (mine.count == MAX_COPIES) return (void)(fault = "too many copies in flight");
  mine.pending[mine.count++] = {shared, value, mine.groups};
  memset(shared, GARBAGE, sizeof *shared);
}

void commit_copies() { ++copies[threadIdx.x].groups; }

void finish_copies(int pending) {
  Copies& mine = copies[threadIdx.x];
  int kept = 0;
  for (int i = 0; i < mine.count; ++i) {
    if (mine.pending[i].group < mine.groups - pending)
      *mine.pending[i].target = mine.pending[i].value;
    else
      mine.pending[kept++] = mine.pending[i];
  }
  mine.count = kept;
}

void load_matrices(unsigned (&words)[4], const void* row) {
  if ((size_t)row % 16) fault = "a row of a matrix was misaligned";
  Matrices mine{words, row};
  meet(
      [](void** lanes) {
        for (int lane = 0; lane < 32; ++lane)
          for (int i = 0; i < 4; ++i)
            ((Matrices*)lanes[lane])->words[i] =
                ((unsigned*)((Matrices*)lanes[i * 8 + lane / 4])->row)[lane % 4];
      },
      &mine);
}

void multiply_add(float (&sum)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  Product mine{sum, a, {b0, b1}};
  meet(tensor_core, &mine);
}
