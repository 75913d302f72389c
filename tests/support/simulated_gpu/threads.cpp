// The threads of a block are coroutines, which take turns from one shuffle or barrier to the next.
#include "threads.h"

#include "device.h"

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

// Leaves this stack for another. swapcontext would make a system call each time, and a step of a
// small cell takes thousands of turns. The GPU backend is for x86-64 alone.
extern "C" __attribute__((visibility("hidden"))) void switch_stack(void **left, void *entered);
asm(R"(
  .pushsection .text
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace {

constexpr int SAVED_REGISTERS = 6;
constexpr int STACK_WORDS = 2048;

enum class Stop { SHUFFLE, BARRIER, END };

struct Thread {
  alignas(16) void *stack[STACK_WORDS];
  void *top;
  double values[2];
  unsigned shuffles;
  Stop stop;
};

Thread threads[1024];
void *scheduler;
const std::function<void()> *body;

void pause_at(Stop stop) {
  threads[threadIdx.x].stop = stop;
  switch_stack(&threads[threadIdx.x].top, scheduler);
}

void begin() {
  (*body)();
  pause_at(Stop::END);
}

// A warp runs alone up to the next barrier, so a barrier that is missing gives wrong numbers.
Stop run_warp(unsigned first) {
  do {
    for (threadIdx.x = first; threadIdx.x < first + WARP; threadIdx.x++) {
      switch_stack(&scheduler, threads[threadIdx.x].top);
      REQUIRE(threads[threadIdx.x].stop == threads[first].stop);
    }
  } while (threads[first].stop == Stop::SHUFFLE);
  return threads[first].stop;
}

void run_block() {
  for (unsigned number = 0; number < blockDim.x; number++) {
    Thread &thread = threads[number];
    // A function starts with its stack one word short of a multiple of 16 bytes.
    thread.stack[STACK_WORDS - 2] = reinterpret_cast<void *>(begin);
    thread.top = &thread.stack[STACK_WORDS - 2 - SAVED_REGISTERS];
    thread.shuffles = 0;
  }
  Stop stop;
  do {
    stop = run_warp(blockDim.x - WARP);
    for (unsigned end = blockDim.x - WARP; end > 0; end -= WARP) {
      REQUIRE(run_warp(end - WARP) == stop);
    }
  } while (stop == Stop::BARRIER);
}

}  // namespace

void __syncthreads() { pause_at(Stop::BARRIER); }

double __shfl_xor_sync(unsigned, double value, int mask) {
  Thread &thread = threads[threadIdx.x];
  unsigned turn = thread.shuffles++ % 2;
  thread.values[turn] = value;
  pause_at(Stop::SHUFFLE);
  return threads[threadIdx.x ^ mask].values[turn];
}

// Threads run last to first, so that a kernel which counts on their order gives wrong numbers.
void run_grid(dim3 grid, dim3 block, bool cooperate, const std::function<void()> &thread) {
  gridDim = grid, blockDim = block, body = &thread;
  for (blockIdx.x = grid.x; blockIdx.x-- > 0;) {
    if (cooperate) {
      run_block();
    } else {
      for (threadIdx.x = block.x; threadIdx.x-- > 0;) thread();
    }
  }
}
