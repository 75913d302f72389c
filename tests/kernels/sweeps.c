// A sweep is held to the cells' equations, and its gradients to their finite differences.
#include "check.h"

enum { X, HIDDEN, MEMORY, INPUT_WEIGHTS, HIDDEN_WEIGHTS, INPUT_BIAS, HIDDEN_BIAS, ARGUMENTS };
enum { RESULTS = 3, WIDEST = 82, MOST_ROWS = 40 };

typedef struct {
  Size cell, gates, inputs, width, batch, reversed, tokens, steps;
  Format input_format, hidden_format;
  double alpha;
  Size lengths[MOST_ROWS], *starts, sizes[ARGUMENTS];
} Case;

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

static void affine(const double *weights, const double *bias, const double *x, Size depth,
                   Size first, Size end, double *result) {
  for (Size row = first; row < end; row++) {
    result[row] = bias[row];
    for (Size k = 0; k < depth; k++) result[row] += weights[row * depth + k] * x[k];
  }
}

static void step(const Case *c, double *const *in, const double *x, double *h, double *memory) {
  Size n = c->width;
  double a[4 * WIDEST], b[4 * WIDEST], recalled[WIDEST] = {0};
  affine(in[INPUT_WEIGHTS], in[INPUT_BIAS], x, c->inputs, 0, c->gates * n, a);
  affine(in[HIDDEN_WEIGHTS], in[HIDDEN_BIAS], h, n, 0, c->gates * n, b);
  if (c->cell == GRU_BEFORE) {
    for (Size u = 0; u < n; u++) recalled[u] = sigmoid(a[u] + b[u]) * h[u];
    affine(in[HIDDEN_WEIGHTS], in[HIDDEN_BIAS], recalled, n, 2 * n, 3 * n, b);
  }
  for (Size u = 0; u < n; u++) {
    double first = a[u] + b[u];
    if (c->cell == LSTM) {
      memory[u] = sigmoid(a[n + u] + b[n + u]) * memory[u] +
                  sigmoid(first) * tanh(a[2 * n + u] + b[2 * n + u]);
      h[u] = sigmoid(a[3 * n + u] + b[3 * n + u]) * tanh(memory[u]);
    } else if (c->gates == 3) {
      double z = sigmoid(a[n + u] + b[n + u]), r = c->cell == GRU_AFTER ? sigmoid(first) : 1;
      h[u] = z * h[u] + (1 - z) * tanh(a[2 * n + u] + r * b[2 * n + u]);
    } else {
      h[u] = c->cell == RNN_TANH      ? tanh(first)
             : c->cell == RNN_SIGMOID ? sigmoid(first)
                                      : first * (first > 0 ? 1 : c->alpha);
    }
  }
}

// Fills the outputs and the two last states, one sequence at a time.
static void reference(const Case *c, double *const *in, double *const *out) {
  memcpy(out[HIDDEN], in[HIDDEN], c->sizes[HIDDEN] * sizeof(double));
  memcpy(out[MEMORY], in[MEMORY], c->sizes[MEMORY] * sizeof(double));
  for (Size row = 0; row < c->batch; row++) {
    for (Size done = 0; done < c->lengths[row]; done++) {
      Size token = c->starts[c->reversed ? c->lengths[row] - 1 - done : done] + row;
      double *h = out[HIDDEN] + row * c->width;
      step(c, in, in[X] + token * c->inputs, h, out[MEMORY] + row * c->width);
      memcpy(out[X] + token * c->width, h, c->width * sizeof(double));
    }
  }
}

