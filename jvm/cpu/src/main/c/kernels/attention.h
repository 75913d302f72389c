// Scaled dot-product attention. A strip of queries is scored against the keys that it sees, so the
// scratch grows with the length and not with its square. Backward computes the weights again.
#pragma once

#include "functions.h"
#include "product.h"
#include "sums.h"

// With fewer queries than FEW_QUERIES, copying the keys into the order of a product would not pay.
enum { QUERY_STRIP = 48, FEW_QUERIES = 4 };

// One head of one span. Every pointer is at its first row and column.
typedef struct {
  Span span;
  Size depth, width, window, key_stride, value_stride;
  float scale;
  const float *queries, *keys, *values, *present, *gradient;
  float *result, *d_keys, *d_values;
} Head;

// The keys from `first` up to `end`.
typedef struct {
  Size first, end;
} Seen;

// What some queries see between them.
INLINE Seen seen_by(const Head *head, Size query, Size queries) {
  Size end = least(head->span.keys, query + queries + head->span.lead);
  return (Seen){least(end, most(0, query + head->span.lead - head->window + 1)), end};
}

// Turns the scores of the keys in `all` into odds, which are 0 outside `own`. It gives the factor
// that makes those weights.
static float odds_of_keys(const Head *head, float *scores, Seen all, Seen own) {
  Size count = all.end - all.first;
  Vector hidden = splat(-__builtin_inff()), tops = hidden;
  Size at = 0, plain = head->present || own.first > all.first ? 0 : own.end - all.first;
  for (; at + LANES <= plain; at += LANES) tops = at_least(tops, load(scores + at));
  for (; at < count; at += LANES) {
    Mask keys = lane_numbers() + (int32_t)(all.first + at);
    Mask shown = (keys >= (int32_t)own.first) & (keys < (int32_t)own.end);
    if (head->present) shown &= load_some(head->present + all.first + at, count - at) != 0;
    Vector score = pick(shown, load(scores + at), hidden);
    store(scores + at, score);
    tops = at_least(tops, score);
  }
  float top = largest_lane(tops), shift = top == hidden[0] ? 0 : top, scale = head->scale;
  double total = 0;
  for (at = 0; at < count;) {
    Vector sum = splat(0);
    for (Size end = least(count, at + BLOCK_TERMS); at < end; at += LANES) {
      Vector odds = exponential((load(scores + at) - shift) * scale);
      store(scores + at, odds);
      sum += odds;
    }
    total += total_of_lanes(sum);
  }
  return total == 0 ? 0 : 1 / (float)total;
}

INLINE void scale_floats(float *values, Size count, float factor) {
  for (Size at = 0; at < count; at += LANES)
    store_some(values + at, load_some(values + at, count - at) * factor, count - at);
}

static void weigh_keys(const Head *head, float *scores, Seen all, Seen own) {
  scale_floats(scores, round_up(all.end - all.first, LANES), odds_of_keys(head, scores, all, own));
}

// Turns the gradient of a query's weights into that of its scores.
static void through_softmax(const Head *head, const float *weights, float *slopes, Size count) {
  Doubles sums = {0};
  for (Size at = 0; at < count; at += LANES)
    sums += widen(load(weights + at) * load_some(slopes + at, count - at));
  float mean = sum_of_lanes(sums);
  for (Size at = 0; at < count; at += LANES) {
    Vector slope = load_some(slopes + at, count - at) - mean;
    store(slopes + at, load(weights + at) * slope * head->scale);
  }
}

// One query at a time, with the keys and values where they lie.

static void dot_rows(const float *vector, const float *rows, Size count, Size width, Size stride,
                     float *result) {
  for (Size row = 0; row < count; row++, rows += stride) {
    Vector sum = splat(0);
    for (Size at = 0; at < width; at += LANES)
      sum += load_some(vector + at, width - at) * load_some(rows + at, width - at);
    result[row] = total_of_lanes(sum);
  }
}

static void mix_rows(const float *weights, const float *rows, Size count, Size width, Size stride,
                     float *result) {
  for (Size at = 0; at < width; at += LANES) {
    Doubles total = {0};
    for (Size first = 0; first < count; first += BLOCK_TERMS) {
      Vector sum = splat(0);
      for (Size row = first; row < least(count, first + BLOCK_TERMS); row++)
        sum += weights[row] * load_some(rows + row * stride + at, width - at);
      total += widen(sum);
    }
    store_some(result + at, narrow(total), width - at);
  }
}

static void add_to_rows(const float *weights, const float *vector, Size count, Size width,
                        Size stride, float *rows) {
  for (Size row = 0; row < count; row++, rows += stride) {
    for (Size at = 0; at < width; at += LANES) {
      Vector term = weights[row] * load_some(vector + at, width - at);
      store_some(rows + at, load_some(rows + at, width - at) + term, width - at);
    }
  }
}

