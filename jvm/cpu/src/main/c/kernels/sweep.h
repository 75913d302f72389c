// A cell's forward pass over a packed batch. The input's product is made for a window of tokens at
// a time. Then each step takes the state's product and applies the gates, while both are in cache.
// Parts split the units, and meet after each step.
#pragma once

#include "cells.h"
#include "formats.h"
#include "segments.h"

typedef struct {
  const Sweep *sweep;
  Window window;
  Segment segment;
  bool opens_window;
  // [batch, stride]. Step t reads hidden[t % 2] and writes the other.
  float *hidden[2];
  float *other;  // An LSTM's memory, or what a reset-before GRU's candidate recalls.
  Size stride;
  // Each part's own [window, sums_stride], `part_size` apart.
  float *from_input, *from_hidden;
  float *rounded;  // And its own scratch for rounding.
  Size sums_stride, part_size;
} Forward;

static Forward lay_out_forward(const Sweep *sweep, Room *room) {
  Size parts = sweep->command.parts, vectors = divide_up(divide_up(sweep->width, LANES), parts);
  Forward pass = {.sweep = sweep, .stride = odd_stride(sweep->width)};
  pass.hidden[0] = take(room, sweep->batch * pass.stride);
  pass.hidden[1] = take(room, sweep->batch * pass.stride);
  pass.other = take(room, has_other_state(sweep->cell) ? sweep->batch * pass.stride : 0);
  pass.sums_stride = odd_stride(gates_of(sweep->cell) * vectors * LANES);
  Size before = room->used;
  pass.from_input = take(room, least(sweep->window, tokens_of(sweep)) * pass.sums_stride);
  pass.from_hidden = take(room, least(sweep->window, sweep->batch) * pass.sums_stride);
  Size rows = least(sweep->window, tokens_of(sweep));
  pass.rounded = take(room, most(format_needs(sweep->input_format, rows, sweep->inputs),
                                 format_needs(sweep->hidden_format, rows, sweep->width)));
  pass.part_size = room->used - before;
  take(room, (parts - 1) * pass.part_size);
  return pass;
}

// Where training keeps some units of some tokens.
INLINE Errand saved_by(const Sweep *sweep, Units units, Size token, Size tokens) {
  Size padded = round_up(sweep->width, LANES), fields = fields_of(sweep->cell);
  if (tokens <= 0 || units.count <= 0) return (Errand){0};
  return (Errand){sweep->saved + token * fields * padded + units.unit, tokens * fields, units.count,
                  padded, 0};
}

// Some rows' product with all the gates of a part's units.
INLINE void multiply_gates(const Forward *pass, int part, Size gates, Size rows, const float *left,
                           Size left_stride, Size depth, const float *weights, Format format,
                           const float *bias, float *results, Errand *errand) {
  Units units = units_of(pass->sweep->width, part, pass->sweep->command.parts);
  Packed packed = {weights, depth, gates * round_up(pass->sweep->width, LANES)};
  Size own = part * pass->part_size;
  Product product = {rows,
                     left,
                     left_stride,
                     packed,
                     gates * units.first,
                     gates * units.vectors * LANES,
                     bias + gates * units.unit,
                     0,
                     results + own,
                     pass->sums_stride,
                     pass->segment.step % 2,
                     errand};
  multiply_in(format, &product, pass->rounded + own);
}

typedef enum { GATES, OUTPUTS } Half;

INLINE void apply_half(const Forward *pass, int part, Units units, CellKind cell, Half half,
                       bool training) {
  const Sweep *sweep = pass->sweep;
  Segment segment = pass->segment;
  Size gates = gates_of(cell), hidden_gates = cell != GRU_BEFORE ? gates : half == GATES ? 2 : 1;
  Size stride = pass->stride, sums_stride = pass->sums_stride, y_stride = sweep->y_stride;
  Size padded = round_up(sweep->width, LANES), state = segment.row * stride + units.unit;
  Size own = part * pass->part_size, fields = fields_of(cell) * padded;
  float alpha = sweep->alpha;
  float *from_input = pass->from_input + own + (segment.token - pass->window.token) * sums_stride;
  const float *from_hidden = pass->from_hidden + own;
  const float *before = pass->hidden[segment.step % 2] + state;
  float *after = pass->hidden[1 - segment.step % 2] + state, *other = pass->other + state;
  float *y = sweep->y + segment.token * y_stride + units.unit;
  float *saves = training ? sweep->saved + segment.token * fields + units.unit : 0;
  for (Size row = 0; row < segment.rows; row++) {
    Vector *x = (Vector *)(from_input + row * sums_stride);
    const Vector *h = (const Vector *)(from_hidden + row * sums_stride);
    for (Size at = 0; at < units.count; at += LANES, x += gates, h += hidden_gates) {
      Saved saved = {training ? saves + row * fields + at : 0, padded, training};
      Size place = row * stride + at;
      Vector hidden = load(before + place);
      if (half == OUTPUTS) {
        keep(saved, OLD_HIDDEN, hidden);
        if (cell == GRU_BEFORE) x[2] += h[0];
        hidden = cell == LSTM ? lstm_output(x, load(other + place), saved)
                 : gates == 3 ? gru_output(x, hidden, saved)
                              : plain(cell, x[0] + h[0], alpha, saved);
        store(after + place, hidden);
        store_some(y + row * y_stride + at, hidden, units.count - at);
      } else if (cell == LSTM) {
        lstm_gates(x, h, (Vector *)(other + place), saved);
      } else if (cell == GRU_AFTER) {
        x[2] += gru_gates(x, h, saved) * keep(saved, RECALLED, h[2]);
      } else {
        store(other + place, keep(saved, RECALLED, gru_gates(x, h, saved) * hidden));
      }
    }
  }
}