static Case draw_case(void) {
  Case c = {.cell = draw(LSTM, RNN_SIGMOID), .reversed = draw(0, 1), .alpha = draw(0, 1) / 4.};
  c.gates = c.cell == LSTM ? 4 : c.cell <= GRU_BEFORE ? 3 : 1;
  // Some are long enough for the gradients' sums to go through double precision.
  Size shape = draw(0, 5), longest = shape == 0 ? 300 : shape == 1 ? 3 : 8;
  c.inputs = shape < 2 ? draw(1, 5) : draw_width();
  c.width = shape == 0 ? draw(1, 5) : draw_width();
  c.batch = shape == 1 ? draw(10, MOST_ROWS) : draw(0, 7);
  for (Size row = 0; row < c.batch; row++) {
    longest = c.lengths[row] = row && draw(0, 2) ? longest : draw(0, longest);
  }
  c.steps = c.lengths[0];
  c.starts = bytes((c.steps + 1) * sizeof(Size));
  for (Size t = 0; t < c.steps; t++) {
    for (Size row = 0; row < c.batch; row++) c.tokens += c.lengths[row] > t;
    c.starts[t + 1] = c.tokens;
  }
  Size sums = c.gates * c.width, state = c.batch * c.width;
  Size sizes[] = {c.tokens * c.inputs, state, state, sums * c.inputs, sums * c.width, sums, sums};
  memcpy(c.sizes, sizes, sizeof sizes);
  return c;
}

static Sweep *start_sweep(const Case *c, Kind kind) {
  Run *runs = bytes(c->steps * sizeof(Run));
  Size count = 0;
  for (Size t = 0; t < c->steps; t++) {
    Size rows = c->starts[t + 1] - c->starts[t];
    if (!count || runs[count - 1].rows != rows) runs[count++] = (Run){c->starts[t], t, 0, rows};
    runs[count - 1].steps++;
  }
  Sweep *self = command(kind, sizeof *self + count * sizeof(Run));
  *self = (Sweep){self->command,
                  c->cell,
                  c->inputs,
                  c->width,
                  c->batch,
                  c->reversed,
                  .window = draw(0, 1) ? draw(1, 4) : draw(5, 256),
                  .alpha = c->alpha,
                  .y_stride = c->width + draw(0, 3),
                  .input_format = c->input_format,
                  .hidden_format = c->hidden_format,
                  .run_count = count};
  memcpy(self->runs, runs, count * sizeof(Run));
  self->hidden_out = blank(c->sizes[HIDDEN]);
  self->memory_out = c->cell == LSTM ? blank(c->sizes[MEMORY]) : 0;
  return self;
}

static Size y_size(const Case *c, const Sweep *self) {
  return c->tokens ? (c->tokens - 1) * self->y_stride + c->width : 0;
}

static float result_at(const Case *c, const Sweep *self, const float *const *results, int which,
                       Size at) {
  return results[which][which == X ? at / c->width * self->y_stride + at % c->width : at];
}

