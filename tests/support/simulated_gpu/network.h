// cuDNN's recurrent networks, from their equations, one sequence at a time in float64.
#pragma once

#include <cudnn.h>

#include <cmath>
#include <deque>
#include <vector>

#include "device.h"

struct Network {
  cudnnRNNMode_t mode;
  int inputs, width, projected, layers, directions, bits;
  bool persistent;

  bool operator==(const Network &) const = default;
  int gates() const { return mode == CUDNN_LSTM ? 4 : mode == CUDNN_GRU ? 3 : 1; }
  int depth() const { return layers * directions; }

  // The shape of linear layer `id` of a cell. One that does not exist has no rows.
  int rows(int id) const { return id < 8 ? width : projected < width ? projected : 0; }
  int columns(int cell, int id) const {
    if (id >= gates()) return id == 8 ? width : projected;
    return cell < directions ? inputs : directions * projected;
  }

  // The layout of the weight space, in floats. It is unlike the real one, so that it can only be
  // learned by asking: last cell first, with gaps, and the state's gates in reverse.
  size_t cell_size(int cell) const { return matrix_within(cell, 8) + rows(8) * width + 5; }
  size_t start(int cell) const {
    return cell + 1 < depth() ? start(cell + 1) + cell_size(cell + 1) : 3;
  }
  size_t size() const { return start(0) + cell_size(0); }
  size_t bias(int cell, int id) const { return start(cell) + id * (width + 1); }
  size_t matrix(int cell, int id) const { return start(cell) + matrix_within(cell, id); }
  size_t matrix_within(int cell, int id) const {
    size_t first = 2 * gates() * (width + 1), input = size_t(width) * columns(cell, 0);
    if (id < gates()) return first + id * input;
    return first + gates() * input + (id == 8 ? gates() : 2 * gates() - 1 - id) * width * projected;
  }
};

// Arithmetic on vectors that can be run backward.
class Tape {
 public:
  struct Vector {
    std::vector<double> value, slope;
  };

  Tape(const Network &network, const float *weights, double *weight_slopes)
      : network(network), weights(weights), weight_slopes(weight_slopes) {}

  // Null means zeros.
  Vector *read(const float *values, size_t start, int size) {
    Vector *result = blank(size);
    for (int at = 0; values && at < size; at++) result->value[at] = values[start + at];
    return result;
  }

  // Replaces h, and an LSTM's c, by their values after a step.
  void step(int cell, Vector *x, Vector *&h, Vector *&c) {
    auto from_input = [&](int gate) { return linear(cell, gate, x); };
    auto from_state = [&](int gate) { return linear(cell, network.gates() + gate, h); };
    auto both = [&](int gate) { return add(from_input(gate), from_state(gate)); };
    if (network.mode == CUDNN_LSTM) {
      c = add(multiply(sigmoid(both(1)), c), multiply(sigmoid(both(0)), tanh(both(2))));
      Vector *shown = multiply(sigmoid(both(3)), tanh(c));
      h = network.rows(8) ? linear(cell, 8, shown) : shown;
    } else if (network.mode == CUDNN_GRU) {
      Vector *fresh = tanh(add(from_input(2), multiply(sigmoid(both(0)), from_state(2))));
      Vector *keep = sigmoid(both(1));
      h = add(multiply(keep, h), multiply(complement(keep), fresh));
    } else {
      h = network.mode == CUDNN_RNN_TANH ? tanh(both(0)) : relu(both(0));
    }
  }

  Vector *concatenate(Vector *left, Vector *right) {
    Vector *result = blank(0);
    for (Vector *part : {left, right}) {
      size_t start = result->value.size();
      result->value.insert(result->value.end(), part->value.begin(), part->value.end());
      rules.push_back([=] {
        for (size_t at = 0; at < part->value.size(); at++) {
          part->slope[at] += result->slope[start + at];
        }
      });
    }
    result->slope.resize(result->value.size());
    return result;
  }

