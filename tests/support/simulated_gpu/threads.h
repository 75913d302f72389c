// CUDA's threads on the host, and the names that kernels use for them.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>

// One launch runs at a time, so these are those of the thread that has its turn.
extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

constexpr unsigned WARP = 32;

// Runs each thread of a launch. Only those that `cooperate` may shuffle or wait at a barrier.
void run_grid(dim3 grid, dim3 block, bool cooperate, const std::function<void()> &thread);

void __syncthreads();
double __shfl_xor_sync(unsigned lanes, double value, int mask);

// Blocks run one after another, so they can all use the same memory.
#undef __shared__
#define __shared__ static
#undef __grid_constant__
#define __grid_constant__
#undef __launch_bounds__
#define __launch_bounds__(...)