static void attend_one(const Head *head, Size query, float *weights, float *slopes) {
  Seen seen = seen_by(head, query, 1);
  Size count = seen.end - seen.first, depth = head->depth, width = head->width;
  Size key_stride = head->key_stride, value_stride = head->value_stride;
  Size key = seen.first * key_stride, value = seen.first * value_stride;
  const float *asked = head->queries + query * key_stride;
  dot_rows(asked, head->keys + key, count, depth, key_stride, weights);
  weigh_keys(head, weights, seen, seen);
  if (!head->gradient) {
    float *result = head->result + query * value_stride;
    mix_rows(weights, head->values + value, count, width, value_stride, result);
    return;
  }
  const float *gradient = head->gradient + query * value_stride;
  dot_rows(gradient, head->values + value, count, width, value_stride, slopes);
  through_softmax(head, weights, slopes, count);
  mix_rows(slopes, head->keys + key, count, depth, key_stride, head->result + query * key_stride);
  add_to_rows(slopes, asked, count, depth, key_stride, head->d_keys + key);
  add_to_rows(weights, gradient, count, width, value_stride, head->d_values + value);
}

// A strip of queries at a time, by products.

// A matrix in scratch, from any of whose columns whole vectors can be read.
typedef struct {
  float *at;
  Size stride;
} Sheet;

INLINE Sheet take_sheet(Room *room, Size rows, Size width) {
  Size stride = odd_stride(width);
  return (Sheet){take(room, rows * stride + LANES), stride};
}

INLINE Sheet sheet_from(Sheet sheet, Size row, Size column) {
  return (Sheet){sheet.at + row * sheet.stride + column, sheet.stride};
}

static void fill_sheet(Sheet sheet, Strided source, Size rows, Size width) {
  for (Size at = 0; at < width; at += LANES)
    pack_vector(from(source, 0, at), rows, width - at, sheet.at + at, LANES, sheet.stride);
}

static void multiply_sheet(Size rows, Size depth, Size width, Strided left, Sheet right, bool adds,
                           float *result, Size stride) {
  for (Size column = 0; column < width; column += PANEL * LANES) {
    for (Size k = 0; k < depth; k += BLOCK_TERMS) {
      multiply_block(&(Block){.rows = rows,
                              .depth = least(BLOCK_TERMS, depth - k),
                              .columns = least(PANEL * LANES, width - column),
                              .left = from(left, 0, k),
                              .panel = sheet_from(right, k, column).at,
                              .panel_stride = right.stride,
                              .addend = adds || k ? result + column : 0,
                              .result = result + column,
                              .stride = stride});
    }
  }
}

// `mixed` holds what the strip's weights or slopes mix: the values forward, and the keys backward.
typedef struct {
  Sheet weights, slopes, keys_across, values_across, mixed, strip;
} Sheets;

static Sheets take_sheets(Room *room, const Attend *self, Span span) {
  Size rows = least(QUERY_STRIP, span.queries), widest = most(self->depth, self->width);
  Size strips = span.queries >= FEW_QUERIES, backward = self->gradient != 0;
  Sheets sheets;
  sheets.weights = take_sheet(room, rows, span.keys);
  sheets.slopes = take_sheet(room, backward * rows, span.keys);
  sheets.keys_across = take_sheet(room, strips * self->depth, span.keys);
  sheets.values_across = take_sheet(room, strips * backward * self->width, span.keys);
  sheets.mixed = take_sheet(room, strips * span.keys, backward ? self->depth : self->width);
  sheets.strip = take_sheet(room, strips * backward * rows, widest);
  return sheets;
}

INLINE bool all_finite(const float *rows, Size count, Size width, Size stride) {
  Mask found = {0};
  for (Size row = 0; row < count; row++) {
    for (Size at = 0; at < width; at += LANES) {
      Vector value = load_some(rows + row * stride + at, width - at);
      found |= value - value != 0;
    }
  }
  return total_of_lanes(one_if(found)) == 0;
}

