// A cell's backward pass. Each step finds its gates' gradients and carries them to the state. After
// a window of tokens, while those are still in cache, they give the input's and the weights'.
// What the forward pass saved is only read, so this can run any number of times.
#pragma once

#include "cells.h"
#include "matmul.h"
#include "segments.h"
#include "sweep.h"

enum { PARAMETERS = 4 };

typedef struct {
  const Sweep *sweep;
  Window window;
  Segment segment;
  bool first_window;
  // The gradients of Forward's states, as [batch, stride].
  float *hidden, *other;
  Size stride;
  // The gradients of the two products, as [window, sums_stride]. Only a reset-after GRU's differ.
  float *input_sums, *hidden_sums;
  Size sums_stride;
  float *packing;  // The scratch of the products, `packing_size` for each part.
  Size packing_size;
  LongSums parameters[PARAMETERS];
} Backward;

static Size count_windows(const Sweep *sweep) {
  Size windows = 0;
  for (Cursor cursor = start_walk(sweep, !sweep->reversed); walk_goes_on(&cursor); windows++) {
    for (Size left = next_window(cursor).segments; left > 0; left--) next_segment(&cursor);
  }
  return windows;
}

INLINE Size packing_needs(Format format, Size tokens, Size sums, Size width) {
  return most(format_needs(format, tokens, sums), unpacked_needs(format, tokens, width));
}

static Backward lay_out_backward(const Sweep *sweep, Room *room) {
  Size sums = gates_of(sweep->cell) * sweep->width, window = least(sweep->window, tokens_of(sweep));
  Backward pass = {
      .sweep = sweep,
      .stride = odd_stride(sweep->width),
      .sums_stride = odd_stride(sums),
      .parameters = {{sweep->d_input_weights, 0, sums * sweep->inputs},
                     {sweep->d_hidden_weights, 0, sums * sweep->width},
                     {sweep->d_input_bias, 0, sums},
                     {sweep->d_hidden_bias, 0, sums}},
  };
  pass.hidden = take(room, sweep->batch * pass.stride);
  pass.other = take(room, has_other_state(sweep->cell) ? sweep->batch * pass.stride : 0);
  pass.input_sums = take(room, window * pass.sums_stride);
  pass.hidden_sums =
      sweep->cell == GRU_AFTER ? take(room, window * pass.sums_stride) : pass.input_sums;
  pass.packing_size = most(packing_needs(sweep->input_format, window, sums, sweep->inputs),
                           packing_needs(sweep->hidden_format, window, sums, sweep->width));
  pass.packing = take(room, sweep->command.parts * pass.packing_size);
  if (is_long(count_windows(sweep))) {
    for (int at = 0; at < PARAMETERS; at++) {
      pass.parameters[at].totals = (double *)take(room, 2 * pass.parameters[at].size);
    }
  }
  return pass;
}

// `reset` is for the second half of a reset-before GRU's step.
INLINE void find_gates(const Backward *pass, Units units, CellKind cell, bool reset) {
  const Sweep *sweep = pass->sweep;
  Size width = sweep->width, padded = round_up(width, LANES), gates = gates_of(cell);
  float alpha = sweep->alpha;
  for (Size row = 0; row < pass->segment.rows; row++) {
    Size token = pass->segment.token + row;
    Size state = (pass->segment.row + row) * pass->stride + units.unit;
    Size sums = (token - pass->window.token) * pass->sums_stride + units.unit;
    float *fields = sweep->saved + token * fields_of(cell) * padded + units.unit;
    const float *d_y = sweep->y + token * sweep->y_stride + units.unit;
    float *hidden = pass->hidden + state;
    float *other = pass->other + state;
    float *input_sums = pass->input_sums + sums, *hidden_sums = pass->hidden_sums + sums;
    for (Size at = 0; at < units.count; at += LANES) {
      Saved saved = {fields + at, padded, true};
      Size count = units.count - at;
      Vector d[4], d_h = load(hidden + at);
      if (reset) {
        store(hidden + at,
              d_h + gru_reset_backward(saved, OLD_HIDDEN, load_some(other + at, count), d));
        store_some(input_sums + at, d[0], count);
        continue;
      }
      d_h += load_some(d_y + at, count);
      if (cell == LSTM) {
        lstm_backward(saved, d_h, (Vector *)(other + at), d);
      } else if (gates == 3) {
        store(hidden + at, gru_output_backward(saved, d_h, d));
      } else {
        plain_backward(cell, alpha, saved, d_h, d);
      }
      if (cell == GRU_AFTER) {
        store_some(hidden_sums + 2 * width + at, gru_reset_backward(saved, RECALLED, d[2], d),
                   count);
        store_some(hidden_sums + width + at, d[1], count);
        store_some(hidden_sums + at, d[0], count);
      }
      UNROLLED
      for (int gate = cell == GRU_BEFORE; gate < gates; gate++) {
        store_some(input_sums + gate * width + at, d[gate], count);
      }
    }
  }
}

