// Runs a formula. Each register is a tile of values, and each instruction a short loop over it.
#pragma once

#include "functions.h"
#include "job.h"

// A new function is one line here, under the name that it has in Formula.Operation. `x` and `y` are
// its operands, and `a` is the instruction's number.
// clang-format off
#define FUNCTIONS(F) \
  F(CONSTANT, a) \
  F(ADD, x + y) \
  F(SUBTRACT, x - y) \
  F(MULTIPLY, x * y) \
  F(DIVIDE, x / y) \
  F(GREATER, one_if(x > y)) \
  F(SQRT, square_root(x)) \
  F(CLIP, at_most(a, at_least(-a, x))) \
  F(TANH, hyperbolic_tangent(x)) \
  F(SIGMOID, sigmoid(x)) \
  F(RELU, leaky_relu(x, a)) \
  F(HARD_SIGMOID, clamp(x / 6.f + 0.5f, 0, 1)) \
  F(ELU, pick(x < 0, a * exponential_minus_one(x), x)) \
  F(GELU, x * normal_below(x)) \
  F(SILU, x * sigmoid(x)) \
  F(SOFTPLUS, softplus(x)) \
  F(TANH_SLOPE, y * (1.f - x * x)) \
  F(SIGMOID_SLOPE, y * x * (1.f - x)) \
  F(RELU_SLOPE, y * pick(x > 0, splat(1), a)) \
  F(HARD_SIGMOID_SLOPE, y * one_if(absolute(x) < 3) / 6.f) \
  F(ELU_SLOPE, y * pick(x > 0, splat(1), a * exponential(x))) \
  F(GELU_SLOPE, y * (normal_below(x) + x * normal_density(x))) \
  F(SILU_SLOPE, y * sigmoid(x) * (1.f + x * sigmoid(-x))) \
  F(SOFTPLUS_SLOPE, y * sigmoid(x))
// clang-format on

#define NUMBER(name, value) FUNCTION_##name,
enum { FUNCTION_READ, FUNCTION_WRITE, FUNCTIONS(NUMBER) };

#define NAME_OF(name, value) " " #name
#define FUNCTION_NAMES "READ WRITE" FUNCTIONS(NAME_OF)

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

#define LOOP(name, value)                                                       \
  case FUNCTION_##name:                                                         \
    _Pragma("GCC unroll 2") for (Size at = 0; at < size; at += LANES) {         \
      __attribute__((unused)) Vector x = load(left + at), y = load(right + at); \
      store(result + at, value);                                                \
    }                                                                           \
    break;

static void evaluate_tile(const Evaluate *formula, Tile tile, float *registers) {
  Size size = tile.rows * tile.columns;
  for (Size index = 0; index < formula->count; index++) {
    const Instruction step = formula->instructions[index];
    float *result = registers + step.result * REGISTER;
    const float *left = registers + step.left * REGISTER,
                *right = registers + step.right * REGISTER;
    Vector a = splat(step.number);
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
