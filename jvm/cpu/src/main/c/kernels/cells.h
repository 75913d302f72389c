// The equations of the built-in cells, for one vector of units of one row, and their gradients.
#pragma once

#include "functions.h"

// What training keeps of each token: the state before the step, and then the cell's own fields.
enum { OLD_HIDDEN, OUTPUT = 1 };
enum { INPUT_GATE = 1, FORGET_GATE, CELL_GATE, OUTPUT_GATE, OLD_MEMORY };
// RECALLED is the state's part of the candidate: after the product, or for reset-before, before it.
enum { RESET_GATE = 1, UPDATE_GATE, CANDIDATE, RECALLED };

INLINE Size gates_of(CellKind cell) {
  return cell == LSTM ? 4 : cell == GRU_AFTER || cell == GRU_BEFORE ? 3 : 1;
}

INLINE bool has_other_state(CellKind cell) { return cell == LSTM || cell == GRU_BEFORE; }

INLINE Size fields_of(CellKind cell) { return gates_of(cell) == 1 ? 2 : gates_of(cell) + 2; }

// The fields of one vector of units.
typedef struct {
  float *at;
  Size stride;
  bool wanted;
} Saved;

INLINE Vector keep(Saved saved, int field, Vector value) {
  if (saved.wanted) store(saved.at + field * saved.stride, value);
  return value;
}

INLINE Vector kept(Saved saved, int field) { return load(saved.at + field * saved.stride); }

// A gated cell's step has two halves. The first takes the input's and the state's products, `x` and
// `h`, with a vector for each gate, and leaves in `x` what the second needs. Each half is a loop of
// its own, since the CPU overlaps short chains of work better than long ones.

INLINE void lstm_gates(Vector *x, const Vector *h, Vector *memory, Saved saved) {
  Vector i = keep(saved, INPUT_GATE, sigmoid(x[0] + h[0]));
  Vector f = keep(saved, FORGET_GATE, sigmoid(x[1] + h[1]));
  Vector g = keep(saved, CELL_GATE, hyperbolic_tangent(x[2] + h[2]));
  *memory = f * keep(saved, OLD_MEMORY, *memory) + i * g;
  x[3] += h[3];
}

INLINE Vector lstm_output(const Vector *x, Vector memory, Saved saved) {
  return keep(saved, OUTPUT_GATE, sigmoid(x[3])) * hyperbolic_tangent(memory);
}

// Gives the reset gate.
INLINE Vector gru_gates(Vector *x, const Vector *h, Saved saved) {
  x[1] = keep(saved, UPDATE_GATE, sigmoid(x[1] + h[1]));
  return keep(saved, RESET_GATE, sigmoid(x[0] + h[0]));
}

// x[2] is the candidate's whole sum by now.
INLINE Vector gru_output(const Vector *x, Vector hidden, Saved saved) {
  Vector n = keep(saved, CANDIDATE, hyperbolic_tangent(x[2]));
  return n + x[1] * (hidden - n);
}

INLINE Vector plain(CellKind cell, Vector sum, float alpha, Saved saved) {
  return keep(saved, OUTPUT,
              cell == RNN_TANH   ? hyperbolic_tangent(sum)
              : cell == RNN_RELU ? leaky_relu(sum, splat(alpha))
                                 : sigmoid(sum));
}

// Each of these takes the gradient of the output, and fills `d` with that of each gate's sum.

INLINE Vector sigmoid_slope(Vector y) { return y * (1.f - y); }
INLINE Vector tanh_slope(Vector y) { return 1.f - y * y; }

INLINE void lstm_backward(Saved saved, Vector d_h, Vector *d_memory, Vector *d) {
  Vector i = kept(saved, INPUT_GATE), f = kept(saved, FORGET_GATE), g = kept(saved, CELL_GATE);
  Vector o = kept(saved, OUTPUT_GATE), old = kept(saved, OLD_MEMORY);
  Vector shown = hyperbolic_tangent(f * old + i * g);
  Vector d_c = *d_memory + d_h * o * tanh_slope(shown);
  d[0] = d_c * g * sigmoid_slope(i);
  d[1] = d_c * old * sigmoid_slope(f);
  d[2] = d_c * i * tanh_slope(g);
  d[3] = d_h * shown * sigmoid_slope(o);
  *d_memory = d_c * f;
}

// Fills d[1] and d[2], and gives what goes straight to the old state.
INLINE Vector gru_output_backward(Saved saved, Vector d_h, Vector *d) {
  Vector z = kept(saved, UPDATE_GATE), n = kept(saved, CANDIDATE);
  d[1] = d_h * (kept(saved, OLD_HIDDEN) - n) * sigmoid_slope(z);
  d[2] = d_h * (1.f - z) * tanh_slope(n);
  return d_h * z;
}

// From the gradient of reset * factor: fills d[0], and gives the factor's gradient.
INLINE Vector gru_reset_backward(Saved saved, int factor, Vector d_product, Vector *d) {
  Vector r = kept(saved, RESET_GATE);
  d[0] = d_product * kept(saved, factor) * sigmoid_slope(r);
  return d_product * r;
}

INLINE void plain_backward(CellKind cell, float alpha, Saved saved, Vector d_h, Vector *d) {
  Vector y = kept(saved, OUTPUT);
  d[0] = d_h * (cell == RNN_TANH   ? tanh_slope(y)
                : cell == RNN_RELU ? pick(y > 0, splat(1), splat(alpha))
                                   : sigmoid_slope(y));
}