static void backward_gates(const void *context, int part) {
  const Backward *pass = context;
  Units units = units_of(pass->sweep->width, part, pass->sweep->command.parts);
  switch ((CellKind)pass->sweep->cell) {
      // clang-format off
    case LSTM: find_gates(pass, units, LSTM, false); break;
    case GRU_AFTER: find_gates(pass, units, GRU_AFTER, false); break;
    case GRU_BEFORE: find_gates(pass, units, GRU_BEFORE, false); break;
    case RNN_TANH: find_gates(pass, units, RNN_TANH, false); break;
    case RNN_RELU: find_gates(pass, units, RNN_RELU, false); break;
    case RNN_SIGMOID: find_gates(pass, units, RNN_SIGMOID, false); break;
      // clang-format on
  }
}

// Carries the segment's gradients of some gates, from `first_gate`, to some units of a state.
static void carry(const Backward *pass, int part, Units units, Size first_gate, Size gates,
                  const float *weights, bool adds, float *state) {
  Size width = pass->sweep->width, row = pass->segment.token - pass->window.token;
  float *result = state + pass->segment.row * pass->stride + units.unit;
  // The next segment is about as large as this one, and lies next to it.
  Size rows = pass->segment.rows, token = pass->segment.token;
  Size next = pass->sweep->reversed ? token + rows : most(0, token - rows);
  Size end = pass->sweep->reversed ? least(next + rows, tokens_of(pass->sweep)) : token;
  Errand saved = saved_by(pass->sweep, units, next, first_gate ? 0 : end - next);
  Product product = {pass->segment.rows,
                     pass->hidden_sums + row * pass->sums_stride + first_gate * width,
                     pass->sums_stride,
                     (Packed){weights, gates * width, round_up(width, LANES)},
                     units.first,
                     units.vectors * LANES,
                     0,
                     adds ? result : 0,
                     result,
                     pass->stride,
                     pass->segment.step % 2,
                     &saved};
  multiply_in(pass->sweep->hidden_format, &product, pass->packing + part * pass->packing_size);
}

static void backward_candidate(const void *context, int part) {
  const Backward *pass = context;
  Units units = units_of(pass->sweep->width, part, pass->sweep->command.parts);
  carry(pass, part, units, 2, 1, pass->sweep->candidate_weights, false, pass->other);
  find_gates(pass, units, GRU_BEFORE, true);
}

static void backward_state(const void *context, int part) {
  const Backward *pass = context;
  const Sweep *sweep = pass->sweep;
  Size gates = gates_of(sweep->cell);
  carry(pass, part, units_of(sweep->width, part, sweep->command.parts), 0,
        sweep->cell == GRU_BEFORE ? 2 : gates, sweep->hidden_weights, gates == 3, pass->hidden);
}

// Adds the window's share to the rows from `first` up to `end` of a weight's gradient.
static void add_outer_products(const Backward *pass, int part, Format format, const float *sums,
                               Size first, Size end, const float *factor, Size stride, Size width,
                               float *result) {
  if (first >= end) return;
  multiply_unpacked(format, end - first, pass->window.tokens, width,
                    (Strided){sums + first, 1, pass->sums_stride},
                    (Strided){factor + pass->window.token * stride, stride, 1}, !pass->first_window,
                    result + first * width, pass->packing + part * pass->packing_size);
}

