// What every module starts with. Tensors are dense and row-major. No kernel uses atomics, so sums
// have one order and runs repeat.

#define KERNEL extern "C" __global__ void
#define THREAD int(blockIdx.x * blockDim.x + threadIdx.x)
#define THREADS int(gridDim.x * blockDim.x)

// A grid of any size covers any count, with a thread for each value.
#define EACH(at, count) for (int at = THREAD; at < (count); at += THREADS)

__device__ float sigmoid(float x) { return 1 / (1 + expf(-x)); }
__device__ float softplus(float x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); }
__device__ float normal_below(float x) { return 0.5f * erfcf(-0.70710678f * x); }
