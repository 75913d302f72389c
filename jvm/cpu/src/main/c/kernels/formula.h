// Runs a formula. Each register is a tile of values, and each instruction a short loop over it.
#pragma once

#include "functions.h"
#include "gamma.h"
#include "job.h"

// A new function is one line here, under the name that it has in kinds.json. Its operands are `x`,
// `y` and `z`. Those from `chain` on are for derivatives alone.
// clang-format off
#define FUNCTIONS(F) \
  F(constant, splat(step.number)) \
  F(add, x + y) \
  F(subtract, x - y) \
  F(multiply, x * y) \
  F(divide, x / y) \
  F(power, EACH_LANE_OF(__builtin_powf(x[lane], y[lane]))) \
  F(negative, -x) \
  F(absolute, absolute(x)) \
  F(sign, pick(x != x, x, one_if(x > 0) - one_if(x < 0))) \
  F(square, x * x) \
  F(sqrt, square_root(x)) \
  F(exp, wide_exponential(x)) \
  F(expm1, pick(x > 80, wide_exponential(x), exponential_minus_one(x))) \
  F(log, logarithm(x)) \
  F(log1p, logarithm_of_one_plus(x)) \
  F(logaddexp, maximum_of(x, y) + pick(x == y, splat(0.69314718f), softplus(-absolute(x - y)))) \
  F(sin, EACH_LANE_OF(__builtin_sinf(x[lane]))) \
  F(cos, EACH_LANE_OF(__builtin_cosf(x[lane]))) \
  F(erf, EACH_LANE_OF(__builtin_erff(x[lane]))) \
  F(gammaln, EACH_LANE_OF(log_gamma(x[lane]))) \
  F(maximum, maximum_of(x, y)) \
  F(minimum, -maximum_of(-x, -y)) \
  F(clip, -maximum_of(-maximum_of(x, y), -z)) \
  F(where, pick(x != 0, y, z)) \
  F(less, one_if(x < y)) \
  F(less_equal, one_if(x <= y)) \
  F(greater, one_if(x > y)) \
  F(greater_equal, one_if(x >= y)) \
  F(equal, one_if(x == y)) \
  F(not_equal, one_if(x != y)) \
  F(isnan, one_if(x != x)) \
  F(stop_gradient, x) \
  F(tanh, hyperbolic_tangent(x)) \
  F(sigmoid, sigmoid(x)) \
  F(relu, at_least(splat(0), x)) \
  F(leaky_relu, leaky_relu(x, y)) \
  F(elu, pick(x < 0, y * exponential_minus_one(x), x)) \
  F(gelu, x * normal_below(x)) \
  F(silu, x * sigmoid(x)) \
  F(hard_sigmoid, clamp(x / 6.f + 0.5f, 0, 1)) \
  F(softplus, softplus(x)) \
  F(chain, pick((x == 0) | (y == 0), splat(0), x * y)) \
  F(heaviside, pick(x == 0, splat(0.5f), one_if(x > 0))) \
  F(digamma, EACH_LANE_OF(digamma(x[lane]))) \
  F(tanh_slope, 1.f - x * x) \
  F(sigmoid_slope, x * (1.f - x)) \
  F(gelu_slope, normal_below(x) + x * normal_density(x)) \
  F(silu_slope, sigmoid(x) * (1.f + x * sigmoid(-x)))
// clang-format on

#define NUMBER(name, value) FUNCTION_##name,
enum { FUNCTION_READ, FUNCTION_WRITE, FUNCTIONS(NUMBER) };

#define NAME_OF(name, value) " " #name
#define FUNCTION_NAMES "read write" FUNCTIONS(NAME_OF)

// The values in a tile: a dozen of them fit in the first-level cache. A register has room to spare,
// so that a row is always read as whole vectors.
enum { TILE = 512, REGISTER = TILE + 16 };

typedef struct {
  Size row, rows, column, columns;
} Tile;

INLINE void read_tile(const Instruction *step, Tile tile, float *to) {
  const float *from = step->block + tile.row * step->stride + (step->repeats ? 0 : tile.column);
  if (!step->repeats && step->stride == tile.columns) tile.columns *= tile.rows, tile.rows = 1;
  // A long row is one of several that take turns, which the CPU would be slow to see.
  for (Size at = 0; tile.columns == TILE && at < TILE; at += 16)
    __builtin_prefetch(from + TILE + at, 0, 2);
  for (Size row = 0; row < tile.rows; row++, from += step->stride, to += tile.columns) {
    if (!step->repeats) {
      load_floats(to, from, tile.columns);
      continue;
    }
    for (Size at = 0; at < tile.columns; at += LANES) store(to + at, splat(*from));
  }
}

INLINE void write_tile(const Instruction *step, Tile tile, const float *from) {
  float *to = step->block + tile.row * step->stride + tile.column;
  if (step->stride == tile.columns) tile.columns *= tile.rows, tile.rows = 1;
  for (Size row = 0; row < tile.rows; row++) {
    copy_floats(to + row * step->stride, from + row * tile.columns, tile.columns);
  }
}

#define LOOP(name, value)                                                         \
  case FUNCTION_##name:                                                           \
    _Pragma("GCC unroll 2") for (Size at = 0; at < size; at += LANES) {           \
      __attribute__((unused)) Vector x = load(first + at), y = load(second + at), \
                                     z = load(third + at);                        \
      store(result + at, value);                                                  \
    }                                                                             \
    break;

static void evaluate_tile(const Evaluate *formula, Tile tile, float *registers) {
  Size size = tile.rows * tile.columns;
  for (Size index = 0; index < formula->count; index++) {
    const Instruction step = formula->instructions[index];
    float *result = registers + step.result * REGISTER;
    const float *first = registers + step.operands[0] * REGISTER;
    const float *second = registers + step.operands[1] * REGISTER;
    const float *third = registers + step.operands[2] * REGISTER;
    switch (step.function) {
      case FUNCTION_READ:
        read_tile(&step, tile, result);
        break;
      case FUNCTION_WRITE:
        write_tile(&step, tile, result);
        break;
        FUNCTIONS(LOOP)
    }
  }
}

static void evaluate_part(const void *context, int part) {
  const Job *job = context;
  const Evaluate *formula = job->command;
  Size parts = formula->command.parts, across = divide_up(formula->width, TILE);
  Size height = across > 1 ? 1 : TILE / formula->width;
  Size tiles = divide_up(formula->rows, height) * across;
  float *registers = job->scratch + part * formula->registers * REGISTER;
  for (Size at = cut(tiles, part, parts), end = cut(tiles, part + 1, parts); at < end; at++) {
    Size row = at / across * height, column = at % across * TILE;
    Tile tile = {row, least(height, formula->rows - row), column,
                 least(TILE, formula->width - column)};
    evaluate_tile(formula, tile, registers);
  }
}

static Size evaluate_needs(const void *command) {
  const Evaluate *formula = command;
  return formula->command.parts * formula->registers * REGISTER;
}

IN_PARTS(evaluate)