static void check_case(Case c) {
  Size n = c.width, own = c.cell == GRU_BEFORE ? 2 : c.gates, lanes = checked_kernels.lanes;
  Size sizes[] = {c.tokens * n, c.batch * n, c.cell == LSTM ? c.batch * n : 0};
  float *in[ARGUMENTS];
  double *exact[ARGUMENTS], *out[RESULTS];
  for (int at = 0; at < ARGUMENTS; at++) {
    in[at] = randoms(c.sizes[at], at < INPUT_WEIGHTS ? 1 : 1 / sqrt(n + c.inputs));
    exact[at] = widened(in[at], c.sizes[at]);
  }
  for (int at = 0; at < RESULTS; at++) out[at] = bytes((at ? c.batch : c.tokens) * n * 8);
  reference(&c, exact, out);
  // Rounding to bfloat16 moves each factor by up to 0.4%. products.c checks it exactly.
  bool rounds = c.input_format != IN_FLOAT32 || c.hidden_format != IN_FLOAT32;

  Sweep *forward = start_sweep(&c, SWEEP);
  forward->x = in[X], forward->hidden_in = in[HIDDEN], forward->memory_in = in[MEMORY];
  forward->y = blank(y_size(&c, forward));
  forward->input_weights =
      pack(c.input_format, c.inputs, c.gates, n, (Strided){in[INPUT_WEIGHTS], 1, c.inputs});
  forward->hidden_weights = pack(c.hidden_format, n, own, n, (Strided){in[HIDDEN_WEIGHTS], 1, n});
  forward->input_bias = pack(IN_FLOAT32, 1, c.gates, n, (Strided){in[INPUT_BIAS], 1, 1});
  forward->hidden_bias = pack(IN_FLOAT32, 1, own, n, (Strided){in[HIDDEN_BIAS], 1, 1});
  if (own < c.gates) {
    forward->candidate_weights =
        pack(c.hidden_format, n, 1, n, (Strided){in[HIDDEN_WEIGHTS] + 2 * n * n, 1, n});
    forward->candidate_bias = pack(IN_FLOAT32, 1, 1, n, (Strided){in[HIDDEN_BIAS] + 2 * n, 1, 1});
  }
  Size saved = (c.gates == 1 ? 2 : c.gates + 2) * ((n + lanes - 1) / lanes * lanes);
  const float *results[] = {forward->y, forward->hidden_out, forward->memory_out};
  for (int training = 0; training < 2; training++) {
    forward->saved = training ? blank(c.tokens * saved) : 0;
    run(forward);
    for (int which = 0; which < RESULTS; which++) {
      for (Size at = 0; at < sizes[which]; at++) {
        expect("sweep", result_at(&c, forward, results, which, at), out[which][at],
               rounds ? 1e-2 : 1e-5);
      }
    }
    memset(forward->y, 0xFF, y_size(&c, forward) * sizeof(float));
  }

  Sweep *back = start_sweep(&c, SWEEP_BACKWARD);
  back->x = in[X], back->saved = forward->saved, back->adds = draw(0, 1);
  const float *seeds[] = {back->y = randoms(y_size(&c, back), 1),
                          back->hidden_in = randoms(sizes[HIDDEN], 1),
                          back->memory_in = randoms(sizes[MEMORY], 1)};
  back->input_weights =
      pack(c.input_format, c.gates * n, 1, c.inputs, (Strided){in[INPUT_WEIGHTS], c.inputs, 1});
  back->hidden_weights = pack(c.hidden_format, own * n, 1, n, (Strided){in[HIDDEN_WEIGHTS], n, 1});
  if (own < c.gates) {
    back->candidate_weights =
        pack(c.hidden_format, n, 1, n, (Strided){in[HIDDEN_WEIGHTS] + 2 * n * n, n, 1});
  }
  const float *gradients[] = {back->d_x = draw(0, 3) ? randoms(c.sizes[X], 1) : 0,
                              back->hidden_out,
                              back->memory_out,
                              back->d_input_weights = blank(c.sizes[INPUT_WEIGHTS]),
                              back->d_hidden_weights = blank(c.sizes[HIDDEN_WEIGHTS]),
                              back->d_input_bias = blank(c.sizes[INPUT_BIAS]),
                              back->d_hidden_bias = blank(c.sizes[HIDDEN_BIAS])};
  double *added = back->d_x && back->adds ? widened(back->d_x, c.sizes[X]) : 0;
  run(back);
  for (int argument = 0; argument < ARGUMENTS; argument++) {
    if (!gradients[argument]) continue;
    float *direction = randoms(c.sizes[argument], 1);
    double slope = 0, found = 0, norm = 1;
    for (int sign = -1; sign <= 1; sign += 2) {
      for (Size at = 0; at < c.sizes[argument]; at++) {
        exact[argument][at] = in[argument][at] + sign * 1e-8 * direction[at];
      }
      reference(&c, exact, out);
      for (int which = 0; which < RESULTS; which++) {
        for (Size at = 0; at < sizes[which]; at++) {
          slope += sign * out[which][at] * result_at(&c, back, seeds, which, at) / 2e-8;
        }
      }
    }
    for (Size at = 0; at < c.sizes[argument]; at++) {
      double gradient = gradients[argument][at] - (argument == X && added ? added[at] : 0);
      found += gradient * direction[at];
      norm += gradient * gradient;
      exact[argument][at] = in[argument][at];
    }
    expect("sweep's gradient", found / sqrt(norm), slope / sqrt(norm), rounds ? 2e-2 : 1e-4);
  }
}

// Every case runs in float32, and some then run again with either matrix or both in bfloat16.
void check_sweep(void) {
  Case c = draw_case();
  check_case(c);
  c.input_format = draw_format(), c.hidden_format = draw_format();
  bool rounds = c.input_format != IN_FLOAT32 || c.hidden_format != IN_FLOAT32;
  // Rounding could move a sum across the kink of a ReLU.
  if (rounds && c.cell != RNN_RELU) check_case(c);
}
