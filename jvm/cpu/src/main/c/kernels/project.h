// The product of some rows with prepared weights.
#pragma once

#include "formats.h"

static Size project_needs(const void *command) {
  const Project *self = command;
  return self->command.parts * format_needs(self->format, self->rows, self->depth);
}

// Parts split the rows if there are enough, and otherwise the panels.
static void project_part(const void *context, int part) {
  const Project *self = ((const Job *)context)->command;
  Size parts = self->command.parts, vectors = divide_up(self->width, LANES);
  bool by_rows = self->rows >= parts * FEWEST_ROWS || vectors < parts * PANEL;
  Size row = by_rows ? cut(self->rows, part, parts) : 0;
  Size end = by_rows ? cut(self->rows, part + 1, parts) : self->rows;
  Size first = by_rows ? 0 : cut(vectors, part, parts), column = first * LANES;
  Size stop = by_rows ? self->width : least(self->width, cut(vectors, part + 1, parts) * LANES);
  float *result = self->result + row * self->width + column;
  Product product = {end - row,
                     self->source + row * self->depth,
                     self->depth,
                     (Packed){self->packed, self->depth, self->width},
                     first,
                     stop - column,
                     self->bias ? self->bias + column : 0,
                     self->adds ? result : 0,
                     result,
                     self->width,
                     false,
                     0};
  Size own = part * format_needs(self->format, self->rows, self->depth);
  multiply_in(self->format, &product, ((const Job *)context)->scratch + own);
}

static void project(const void *command, Team *team, float *scratch) {
  const Project *self = command;
  bool brief = self->rows * self->depth * self->width < BRIEF;
  team_run(team, self->command.parts, brief, project_part, &(Job){command, scratch});
}
