// The real kernels.cu, compiled for the host, and the runtime's functions that launch it.
#include <math.h>
#include <ucontext.h>

#include <cstring>
#include <map>
#include <string>
#include <tuple>

#include "device.h"

namespace {

constexpr unsigned WARP = 32;
uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

// The lanes of a warp are coroutines, which take turns from one shuffle to the next.
struct Lane {
  ucontext_t context;
  char stack[1 << 16];
  double values[2];
  unsigned shuffles;
  bool done;
};
Lane lanes[WARP];
ucontext_t scheduler;
const std::function<void()> *body;

template <typename Number>
Number __shfl_xor_sync(unsigned, Number value, int mask) {
  unsigned lane = threadIdx.x % WARP, turn = lanes[lane].shuffles++ % 2;
  lanes[lane].values[turn] = value;
  swapcontext(&lanes[lane].context, &scheduler);
  return lanes[lane ^ mask].values[turn];
}

void run_warp(unsigned first) {
  for (Lane &lane : lanes) {
    getcontext(&lane.context);
    lane.context.uc_stack = {lane.stack, 0, sizeof lane.stack};
    lane.context.uc_link = &scheduler;
    lane.shuffles = 0;
    lane.done = false;
    makecontext(&lane.context, [] { (*body)(), lanes[threadIdx.x % WARP].done = true; }, 0);
  }
  while (!lanes[0].done) {
    for (unsigned lane = 0; lane < WARP; lane++) {
      threadIdx.x = first + lane;
      swapcontext(&scheduler, &lanes[lane].context);
      REQUIRE(lanes[lane].done == lanes[0].done);  // Every lane takes part in every shuffle.
    }
  }
}

// Threads run last to first, so that a kernel which counts on their order gives wrong numbers.
void run_grid(dim3 grid, dim3 block, bool shuffles, const std::function<void()> &thread) {
  gridDim = grid, blockDim = block, body = &thread;
  for (blockIdx.x = grid.x; blockIdx.x-- > 0;) {
    for (unsigned end = block.x; end > 0; end -= shuffles ? WARP : 1) {
      threadIdx.x = end - 1;
      shuffles ? run_warp(end - WARP) : thread();
    }
  }
}

}  // namespace

// The kernels' names are their own, and no other library's.
#pragma GCC visibility push(hidden)
#undef __grid_constant__
#define __grid_constant__
#include "kernels.cu"
#pragma GCC visibility pop

namespace {

template <typename Argument>
void check(Argument argument) {
  if constexpr (std::is_pointer_v<Argument>) {
    REQUIRE(!argument || (on_device(argument, 0) && size_t(argument) % sizeof *argument == 0));
  }
}

// Copies a launch's arguments, by the types of the kernel's parameters, and gives its work.
using Kernel = std::function<std::function<void()>(dim3, dim3, void **)>;

template <typename... Parameters>
Kernel launcher(void (*kernel)(Parameters...), bool shuffles) {
  return [=](dim3 grid, dim3 block, void **pointers) {
    std::tuple<Parameters...> arguments;
    std::apply([&](auto &...each) { (memcpy(&each, *pointers++, sizeof each), ...); }, arguments);
    return [=] {
      std::apply([](auto &...each) { (check(each), ...); }, arguments);
      run_grid(grid, block, shuffles, [&] { std::apply(kernel, arguments); });
    };
  };
}

#define THREADED(name) {#name, launcher(name, false)}
#define WARPED(name) {#name, launcher(name, true)}

auto &kernels = *new std::map<std::string, Kernel>{
    THREADED(copy_columns), THREADED(gather),       THREADED(scatter),
    THREADED(maximum),      THREADED(combine),      THREADED(maximum_backward),
    THREADED(dropout),      THREADED(activate),     THREADED(activate_backward),
    THREADED(evaluate),     THREADED(update),       WARPED(accumulate),
    WARPED(softmax),        WARPED(normalize),      WARPED(softmax_backward),
    WARPED(loss),           WARPED(sum_of_squares), WARPED(normalize_backward),
};

}  // namespace

#define RUNTIME(...) CALL(cudaSuccess, cudaErrorUnknown, __VA_ARGS__)

cudaError_t cudaLibraryLoadData(cudaLibrary_t *library, const void *code, cudaJitOption *, void **,
                                unsigned, cudaLibraryOption *, void **, unsigned) {
  RUNTIME({
    REQUIRE(memcmp(code, "\177ELF", 4) == 0);
    *library = (cudaLibrary_t)create("library");
  });
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) { RUNTIME({ destroy(library, "library"); }); }

cudaError_t cudaLibraryGetKernel(cudaKernel_t *kernel, cudaLibrary_t library, const char *name) {
  RUNTIME({
    stream_of(library, "library");
    REQUIRE(kernels.contains(name));
    *kernel = (cudaKernel_t)&kernels[name];
  });
}

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                             size_t shared, cudaStream_t stream) {
  RUNTIME({
    REQUIRE(grid.x > 0 && grid.y == 1 && grid.z == 1 && shared == 0);
    REQUIRE(block.x > 0 && block.x <= 1024 && block.x % WARP == 0 && block.y == 1 && block.z == 1);
    enqueue(stream, (*(const Kernel *)kernel)(grid, block, arguments));
  });
}
