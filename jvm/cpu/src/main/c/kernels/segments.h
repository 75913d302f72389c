// Walks through a packed batch in either direction of time.
#pragma once

#include "vector.h"

// Adjacent rows of one step: all the live ones, unless they are more than a window.
typedef struct {
  Size step, row, rows, token;
} Segment;

// The next segment starts at `token` or, going down, ends there.
typedef struct {
  const Sweep *sweep;
  bool down;
  Size token, run;
} Cursor;

// Some segments that follow one another, and so have adjacent tokens.
typedef struct {
  Size token, tokens, segments;
} Window;

INLINE Size end_of(Run run) { return run.start + run.steps * run.rows; }

INLINE Size tokens_of(const Sweep *sweep) {
  return sweep->run_count ? end_of(sweep->runs[sweep->run_count - 1]) : 0;
}

INLINE Cursor start_walk(const Sweep *sweep, bool down) {
  return (Cursor){sweep, down, down ? tokens_of(sweep) : 0, down ? sweep->run_count - 1 : 0};
}

INLINE bool walk_goes_on(const Cursor *cursor) {
  return 0 <= cursor->run && cursor->run < cursor->sweep->run_count;
}

static Segment next_segment(Cursor *cursor) {
  Run run = cursor->sweep->runs[cursor->run];
  uint32_t offset = cursor->token - cursor->down - run.start;
  Size step = offset / (uint32_t)run.rows, row = offset % (uint32_t)run.rows;
  Size left = cursor->down ? row + 1 : run.rows - row, window = cursor->sweep->window;
  Size rows = left <= window ? left : left / divide_up(left, window);
  Segment segment = {run.step + step, cursor->down ? left - rows : row, rows,
                     cursor->token - (cursor->down ? rows : 0)};
  cursor->token += cursor->down ? -rows : rows;
  if (cursor->token == (cursor->down ? run.start : end_of(run)))
    cursor->run += cursor->down ? -1 : 1;
  return segment;
}

// The segments from the cursor on that fit in the sweep's window: one at least.
static Window next_window(Cursor cursor) {
  Window window = {cursor.token, 0, 0};
  while (walk_goes_on(&cursor)) {
    Segment segment = next_segment(&cursor);
    if (window.tokens + segment.rows > cursor.sweep->window) break;
    window.token = least(window.token, segment.token);
    window.tokens += segment.rows;
    window.segments++;
  }
  return window;
}

// The units that one part of a sweep works on. `first` counts vectors.
typedef struct {
  Size first, vectors, unit, count;
} Units;

INLINE Units units_of(Size width, Size part, Size parts) {
  Size all = divide_up(width, LANES), first = parts > 1 ? cut(all, part, parts) : 0;
  Size vectors = parts > 1 ? cut(all, part + 1, parts) - first : all;
  return (Units){first, vectors, first * LANES, least(vectors * LANES, width - first * LANES)};
}

// Copies rows of a state. The rows of scratch are whole vectors, with zeros after the last unit.
static void load_state(float *scratch, Size stride, const float *state, Size rows, Size width) {
  for (Size row = 0; row < rows; row++)
    load_floats(scratch + row * stride, state + row * width, width);
}

static void store_state(float *state, const float *scratch, Size stride, Size first, Size end,
                        Size width) {
  for (Size row = first; row < end; row++) {
    copy_floats(state + row * width, scratch + row * stride, width);
  }
}