// Gives false if it did not finish: a weight of 0 may have met a value that is not finite.
static bool attend_strip(const Head *head, Sheets sheets, Size query, Size rows) {
  Seen seen = seen_by(head, query, rows);
  Size count = seen.end - seen.first, depth = head->depth, width = head->width;
  Size key_stride = head->key_stride, value_stride = head->value_stride;
  Size stride = sheets.weights.stride;
  if (count == 0) return false;
  float *weights = sheets.weights.at, *slopes = sheets.slopes.at;
  Strided asked = {head->queries + query * key_stride, key_stride, 1};
  Sheet mixed = sheet_from(sheets.mixed, seen.first, 0);
  multiply_sheet(rows, depth, count, asked, sheet_from(sheets.keys_across, 0, seen.first), false,
                 weights, stride);
  if (!head->gradient) {
    float *result = head->result + query * value_stride, factors[QUERY_STRIP];
    for (Size row = 0; row < rows; row++)
      factors[row] =
          odds_of_keys(head, weights + row * stride, seen, seen_by(head, query + row, 1));
    multiply_sheet(rows, count, width, (Strided){weights, stride, 1}, mixed, false, result,
                   value_stride);
    for (Size row = 0; row < rows; row++)
      scale_floats(result + row * value_stride, width, factors[row]);
    return all_finite(result, rows, width, value_stride);
  }
  for (Size row = 0; row < rows; row++)
    weigh_keys(head, weights + row * stride, seen, seen_by(head, query + row, 1));
  Strided gradient = {head->gradient + query * value_stride, value_stride, 1};
  multiply_sheet(rows, width, count, gradient, sheet_from(sheets.values_across, 0, seen.first),
                 false, slopes, stride);
  for (Size row = 0; row < rows; row++)
    through_softmax(head, weights + row * stride, slopes + row * stride, count);
  multiply_sheet(rows, count, depth, (Strided){slopes, stride, 1}, mixed, false,
                 head->result + query * key_stride, key_stride);
  fill_sheet(sheets.strip, asked, rows, depth);
  multiply_sheet(count, rows, depth, (Strided){slopes, 1, stride}, sheets.strip, true,
                 head->d_keys + seen.first * key_stride, key_stride);
  fill_sheet(sheets.strip, gradient, rows, width);
  multiply_sheet(count, rows, width, (Strided){weights, 1, stride}, sheets.strip, true,
                 head->d_values + seen.first * value_stride, value_stride);
  return true;
}

static void attend_head(const Head *head, Sheets sheets) {
  Size queries = head->span.queries, keys = head->span.keys;
  bool strips = queries >= FEW_QUERIES;
  if (strips) {
    fill_sheet(sheets.keys_across, (Strided){head->keys, 1, head->key_stride}, head->depth, keys);
    if (head->gradient) {
      Strided across = {head->values, 1, head->value_stride};
      fill_sheet(sheets.values_across, across, head->width, keys);
      fill_sheet(sheets.mixed, (Strided){head->keys, head->key_stride, 1}, keys, head->depth);
    } else {
      fill_sheet(sheets.mixed, (Strided){head->values, head->value_stride, 1}, keys, head->width);
    }
  }
  for (Size query = 0; query < queries; query += QUERY_STRIP) {
    Size rows = least(QUERY_STRIP, queries - query);
    if (strips && attend_strip(head, sheets, query, rows)) continue;
    for (Size row = 0; row < rows; row++)
      attend_one(head, query + row, sheets.weights.at, sheets.slopes.at);
  }
}

static Head head_of(const Attend *self, Span span, Size number) {
  Size key_stride = self->heads * self->depth, value_stride = self->heads * self->width;
  Size query = span.query * key_stride + number * self->depth;
  Size answer = span.query * value_stride + number * self->width;
  Size key = span.key * key_stride + number * self->depth;
  Size value = span.key * value_stride + number * self->width;
  bool backward = self->gradient;
  return (Head){span,
                self->depth,
                self->width,
                self->window,
                key_stride,
                value_stride,
                1 / __builtin_sqrt(self->depth),
                self->queries + query,
                self->keys + key,
                self->values + value,
                self->present ? self->present + span.key : 0,
                backward ? self->gradient + answer : 0,
                self->result + (backward ? query : answer),
                backward ? self->d_keys + key : 0,
                backward ? self->d_values + value : 0};
}

static Size attend_part_needs(const Attend *self) {
  Size need = 0;
  for (Size at = 0; at < self->count; at++) {
    Room room = {0, 0};
    take_sheets(&room, self, self->spans[at]);
    need = most(need, room.used);
  }
  return need;
}

static Size attend_needs(const void *command) {
  return ((const Command *)command)->parts * attend_part_needs(command);
}

// The heads of all spans are dealt out in turn, since spans differ in size.
static void attend_part(const void *context, int part) {
  const Job *job = context;
  const Attend *self = job->command;
  float *scratch = job->scratch + (part ? part * attend_part_needs(self) : 0);
  for (Size item = part; item < self->count * self->heads; item += self->command.parts) {
    Span span = self->spans[item / self->heads];
    Head head = head_of(self, span, item % self->heads);
    attend_head(&head, take_sheets(&(Room){scratch, 0}, self, span));
  }
}

IN_PARTS(attend)
