// The functions of formulas, under the names that they have in kinds.json. Those from `chain` on
// are for derivatives alone.

// NaN if either is.
__device__ float maximum_of(float x, float y) { return y > x || y != y ? y : x; }

// It reflects what is below a half, climbs to 8, and there takes Stirling's series.
__device__ float digamma(double x) {
  constexpr double PI = 3.14159265358979323846;
  double sum = 0;
  if (x < 0.5) sum = -PI / tan(PI * (x - round(x))), x = 1 - x;
  for (; x < 8; x++) sum -= 1 / x;
  double r = 1 / (x * x), series = 1. / 12 - r * (1. / 120 - r * (1. / 252 - r / 240));
  return sum + log(x) - 0.5 / x - r * series;
}

#define F(name, value) \
  __device__ float function_##name(float x, float y = 0, float z = 0) { return value; }

// clang-format off
F(add, x + y)
F(subtract, x - y)
F(multiply, x * y)
F(divide, x / y)
F(power, powf(x, y))
F(negative, -x)
F(absolute, fabsf(x))
F(sign, x != x ? x : (x > 0) - (x < 0))
F(square, x * x)
F(sqrt, sqrtf(x))
F(exp, expf(x))
F(expm1, expm1f(x))
F(log, logf(x))
F(log1p, log1pf(x))
F(logaddexp, maximum_of(x, y) + (x == y ? 0.69314718f : softplus(-fabsf(x - y))))
F(sin, sinf(x))
F(cos, cosf(x))
F(erf, erff(x))
F(gammaln, lgammaf(x))
F(maximum, maximum_of(x, y))
F(minimum, -maximum_of(-x, -y))
F(clip, -maximum_of(-maximum_of(x, y), -z))
F(where, x != 0 ? y : z)
F(less, x < y)
F(less_equal, x <= y)
F(greater, x > y)
F(greater_equal, x >= y)
F(equal, x == y)
F(not_equal, x != y)
F(isnan, x != x)
F(stop_gradient, x)
F(tanh, tanhf(x))
F(sigmoid, sigmoid(x))
F(relu, x < 0 ? 0 : x)
F(leaky_relu, x < 0 ? (y == 0 ? 0 : y * x) : x)
F(elu, x < 0 ? y * expm1f(x) : x)
F(gelu, x * normal_below(x))
F(silu, x * sigmoid(x))
F(hard_sigmoid, x <= -3 ? 0 : x >= 3 ? 1 : x / 6 + 0.5f)
F(softplus, softplus(x))
F(chain, x == 0 || y == 0 ? 0 : x * y)
F(heaviside, x == 0 ? 0.5f : x > 0)
F(digamma, digamma(x))
F(tanh_slope, 1 - x * x)
F(sigmoid_slope, x * (1 - x))
F(gelu_slope, normal_below(x) + 0.39894228f * x * expf(-0.5f * x * x))
F(silu_slope, sigmoid(x) * (1 + x * sigmoid(-x)))
// clang-format on
