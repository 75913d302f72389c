// One function of three blocks, in a loop that moves on through the result.
#include "check.h"

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static double below(double x) { return erfc(-x / sqrt(2)) / 2; }

static double slope_of(double (*function)(double), double x) {
  return (function(x + 1e-5 * x) - function(x - 1e-5 * x)) / (2e-5 * x);
}

static bool is(const char *name, const char *function) {
  return strcspn(name, " ") == strlen(function) && strncmp(name, function, strlen(function)) == 0;
}

// NaN for a function that has no line here, which fails the check.
static double value_of(const char *name, double x, double y, double z, double number) {
#define LINE(function, value) \
  if (is(name, #function)) return value;
  LINE(constant, number)
  LINE(add, x + y)
  LINE(subtract, x - y)
  LINE(multiply, x * y)
  LINE(divide, x / y)
  LINE(power, pow(x, y))
  LINE(negative, -x)
  LINE(absolute, fabs(x))
  LINE(sign, copysign(1, x))
  LINE(square, x * x)
  LINE(sqrt, sqrt(x))
  LINE(exp, exp(x))
  LINE(expm1, expm1(x))
  LINE(log, log(x))
  LINE(log1p, log1p(x))
  LINE(logaddexp, log(exp(x) + exp(y)))
  LINE(sin, sin(x))
  LINE(cos, cos(x))
  LINE(erf, erf(x))
  LINE(gammaln, lgamma(x))
  LINE(maximum, fmax(x, y))
  LINE(minimum, fmin(x, y))
  LINE(clip, fmin(z, fmax(y, x)))
  LINE(where, x ? y : z)
  LINE(less, x < y)
  LINE(less_equal, x <= y)
  LINE(greater, x > y)
  LINE(greater_equal, x >= y)
  LINE(equal, x == y)
  LINE(not_equal, x != y)
  LINE(isnan, isnan(x))
  LINE(stop_gradient, x)
  LINE(tanh, tanh(x))
  LINE(sigmoid, sigmoid(x))
  LINE(relu, fmax(x, 0))
  LINE(leaky_relu, x > 0 ? x : y * x)
  LINE(elu, x > 0 ? x : y * expm1(x))
  LINE(gelu, x * below(x))
  LINE(silu, x * sigmoid(x))
  LINE(hard_sigmoid, fmin(1, fmax(0, x / 6 + 0.5)))
  LINE(softplus, log1p(exp(x)))
  LINE(chain, x * y)
  LINE(heaviside, x > 0)
  LINE(digamma, slope_of(lgamma, x))
  LINE(tanh_slope, 1 - x * x)
  LINE(sigmoid_slope, x * (1 - x))
  LINE(gelu_slope, below(x) + x * exp(-x * x / 2) / sqrt(2 * M_PI))
  LINE(silu_slope, sigmoid(x) + x * sigmoid(x) * (1 - sigmoid(x)))
  return NAN;
}

enum { READ, WRITE, TURNS = 3 };

// A read of a block that may have a stride, or repeat its one row or column.
static Instruction draw_read(int result, Size rows, Size width, bool positive) {
  bool repeats = draw(0, 3) == 0;
  Size columns = repeats ? 1 : width, stride = draw(0, 3) ? columns + draw(0, 1) : 0;
  Size size = (rows - 1) * stride + columns;
  float *values = randoms(size, 9);
  for (Size at = 0; at < size; at++) values[at] = (positive ? fabs(values[at]) : values[at]) + 1e-6;
  return (Instruction){READ, result, {0}, {.repeats = repeats}, values, stride};
}

static double read_at(Instruction read, Size row, Size column) {
  return read.block[row * read.stride + (read.repeats ? 0 : column)];
}

void check_formula(void) {
  static int function = WRITE;
  const char *name = checked_kernels.functions;
  function++;
  for (int skipped = 0; name && skipped < function; skipped++) name = strchr(name + 1, ' ');
  if (!name) {
    function = WRITE;
    return;
  }
  name++;
  bool wide = draw(0, 4) == 0;
  Size rows = draw(1, wide ? 3 : 60), width = wide ? draw(500, 1100) : draw_width();
  Size stride = width + draw(0, 1), each = (rows - 1) * stride + width;
  bool positive = is(name, "sqrt") || is(name, "log") || is(name, "log1p") || is(name, "power") ||
                  is(name, "gammaln") || is(name, "digamma");
  Instruction x = draw_read(0, rows, width, positive), y = draw_read(1, rows, width, false),
              z = draw_read(2, rows, width, false);
  for (Size at = 0; is(name, "power") && at < (rows - 1) * x.stride + (x.repeats ? 1 : width); at++)
    x.block[at] += 0.01f;
  float *result = blank(TURNS * each);
  Size size = sizeof(Evaluate) + 5 * sizeof(Instruction);
  Repeat *loop = command(REPEAT, sizeof *loop + 2 * size);
  *loop = (Repeat){loop->command, TURNS, size / 8};
  for (int turn = 0; turn < 2; turn++) {
    Evaluate *self = (Evaluate *)((char *)(loop + 1) + turn * size);
    *self = (Evaluate){{EVALUATE, size / 8, loop->command.parts}, rows, width, 3, 5};
    self->instructions[0] = x;
    self->instructions[1] = y;
    self->instructions[2] = z;
    self->instructions[3] = (Instruction){function, 1, {0, 1, 2}, {0.75f}, 0, 0};
    self->instructions[4] = (Instruction){WRITE, 1, {0}, {0}, result + turn * each, stride};
  }
  run(loop);
  for (Size at = 0; at < TURNS * rows * width; at++) {
    Size turn = at / width / rows, row = at / width % rows, column = at % width;
    expect(name, result[turn * each + row * stride + column],
           value_of(name, read_at(x, row, column), read_at(y, row, column), read_at(z, row, column),
                    0.75),
           3e-6);
  }
}