  void backward() {
    for (auto rule = rules.rbegin(); rule != rules.rend(); rule++) (*rule)();
  }

 private:
  // A function's value, and its slope for each argument.
  struct Point {
    double value, left, right = 0;
  };

  Vector *blank(size_t size) {
    return &vectors.emplace_back(std::vector<double>(size), std::vector<double>(size));
  }

  Vector *map(Vector *x, Vector *y, Point (*function)(double, double)) {
    Vector *result = blank(x->value.size());
    for (size_t at = 0; at < x->value.size(); at++) {
      result->value[at] = function(x->value[at], y->value[at]).value;
    }
    rules.push_back([=] {
      for (size_t at = 0; at < x->value.size(); at++) {
        Point point = function(x->value[at], y->value[at]);
        x->slope[at] += point.left * result->slope[at];
        y->slope[at] += point.right * result->slope[at];
      }
    });
    return result;
  }

#define FUNCTION(...) [](double x, [[maybe_unused]] double y) -> Point { return {__VA_ARGS__}; }
  Vector *add(Vector *x, Vector *y) { return map(x, y, FUNCTION(x + y, 1, 1)); }
  Vector *multiply(Vector *x, Vector *y) { return map(x, y, FUNCTION(x * y, y, x)); }
  Vector *complement(Vector *x) { return map(x, x, FUNCTION(1 - x, -1)); }
  Vector *relu(Vector *x) { return map(x, x, FUNCTION(x < 0 ? 0 : x, x > 0 ? 1. : 0.)); }
  Vector *tanh(Vector *x) { return map(x, x, FUNCTION(std::tanh(x), std::pow(std::cosh(x), -2))); }
  Vector *sigmoid(Vector *x) {
    return map(x, x, FUNCTION(1 / (1 + std::exp(-x)), 1 / (2 + 2 * std::cosh(x))));
  }
#undef FUNCTION

  Vector *linear(int cell, int id, Vector *x) {
    size_t rows = network.rows(id), columns = x->value.size();
    size_t matrix = network.matrix(cell, id), bias = network.bias(cell, id);
    Vector *result = blank(rows);
    for (size_t row = 0; row < rows; row++) {
      double sum = id < 8 ? weights[bias + row] : 0;
      for (size_t at = 0; at < columns; at++) {
        float weight = weights[matrix + row * columns + at];
        sum += x->value[at] * (network.bits < 23 ? rounded(weight, network.bits) : weight);
      }
      result->value[row] = sum;
    }
    rules.push_back([=, this] {
      for (size_t row = 0; row < rows; row++) {
        double slope = result->slope[row];
        if (id < 8) weight_slopes[bias + row] += slope;
        for (size_t at = 0; at < columns; at++) {
          x->slope[at] += slope * weights[matrix + row * columns + at];
          weight_slopes[matrix + row * columns + at] += slope * x->value[at];
        }
      }
    });
    return result;
  }

  const Network &network;
  const float *weights;
  double *weight_slopes;
  std::deque<Vector> vectors;
  std::vector<std::function<void()>> rules;
};

// One sequence's way through every layer.
struct Passage {
  std::vector<Tape::Vector *> x, y, first_h, first_c, last_h, last_c;

  Passage(const Network &network, Tape &tape, std::vector<Tape::Vector *> steps,
          std::vector<Tape::Vector *> h, std::vector<Tape::Vector *> c)
      : x(steps), y(steps), first_h(h), first_c(c), last_h(h), last_c(c) {
    for (int layer = 0; layer < network.layers; layer++) {
      std::vector below = y;
      for (int side = 0; side < network.directions; side++) {
        int cell = layer * network.directions + side;
        for (size_t done = 0; done < x.size(); done++) {
          size_t time = side ? x.size() - 1 - done : done;
          tape.step(cell, below[time], last_h[cell], last_c[cell]);
          y[time] = side ? tape.concatenate(y[time], last_h[cell]) : last_h[cell];
        }
      }
    }
  }
};
