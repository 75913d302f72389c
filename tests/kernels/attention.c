#include "check.h"

typedef struct {
  double *result, *d_queries, *d_keys, *d_values, *weights, *slopes;
} Expected;

static double dot(const float *left, const float *right, Size width) {
  double sum = 0;
  for (Size at = 0; at < width; at++) sum += (double)left[at] * right[at];
  return sum;
}

static void attend(const Attend *self, Span span, Size query, Size head, Expected to) {
  Size depth = self->depth, width = self->width, asked = (span.query + query) * self->heads + head;
  double sum = 0, mean = 0, scale = 1 / sqrt(depth);
  for (Size key = 0; key < span.keys; key++) {
    Size age = query + span.lead - key, row = (span.key + key) * self->heads + head;
    bool seen = age >= 0 && age < self->window && (!self->present || self->present[span.key + key]);
    double score = dot(self->queries + asked * depth, self->keys + row * depth, depth);
    sum += to.weights[key] = seen ? exp(scale * score) : 0;
    to.slopes[key] = dot(self->gradient + asked * width, self->values + row * width, width);
    mean += to.weights[key] * to.slopes[key];
  }
  for (Size key = 0; key < span.keys && sum > 0; key++) {
    Size row = (span.key + key) * self->heads + head;
    double weight = to.weights[key] / sum, slope = scale * weight * (to.slopes[key] - mean / sum);
    for (Size at = 0; at < width; at++) {
      to.result[asked * width + at] += weight * self->values[row * width + at];
      to.d_values[row * width + at] += weight * self->gradient[asked * width + at];
    }
    for (Size at = 0; at < depth; at++) {
      to.d_queries[asked * depth + at] += slope * self->keys[row * depth + at];
      to.d_keys[row * depth + at] += slope * self->queries[asked * depth + at];
    }
  }
}

static void compare(const char *what, const float *values, const double *expected, Size size) {
  for (Size at = 0; at < size; at++) expect(what, values[at], expected[at], 2e-5);
}

void check_attention(void) {
  Size count = draw(1, 3), queries = 0, keys = 0;
  Attend *self = command(ATTEND, sizeof *self + count * sizeof(Span));
  for (Span *span = self->spans; span < self->spans + count; span++) {
    Size seen = draw(0, 15) ? draw(0, 40) : draw(250, 280);
    *span = (Span){queries, draw(0, 3) ? draw(0, 6) : draw(40, 55), keys, seen,
                   draw(0, 2) ? draw(0, 5) : seen};
    queries += span->queries, keys += span->keys;
  }
  self->count = count, self->heads = draw(1, 2), self->depth = draw_width(),
  self->width = draw_width();
  self->window = draw(0, 1) ? draw(1, 20) : INT32_MAX;
  Size depth = self->heads * self->depth, width = self->heads * self->width;
  self->queries = randoms(queries * depth, 2), self->keys = randoms(keys * depth, 2);
  self->values = randoms(keys * width, 1), self->gradient = randoms(queries * width, 1);
  self->d_keys = randoms(keys * depth, 1), self->d_values = randoms(keys * width, 1);
  float *present = blank(keys);
  for (Size key = 0; key < keys; key++) present[key] = draw(0, 2);
  self->present = draw(0, 1) ? present : 0;
  Expected expected = {bytes(8 * queries * width),
                       bytes(8 * queries * depth),
                       widened(self->d_keys, keys * depth),
                       widened(self->d_values, keys * width),
                       bytes(8 * keys),
                       bytes(8 * keys)};
  for (Span *span = self->spans; span < self->spans + count; span++) {
    for (Size at = 0; at < span->queries * self->heads; at++)
      attend(self, *span, at / self->heads, at % self->heads, expected);
  }
  self->result = blank(queries * depth);
  run(self);
  compare("attention's queries", self->result, expected.d_queries, queries * depth);
  compare("attention's keys", self->d_keys, expected.d_keys, keys * depth);
  compare("attention's values", self->d_values, expected.d_values, keys * width);
  self->gradient = 0, self->result = blank(queries * width);
  run(self);
  compare("attention", self->result, expected.result, queries * width);
}
