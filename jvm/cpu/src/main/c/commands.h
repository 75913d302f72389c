// The work that Java asks for. A command is one of these structs, which Commands.java writes as
// 64-bit words. Java has checked every size, and Kernels.java says what each operation means.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef int64_t Size;

// In the order of Commands.Kind.
typedef enum {
  REPEAT,
  FILL,
  CLEAR,
  COPY,
  GATHER,
  SCATTER,
  GATHER_COLUMNS,
  SCATTER_COLUMNS,
  MAXIMUM,
  MAXIMUM_BACKWARD,
  DROPOUT,
  SUM_ROWS,
  SUM_COLUMNS,
  TOTAL,
  REDUCE,
  CUMSUM,
  SORT,
  SOFTMAX,
  SOFTMAX_BACKWARD,
  NORMALIZE,
  NORMALIZE_BACKWARD,
  PICK_CLASSES,
  EVALUATE,
  PACK,
  QUANTIZE,
  PACK_PAIRS,
  PROJECT,
  MATMUL,
  MATMUL_EACH,
  SWEEP,
  SWEEP_BACKWARD,
  ATTEND,
  LOG_MATMUL,
  COMMAND_KINDS
} Kind;

typedef struct {
  Size kind;
  Size words;  // With this header, and any array at the end.
  Size parts;  // Into how many pieces the work is cut, for the threads of a team.
} Command;

// Is followed by two lists of commands, of `length` words each: the first two turns of a loop.
// Each word goes on changing as it does between them.
typedef struct {
  Command command;
  Size turns, length;
} Repeat;

typedef struct {
  Command command;
  float *result;
  Size size;
  float values[];  // CLEAR has none.
} Fill;

typedef struct {
  Command command;
  Size rows, width;
  const float *source;
  Size source_stride;
  float *result;
  Size result_stride;
} Copy;

// GATHER, SCATTER and the maxima. The index names one of `groups` rows, or none for -1.
// For the two on columns, it has `width` entries, which each name one of `groups` columns.
typedef struct {
  Command command;
  Size rows, width, groups;
  const float *source, *output, *gradient;
  float *result;
  int32_t index[];
} Indexed;

typedef struct {
  Command command;
  Size rows, width, threshold;
  double scale;
  const float *source;
  float *result;
  uint64_t keys[];
} Dropout;

// The sums, and the functions of whole rows. `option` is an epsilon, or 1 for a logarithm, a
// maximum or a sum from the end.
typedef struct {
  Command command;
  Size rows, width;
  double option;
  const float *source, *gradient;
  float *result;
} Rowwise;

typedef struct {
  Command command;
  Size size, squares;
  const float *source;
  double *result;
} Total;

// Cross entropy, from log-probabilities. A row of weight 0 may have any class.
typedef struct {
  Command command;
  Size rows, width;
  double scale;
  const float *scores, *classes, *weights;
  float *gradient;
  double *result;
} PickClasses;

// Reads and writes have a `block`. A stride of 0 repeats its row, and `repeats` its column.
typedef struct {
  int32_t function, result, operands[3];
  union {
    float number;
    int32_t repeats;
  };
  float *block;
  Size stride;
} Instruction;

typedef struct {
  Command command;
  Size rows, width, registers, count;
  Instruction instructions[];
} Evaluate;

// A matrix whose value at (i, j) is at[i * row + j * column]. One of the two steps is 1.
typedef struct {
  const float *at;
  Size row, column;
} Strided;

// How weights are laid out: by PACK as product.h describes, by QUANTIZE as int8.h does, or by
// PACK_PAIRS as bfloat16.h does. In the order of Format.java.
typedef enum { IN_FLOAT32, IN_INT8, IN_BFLOAT16 } Format;

// Lays a [depth, gates * width] matrix out.
typedef struct {
  Command command;
  Size depth, gates, width, columns;
  Strided source;
  float *result;
} Pack;

typedef struct {
  Command command;
  Size rows, depth, width, adds;
  const float *source, *packed, *bias;
  float *result;
  Size format;
} Project;

typedef struct {
  Command command;
  Size rows, depth, width;
  Strided left, right;
  float *result;
  Size format;  // Not int8. MATMUL_EACH has only float32.
} Matmul;

// So many products, whose factors and results each lie one after another.
typedef struct {
  Matmul first;
  Size count;
} MatmulEach;

// With a gradient of the output, it goes backward: it fills `result` with the source's gradient,
// and adds the matrix's to `d_matrix`.
typedef struct {
  Command command;
  Size rows, depth, width, maximum;
  const float *source, *matrix, *output, *gradient;
  float *result, *d_matrix;
} LogMatmul;

// As Heads.Span.
typedef struct {
  Size query, queries, key, keys, lead;
} Span;

// `depth` and `width` are one head's columns of a key and of a value. With a gradient, it goes
// backward: it fills `result` with the queries' gradient, and adds to the other two.
typedef struct {
  Command command;
  Size heads, depth, width, window;
  const float *queries, *keys, *values, *present, *gradient;
  float *result, *d_keys, *d_values;
  Size count;
  Span spans[];
} Attend;

// In the order of Cell.Kind.
typedef enum { LSTM, GRU_AFTER, GRU_BEFORE, RNN_TANH, RNN_RELU, RNN_SIGMOID } CellKind;

// Consecutive steps that share their live rows, from step number `step` and from token `start`.
typedef struct {
  Size start, step, steps, rows;
} Run;

// One cell's passage over a packed batch, or its gradient's passage back. States are
// [batch, width]. The outputs have a stride, so that two directions can lie side by side.
typedef struct {
  Command command;
  Size cell, inputs, width, batch, reversed;
  Size window;  // The most tokens whose input products, or whose gradients, are made together.
  double alpha;
  const float *x;
  float *y;  // Backward reads the outputs' gradient here.
  Size y_stride;
  const float *hidden_in, *memory_in;
  float *hidden_out, *memory_out;
  float *saved;  // What backward needs of each token, or null for inference.
  // Packed. Only a reset-before GRU has the third, for its candidate. Backward has the transposes.
  const float *input_weights, *hidden_weights, *candidate_weights;
  const float *input_bias, *hidden_bias, *candidate_bias;
  // Backward's results. The first may be null, and is added to if `adds`.
  float *d_x, *d_input_weights, *d_hidden_weights, *d_input_bias, *d_hidden_bias;
  Size adds;
  // The candidate's is the hidden one. Backward finds each weight's gradient in that format too.
  Size input_format, hidden_format;
  Size run_count;
  Run runs[];
} Sweep;

typedef struct Team Team;

// Whether the kernels may use VNNI or Arm's dot product; AVX512-BF16; and AMX. Each is set before
// any weights are laid out in its format.
extern bool has_byte_dots, has_pair_dots, has_amx;

// `scratch` has as many floats as `needs` asked for, aligned to 64 bytes. `team` may be null.
typedef struct {
  void (*run)(const void *command, Team *team, float *scratch);
  Size (*needs)(const void *command);
} Kernel;

// Everything that is compiled once for each kind of CPU.
typedef struct {
  const char *name;
  int lanes;
  const char *functions;  // Those of formulas, in the order of their numbers.
  Kernel kernels[COMMAND_KINDS];
} Kernels;

// The floats of scratch that a list of commands needs.
Size commands_need(const Kernels *kernels, const Size *words, Size length);

// Runs a list of commands. A REPEAT among them is used up.
void commands_run(const Kernels *kernels, Size *words, Size length, Team *team, float *scratch);