static void backward_window(const void *context, int part) {
  const Backward *pass = context;
  const Sweep *sweep = pass->sweep;
  Size parts = sweep->command.parts, width = sweep->width, inputs = sweep->inputs;
  Size sums = gates_of(sweep->cell) * width, tokens = pass->window.tokens;
  if (sweep->d_x) {
    Units units = units_of(inputs, part, parts);
    float *result = sweep->d_x + pass->window.token * inputs + units.unit;
    Product product = {tokens,
                       pass->input_sums,
                       pass->sums_stride,
                       (Packed){sweep->input_weights, sums, round_up(inputs, LANES)},
                       units.first,
                       units.count,
                       0,
                       sweep->adds ? result : 0,
                       result,
                       inputs,
                       false,
                       0};
    multiply_in(sweep->input_format, &product, pass->packing + part * pass->packing_size);
  }
  Size first = cut(sums, part, parts), end = cut(sums, part + 1, parts);
  Size padded = round_up(width, LANES), stride = fields_of(sweep->cell) * padded;
  Size split = sweep->cell == GRU_BEFORE ? 2 * width : sums;
  add_outer_products(pass, part, sweep->input_format, pass->input_sums, first, end, sweep->x,
                     inputs, inputs, sweep->d_input_weights);
  add_outer_products(pass, part, sweep->hidden_format, pass->hidden_sums, first, least(end, split),
                     sweep->saved, stride, width, sweep->d_hidden_weights);
  if (split < sums) {
    add_outer_products(pass, part, sweep->hidden_format, pass->hidden_sums, most(first, split), end,
                       sweep->saved + RECALLED * padded, stride, width, sweep->d_hidden_weights);
  }
  sum_block_of_rows(pass->input_sums + first, pass->sums_stride, tokens, end - first,
                    !pass->first_window, sweep->d_input_bias + first);
  if (sweep->cell == GRU_AFTER) {
    sum_block_of_rows(pass->hidden_sums + first, pass->sums_stride, tokens, end - first,
                      !pass->first_window, sweep->d_hidden_bias + first);
  } else {
    copy_floats(sweep->d_hidden_bias + first, sweep->d_input_bias + first, end - first);
  }
}

static Size sweep_backward_needs(const void *command) {
  Room room = {0};
  lay_out_backward(command, &room);
  return room.used;
}

// The window is at most BLOCK_TERMS.
static void sweep_backward(const void *command, Team *team, float *scratch) {
  const Sweep *sweep = command;
  Size batch = sweep->batch, width = sweep->width, parts = sweep->command.parts, windows = 0;
  Backward pass = lay_out_backward(sweep, &(Room){scratch, 0});
  load_state(pass.hidden, pass.stride, sweep->hidden_in, batch, width);
  if (sweep->cell == LSTM) load_state(pass.other, pass.stride, sweep->memory_in, batch, width);
  for (Cursor cursor = start_walk(sweep, !sweep->reversed); walk_goes_on(&cursor);) {
    pass.window = next_window(cursor);
    pass.first_window = windows++ == 0;
    for (Size done = 0; done < pass.window.segments; done++) {
      pass.segment = next_segment(&cursor);
      team_run(team, parts, false, backward_gates, &pass);
      if (sweep->cell == GRU_BEFORE) team_run(team, parts, false, backward_candidate, &pass);
      team_run(team, parts, false, backward_state, &pass);
    }
    team_run(team, parts, false, backward_window, &pass);
    for (int at = 0; at < PARAMETERS; at++) {
      block_added(pass.parameters[at], windows, !walk_goes_on(&cursor));
    }
  }
  for (int at = 0; !windows && at < PARAMETERS; at++) {
    clear_floats(pass.parameters[at].sums, pass.parameters[at].size);
  }
  store_state(sweep->hidden_out, pass.hidden, pass.stride, 0, batch, width);
  if (sweep->cell == LSTM) store_state(sweep->memory_out, pass.other, pass.stride, 0, batch, width);
}
