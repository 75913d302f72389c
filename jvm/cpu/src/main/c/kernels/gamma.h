// The logarithm of the gamma function, and its derivative. The C library's sets a global variable.
// Each reflects what is below a half, climbs to 8, and there takes Stirling's series.
#pragma once

#define PI 3.14159265358979323846

static double log_gamma(double x) {
  if (x == __builtin_inf() || (x <= 0 && x == __builtin_floor(x))) return __builtin_inf();
  if (x == 1 || x == 2) return 0;
  if (x < 0.5) {
    double sine = __builtin_sin(PI * (x - __builtin_round(x)));
    return __builtin_log(PI / __builtin_fabs(sine)) - log_gamma(1 - x);
  }
  double climbed = 1;
  for (; x < 8; x++) climbed *= x;
  double r = 1 / (x * x), series = 1. / 12 - r * (1. / 360 - r * (1. / 1260 - r / 1680));
  return (x - 0.5) * __builtin_log(x) - x + 0.91893853320467274 + series / x -
         __builtin_log(climbed);
}

static double digamma(double x) {
  if (x < 0.5) return digamma(1 - x) - PI / __builtin_tan(PI * (x - __builtin_round(x)));
  double climbed = 0;
  for (; x < 8; x++) climbed += 1 / x;
  double r = 1 / (x * x), series = 1. / 12 - r * (1. / 120 - r * (1. / 252 - r / 240));
  return __builtin_log(x) - 0.5 / x - r * series - climbed;
}