// Each cell gets its own loops, with and without the stores that training needs.
#define APPLY(cell, half)                                         \
  (sweep->saved ? apply_half(pass, part, units, cell, half, true) \
                : apply_half(pass, part, units, cell, half, false))

static void forward_step(const void *context, int part) {
  const Forward *pass = context;
  const Sweep *sweep = pass->sweep;
  Units units = units_of(sweep->width, part, sweep->command.parts);
  Size gates = gates_of(sweep->cell);
  const float *hidden = pass->hidden[pass->segment.step % 2] + pass->segment.row * pass->stride;
  // Other cores wrote most of the state. A few rows' products would wait for each line in turn.
  for (Size row = 0; sweep->command.parts > 1 && row < least(pass->segment.rows, TALLEST); row++) {
    fetch(hidden + row * pass->stride, sweep->width);
  }
  Errand saves = saved_by(sweep, units, pass->segment.token, sweep->saved ? pass->segment.rows : 0);
  if (pass->opens_window) {
    multiply_gates(pass, part, gates, pass->window.tokens,
                   sweep->x + pass->window.token * sweep->inputs, sweep->inputs, sweep->inputs,
                   sweep->input_weights, sweep->input_format, sweep->input_bias, pass->from_input,
                   &saves);
  }
  multiply_gates(pass, part, sweep->cell == GRU_BEFORE ? 2 : gates, pass->segment.rows, hidden,
                 pass->stride, sweep->width, sweep->hidden_weights, sweep->hidden_format,
                 sweep->hidden_bias, pass->from_hidden, &saves);
  switch ((CellKind)sweep->cell) {
      // clang-format off
    case LSTM: APPLY(LSTM, GATES), APPLY(LSTM, OUTPUTS); break;
    case GRU_AFTER: APPLY(GRU_AFTER, GATES), APPLY(GRU_AFTER, OUTPUTS); break;
    case GRU_BEFORE: APPLY(GRU_BEFORE, GATES); break;
    case RNN_TANH: APPLY(RNN_TANH, OUTPUTS); break;
    case RNN_RELU: APPLY(RNN_RELU, OUTPUTS); break;
    case RNN_SIGMOID: APPLY(RNN_SIGMOID, OUTPUTS); break;
      // clang-format on
  }
}

static void forward_candidate(const void *context, int part) {
  const Forward *pass = context;
  const Sweep *sweep = pass->sweep;
  Units units = units_of(sweep->width, part, sweep->command.parts);
  multiply_gates(pass, part, 1, pass->segment.rows, pass->other + pass->segment.row * pass->stride,
                 pass->stride, sweep->width, sweep->candidate_weights, sweep->hidden_format,
                 sweep->candidate_bias, pass->from_hidden, 0);
  APPLY(GRU_BEFORE, OUTPUTS);
}

static Size sweep_needs(const void *command) {
  Room room = {0};
  lay_out_forward(command, &room);
  return room.used;
}

static void sweep_forward(const void *command, Team *team, float *scratch) {
  const Sweep *sweep = command;
  Size batch = sweep->batch, width = sweep->width, parts = sweep->command.parts;
  Forward pass = lay_out_forward(sweep, &(Room){scratch, 0});
  // Going down in time, a row may join at a step of either parity.
  for (int side = 0; side <= sweep->reversed; side++) {
    load_state(pass.hidden[side], pass.stride, sweep->hidden_in, batch, width);
  }
  if (sweep->cell == LSTM) load_state(pass.other, pass.stride, sweep->memory_in, batch, width);
  bool brief = tokens_of(sweep) * gates_of(sweep->cell) * width < BRIEF / (width + sweep->inputs);
  for (Cursor cursor = start_walk(sweep, sweep->reversed); walk_goes_on(&cursor);) {
    pass.window = next_window(cursor);
    for (Size done = 0; done < pass.window.segments; done++) {
      pass.segment = next_segment(&cursor);
      pass.opens_window = done == 0;
      team_run(team, parts, brief, forward_step, &pass);
      if (sweep->cell == GRU_BEFORE) team_run(team, parts, brief, forward_candidate, &pass);
    }
  }
  // From the rows with no steps to the longest: each lies where its last step wrote it.
  for (Size run = 0, end = batch, length = 0; end > 0; run++) {
    Size first = run < sweep->run_count ? sweep->runs[run].rows : 0;
    const float *last = pass.hidden[sweep->reversed ? 1 : length % 2];
    store_state(sweep->hidden_out, last, pass.stride, first, end, width);
    end = first;
    length += first ? sweep->runs[run].steps : 0;
  }
  if (sweep->cell == LSTM) store_state(sweep->memory_out, pass.other, pass.stride, 0, batch, width);
}
