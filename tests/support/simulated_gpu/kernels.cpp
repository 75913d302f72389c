// dflow's real kernels, compiled for the host, and the runtime's functions that launch them.
#include <math.h>

#include <cstring>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "device.h"
#include "threads.h"

// The kernels' names are their own, and no other library's.
#pragma GCC visibility push(hidden)
// clang-format off
#include "common.cu"
#include "kernels.cu"
#include "attention.cu"
#include "training.cu"
#include "persistent.cu"
// clang-format on
#define EACH_CELL(MACRO) \
  MACRO(3, 16)           \
  MACRO(3, 32) MACRO(3, 64) MACRO(3, 128) MACRO(4, 16) MACRO(4, 32) MACRO(4, 64) MACRO(4, 128)
EACH_CELL(FORWARD)
EACH_CELL(BACKWARD)
#pragma GCC visibility pop

namespace {

bool reachable(const void *start, size_t bytes) {
  return on_device(start, bytes) || in_pinned(start, bytes);
}

template <typename Argument>
void check(Argument argument) {
  if constexpr (std::is_pointer_v<Argument>) {
    REQUIRE(!argument || (reachable(argument, 0) && size_t(argument) % sizeof *argument == 0));
  }
}

// A table of chunks. What a block reads from the host or writes to it is counted.
void check(const size_t *table) {
  REQUIRE(in_pinned(table, gridDim.x * 5 * sizeof *table));
  for (const size_t *entry = table; entry < table + 5 * gridDim.x; entry += 5) {
    size_t bytes = entry[4] * sizeof(float);
    for (int at = 0; at < 4; at++) REQUIRE(!entry[at] || reachable((void *)entry[at], bytes));
    controls.bytes_up += in_pinned((void *)entry[0], bytes) * bytes;
    controls.bytes_down += in_pinned((void *)entry[1], bytes) * bytes;
  }
}

// Copies a launch's arguments, by the types of the kernel's parameters, and gives its work.
using Kernel = std::function<std::function<void()>(dim3, dim3, void **)>;

template <typename... Parameters>
Kernel launcher(void (*kernel)(Parameters...), bool cooperate) {
  return [=](dim3 grid, dim3 block, void **pointers) {
    std::tuple<Parameters...> arguments;
    std::apply([&](auto &...each) { (memcpy(&each, *pointers++, sizeof each), ...); }, arguments);
    return [=] {
      gridDim = grid;
      std::apply([](auto &...each) { (check(each), ...); }, arguments);
      run_grid(grid, block, cooperate, [&] { std::apply(kernel, arguments); });
    };
  };
}

Kernel launcher(HostFormula formula) {
  struct Block {
    float *first;
    int row_step, column_step;
  };
  return [=](dim3 grid, dim3 block, void **pointers) {
    int size = *(int *)pointers[0], width = *(int *)pointers[1];
    std::vector blocks((Block *)pointers[2], (Block *)pointers[2] + formula.blocks);
    return [=] {
      for (auto [first, row_step, column_step] : blocks) {
        size_t last = size_t(size / width - 1) * row_step + (width - 1) * column_step;
        REQUIRE(on_device(first, (last + 1) * sizeof(float)));
      }
      run_grid(grid, block, false, [&] { formula.run(size, width, blocks.data()); });
    };
  };
}

#define ALONE(name) {#name, launcher(name, false)}
#define TOGETHER(name) {#name, launcher(name, true)}
#define CELL(gates, width) \
  TOGETHER(forward_##gates##_##width), TOGETHER(backward_##gates##_##width),

// By name, or a formula's by its source.
auto &kernels = *new std::map<std::string, Kernel>{ALONE(copy_columns),
                                                   ALONE(gather),
                                                   ALONE(scatter),
                                                   ALONE(maximum),
                                                   ALONE(maximum_backward),
                                                   ALONE(gather_columns),
                                                   ALONE(scatter_columns),
                                                   ALONE(add),
                                                   ALONE(matmul_each),
                                                   ALONE(log_matmul),
                                                   ALONE(log_matmul_backward),
                                                   TOGETHER(attend),
                                                   TOGETHER(attend_queries),
                                                   TOGETHER(attend_keys),
                                                   ALONE(cumsum),
                                                   ALONE(sort),
                                                   TOGETHER(reduce),
                                                   ALONE(add_term),
                                                   ALONE(dropout),
                                                   TOGETHER(copy),
                                                   TOGETHER(sum_each_row),
                                                   TOGETHER(sum_each_column),
                                                   TOGETHER(softmax),
                                                   TOGETHER(softmax_backward),
                                                   TOGETHER(normalize),
                                                   TOGETHER(normalize_backward),
                                                   TOGETHER(pick_classes),
                                                   TOGETHER(total),
                                                   TOGETHER(update),
                                                   EACH_CELL(CELL)};

auto &modules = *new std::map<cudaLibrary_t, std::string>;

}  // namespace

#define RUNTIME(...) CALL(cudaSuccess, cudaErrorUnknown, __VA_ARGS__)

cudaError_t cudaLibraryLoadData(cudaLibrary_t *library, const void *code, cudaJitOption *, void **,
                                unsigned, cudaLibraryOption *, void **, unsigned) {
  RUNTIME({
    const std::string &source = source_of(code);
    modules[ *library = (cudaLibrary_t)create("library")] = source;
  });
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  RUNTIME({
    destroy(library, "library");
    modules.erase(library);
  });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t *kernel, cudaLibrary_t library, const char *name) {
  RUNTIME({
    stream_of(library, "library");
    std::string key = name;
    if (key == "evaluate") {
      key = modules[library];
      if (!kernels.contains(key)) kernels[key] = launcher(compile_formula(key));
    }
    REQUIRE(kernels.contains(key));
    *kernel = (cudaKernel_t)&kernels[key];
  });
}

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                             size_t shared, cudaStream_t stream) {
  RUNTIME({
    REQUIRE(grid.x > 0 && grid.y == 1 && grid.z == 1 && shared == 0);
    REQUIRE(block.x > 0 && block.x <= 1024 && block.x % WARP == 0 && block.y == 1 && block.z == 1);
    controls.launches++;
    enqueue(stream, (*(const Kernel *)kernel)(grid, block, arguments));
  });
}
