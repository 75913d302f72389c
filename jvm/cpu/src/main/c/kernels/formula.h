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

// A register's values are in its own room, or else where they were read from or written to.
typedef struct {
  float *rooms;
  const float **places;
} Registers;

// Where a block's part of a tile lies, if that is one run of whole vectors. Otherwise null.
INLINE float *run_of(const Instruction *step, Tile tile) {
  bool whole = !step->repeats && (step->stride == tile.columns || tile.rows == 1);
  float *start = step->block + tile.row * step->stride + (whole ? tile.column : 0);
  return whole && tile.rows * tile.columns % LANES == 0 ? start : 0;
}

// A result may be one of the sources, whose values other registers must not lose.
INLINE void vacate(Registers registers, Size count, Size writer, const float *place, Size size) {
  for (Size other = 0; other < count; other++) {
    if (other != writer && registers.places[other] == place) {
      copy_vectors(registers.rooms + other * REGISTER, place, size);
      registers.places[other] = registers.rooms + other * REGISTER;
    }
  }
}

static void evaluate_tile(const Evaluate *formula, Tile tile, Registers registers) {
  Size size = tile.rows * tile.columns;
  const float **places = registers.places;
  for (Size at = 0; at < formula->registers; at++) places[at] = registers.rooms + at * REGISTER;
  for (Size index = 0; index < formula->count; index++) {
    const Instruction step = formula->instructions[index],
                      *next = formula->instructions + index + 1;
    float *result = registers.rooms + step.result * REGISTER;
    if (step.function == FUNCTION_READ) {
      const float *run = run_of(&step, tile);
      if (!run) read_tile(&step, tile, result);
      places[step.result] = run ? run : result;
      continue;
    }
    bool writes = step.function == FUNCTION_WRITE;
    bool written = index + 1 < formula->count && next->function == FUNCTION_WRITE &&
                   next->result == step.result;
    float *run = writes || written ? run_of(writes ? &step : next, tile) : 0;
    if (run) vacate(registers, formula->registers, step.result, run, size);
    if (writes) {
      if (places[step.result] != run) write_tile(&step, tile, places[step.result]);
      continue;
    }
    const float *first = places[step.operands[0]], *second = places[step.operands[1]];
    const float *third = places[step.operands[2]];
    places[step.result] = result = run ? run : result;
    switch (step.function) { FUNCTIONS(LOOP) }
  }
}

// Each register has its room and, at the end, its place.
INLINE Size part_needs(const Evaluate *formula) {
  return formula->registers * REGISTER + round_up(2 * formula->registers, 16);
}

static void evaluate_part(const void *context, int part) {
  const Job *job = context;
  const Evaluate *formula = job->command;
  Size parts = formula->command.parts, across = divide_up(formula->width, TILE);
  Size height = across > 1 ? 1 : TILE / formula->width;
  Size tiles = divide_up(formula->rows, height) * across;
  float *rooms = job->scratch + part * part_needs(formula);
  Registers registers = {rooms, (const float **)(rooms + formula->registers * REGISTER)};
  for (Size at = cut(tiles, part, parts), end = cut(tiles, part + 1, parts); at < end; at++) {
    Size row = at / across * height, column = at % across * TILE;
    Tile tile = {row, least(height, formula->rows - row), column,
                 least(TILE, formula->width - column)};
    evaluate_tile(formula, tile, registers);
  }
}

static Size evaluate_needs(const void *command) {
  const Evaluate *formula = command;
  return formula->command.parts * part_needs(formula);
}

IN_PARTS(evaluate)
