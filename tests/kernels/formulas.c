// One function of two blocks, in a loop that moves on through the result.
#include "check.h"

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static double below(double x) { return erfc(-x / sqrt(2)) / 2; }

// NaN for a function that has no line here, which fails the check.
static double value_of(const char *name, double x, double y, double a) {
#define LINE(function, value)                              \
  if (strncmp(name, #function, strcspn(name, " ")) == 0 && \
      strcspn(name, " ") == strlen(#function))             \
    return value;
  LINE(CONSTANT, a)
  LINE(ADD, x + y)
  LINE(SUBTRACT, x - y)
  LINE(MULTIPLY, x * y)
  LINE(DIVIDE, x / y)
  LINE(GREATER, x > y)
  LINE(SQRT, sqrt(x))
  LINE(CLIP, fmin(a, fmax(-a, x)))
  LINE(TANH, tanh(x))
  LINE(SIGMOID, sigmoid(x))
  LINE(RELU, x > 0 ? x : a * x)
  LINE(HARD_SIGMOID, fmin(1, fmax(0, x / 6 + 0.5)))
  LINE(ELU, x > 0 ? x : a * expm1(x))
  LINE(GELU, x * below(x))
  LINE(SILU, x * sigmoid(x))
  LINE(SOFTPLUS, log1p(exp(x)))
  LINE(TANH_SLOPE, y * (1 - x * x))
  LINE(SIGMOID_SLOPE, y * x * (1 - x))
  LINE(RELU_SLOPE, x > 0 ? y : a * y)
  LINE(HARD_SIGMOID_SLOPE, fabs(x) < 3 ? y / 6 : 0)
  LINE(ELU_SLOPE, x > 0 ? y : a * y * exp(x))
  LINE(GELU_SLOPE, y * (below(x) + x * exp(-x * x / 2) / sqrt(2 * M_PI)))
  LINE(SILU_SLOPE, y * (sigmoid(x) + x * sigmoid(x) * (1 - sigmoid(x))))
  LINE(SOFTPLUS_SLOPE, y * sigmoid(x))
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
  return (Instruction){READ, result, 0, 0, 0, repeats, values, stride};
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
  Instruction x = draw_read(0, rows, width, strncmp(name, "SQRT", 4) == 0);
  Instruction y = draw_read(1, rows, width, false);
  float *result = blank(TURNS * each);
  Size size = sizeof(Evaluate) + 4 * sizeof(Instruction);
  Repeat *loop = command(REPEAT, sizeof *loop + 2 * size);
  *loop = (Repeat){loop->command, TURNS, size / 8};
  for (int turn = 0; turn < 2; turn++) {
    Evaluate *self = (Evaluate *)((char *)(loop + 1) + turn * size);
    *self = (Evaluate){{EVALUATE, size / 8, loop->command.parts}, rows, width, 2, 4};
    self->instructions[0] = x;
    self->instructions[1] = y;
    self->instructions[2] = (Instruction){function, 1, 0, 1, 0.75f, 0, 0, 0};
    self->instructions[3] = (Instruction){WRITE, 1, 0, 0, 0, 0, result + turn * each, stride};
  }
  run(loop);
  for (Size at = 0; at < TURNS * rows * width; at++) {
    Size turn = at / width / rows, row = at / width % rows, column = at % width;
    expect(name, result[turn * each + row * stride + column],
           value_of(name, read_at(x, row, column), read_at(y, row, column), 0.75), 3e-6);
  }
}
