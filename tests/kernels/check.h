// Runs the CPU's kernels on random shapes, with no Java, beside plain loops in double precision.
// Every array has an allocation of its exact size, so that a sanitizer sees any stray access.
#pragma once

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"

extern const Kernels checked_kernels;

// From `low` to `high`, both included.
Size draw(Size low, Size high);

// A width that is small, or next to a multiple of a vector or of a panel.
Size draw_width(void);

// These last until the end of the case.
void *bytes(Size size);
float *randoms(Size size, float spread);
float *blank(Size size);  // NaN
double *widened(const float *values, Size size);

// A zeroed command of `size` bytes, in a random number of parts.
void *command(Kind kind, Size size);
void run(void *command);

// Ends the program unless the value is within `tolerance` of what is expected, or of 1 times that.
void expect(const char *what, double value, double expected, double tolerance);

// Float32 or bfloat16. It also draws whether AMX is used.
Format draw_format(void);

float *pack(Format format, Size depth, Size gates, Size width, Strided source);

void check_products(void);
void check_int8(void);
void check_sweep(void);
void check_rows(void);
void check_formula(void);
void check_attention(void);
void check_log_matmul(void);
