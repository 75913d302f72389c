/* Prints the best rate of float32 operations per second that the given number of threads reach. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __AVX512F__
#define LANES 16
#else
#define LANES 8
#endif

/* Enough independent sums to hide the latency of each multiply-add. */
enum { SUMS = 12, REPEATS = 20000000, TRIES = 10 };

typedef float vector __attribute__((vector_size(4 * LANES)));

static volatile float factor = 0.5f, sink;

static void multiply_and_add(void) {
  vector sums[SUMS], operand = (vector){0} + factor;
  for (int sum = 0; sum < SUMS; sum++) sums[sum] = operand * (float)sum;
  for (int repeat = 0; repeat < REPEATS; repeat++) {
#pragma GCC unroll 12
    for (int sum = 0; sum < SUMS; sum++) sums[sum] = sums[sum] * operand + operand;
  }
  for (int sum = 0; sum < SUMS; sum++) {
    for (int lane = 0; lane < LANES; lane++) sink = sums[sum][lane];
  }
}

int main(int count, char **arguments) {
  int threads = count > 1 ? atoi(arguments[1]) : 1;
  double best = 0;
  for (int try = 0; try < TRIES; try++) {
    double start = omp_get_wtime();
#pragma omp parallel num_threads(threads)
    multiply_and_add();
    double rate = 2.0 * LANES * SUMS * REPEATS * threads / (omp_get_wtime() - start);
    best = rate > best ? rate : best;
  }
  printf("%g\n", best);
}
