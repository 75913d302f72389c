// What every module starts with. Tensors are dense and row-major. No kernel uses atomics, so sums
// have one order and runs repeat.

#define KERNEL extern "C" __global__ void
#define THREAD int(blockIdx.x * blockDim.x + threadIdx.x)
#define THREADS int(gridDim.x * blockDim.x)

// A grid of any size covers any count, with a thread for each value.
#define EACH(at, count) for (int at = THREAD; at < (count); at += THREADS)

// It follows the Java enum of the same name.
enum class Activation {
  RELU,
  LEAKY_RELU,
  ELU,
  GELU,
  SILU,
  TANH,
  SIGMOID,
  HARD_SIGMOID,
  SOFTPLUS,
  SOFTMAX,
  LOG_SOFTMAX
};

__device__ float sigmoid(float x) { return 1 / (1 + expf(-x)); }
__device__ float softplus(float x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); }
__device__ float normal_below(float x) { return 0.5f * erfcf(-0.70710678f * x); }

__device__ float value_of(Activation kind, float alpha, float x) {
  switch (kind) {
    case Activation::RELU:
      return x < 0 ? 0 : x;
    case Activation::LEAKY_RELU:
      return x < 0 ? alpha * x : x;
    case Activation::ELU:
      return x < 0 ? alpha * expm1f(x) : x;
    case Activation::GELU:
      return x * normal_below(x);
    case Activation::SILU:
      return x * sigmoid(x);
    case Activation::TANH:
      return tanhf(x);
    case Activation::SIGMOID:
      return sigmoid(x);
    case Activation::HARD_SIGMOID:
      return x <= -3 ? 0 : x >= 3 ? 1 : x / 6 + 0.5f;
    default:
      return softplus(x);
  }
}

// The slope at x, where the function's value is y.
__device__ float slope_of(Activation kind, float alpha, float x, float y) {
  switch (kind) {
    case Activation::RELU:
      return x > 0;
    case Activation::LEAKY_RELU:
      return x > 0 ? 1 : alpha;
    case Activation::ELU:
      return x > 0 ? 1 : alpha * expf(x);
    case Activation::GELU:
      return normal_below(x) + 0.39894228f * x * expf(-0.5f * x * x);
    case Activation::SILU:
      return sigmoid(x) * (1 + x * sigmoid(-x));
    case Activation::TANH:
      return 1 - y * y;
    case Activation::SIGMOID:
      return y * (1 - y);
    case Activation::HARD_SIGMOID:
      return fabsf(x) < 3 ? 1.0f / 6 : 0;
    default:
      return sigmoid(x);
  }
}
