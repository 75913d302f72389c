// Elementary functions of a vector. NaN gives NaN. The polynomials are minimax fits.
#pragma once

#include "vector.h"

// exp(x) = scale * (1 + r * rest), where scale is a power of two.
typedef struct {
  Vector scale, r, rest;
} Exponential;

INLINE Exponential split_exponential(Vector x) {
  x = clamp(x, -88.f, 89.f);  // There the scale's exponent field gives 0 and infinity.
  // Adding 1.5 * 2^23 rounds to a whole number, and leaves that in the low bits, with a bias of
  // 127.
  Vector shifted = x * 1.44269504f + 12583039.f, power = shifted - 12583039.f;
  // log(2) comes in two pieces, of which the first gives an exact product.
  Vector r = x - power * 0.693359375f + power * 2.12194440e-4f;
  Vector tail = 0.499992305f + r * (0.166671151f + r * (0.0418902968f + r * 0.008312521f));
  return (Exponential){(Vector)((Bits)shifted << 23), r, 1.f + r * tail};
}

// Within 2e-7, relatively. It is 0 below -87.3, and infinite above 88.3.
INLINE Vector exponential(Vector x) {
  Exponential parts = split_exponential(x);
  return parts.scale * (1.f + parts.r * parts.rest);
}

// The same up to float32's greatest value.
INLINE Vector wide_exponential(Vector x) {
  Mask large = x > 80;
  return exponential(pick(large, x - 1.f, x)) * pick(large, splat(2.71828183f), splat(1));
}

// Within 3e-7, relatively. With x = 2^power * m, and m near 1, log(m) is 2 atanh((m - 1) / (m +
// 1)).
INLINE Vector logarithm(Vector x) {
  Mask power = (Mask)((Bits)x - 0x3F3504F3u) >> 23;  // Those are the bits of the root of a half.
  Vector m = (Vector)((Bits)x - ((Bits)power << 23)), s = (m - 1.f) / (m + 1.f), series = splat(0);
  UNROLLED
  for (int term = 9; term > 0; term -= 2) series = series * s * s + 2.f / term;
  Vector value = __builtin_convertvector(power, Vector) * 0.69314718f + s * series;
  Vector infinity = splat(__builtin_inff());
  value = pick(x == infinity, x, pick(x == 0, -infinity, value));
  return pick(x >= 0, value, splat(__builtin_nanf("")));
}

// The last factor makes up for the rounding of 1 + x.
INLINE Vector logarithm_of_one_plus(Vector x) {
  Vector sum = 1.f + x;
  return pick(sum == 1, x, logarithm(sum) * pick(x > 1e7f, splat(1), x / (sum - 1.f)));
}

INLINE Vector exponential_minus_one(Vector x) {
  Exponential parts = split_exponential(x);
  return parts.scale * parts.r * parts.rest + (parts.scale - 1.f);
}

INLINE Vector sigmoid(Vector x) { return 1.f / (1.f + exponential(-x)); }

// Within 6e-7, relatively: a rational function, until 1 is as near as that.
INLINE Vector hyperbolic_tangent(Vector x) {
  Vector square = x * x, one = (Vector)(((Mask)x & INT32_MIN) | (Mask)splat(1));
  Vector odd = 1.f + square * (0.12912951f + square * (2.93704e-3f + square * 1.1270943e-5f));
  Vector high = 2.3759197e-2f + square * (2.366536e-4f + square * 2.4077806e-7f);
  return pick(square > 57.f, one, x * odd / (1.f + square * (0.4624619f + square * high)));
}

INLINE Vector leaky_relu(Vector x, Vector slope) {
  // With a slope of 0, minus infinity must give 0 too.
  return pick(x < 0, pick(slope == 0, slope, slope * x), x);
}

// log(1 + t) is 2 atanh(t / (2 + t)), whose series is short for t up to 1.
INLINE Vector softplus(Vector x) {
  Vector t = exponential(-absolute(x)), s = t / (2.f + t), series = splat(0);
  UNROLLED
  for (int power = 15; power > 0; power -= 2) series = series * s * s + 2.f / power;
  return at_least(splat(0), x) + s * series;
}

INLINE Vector normal_density(Vector x) { return 0.39894228f * exponential(-0.5f * x * x); }

// The normal distribution function. Its tail, over exp(-x^2 / 2), is a polynomial in t.
INLINE Vector normal_below(Vector x) {
  Vector t = 1.f / (1.f + 0.3f * absolute(x));
  Vector high = -0.0536828945f + t * (0.206352776f + t * (-0.157202713f + t * 0.0356746998f));
  Vector low = 0.120753932f + t * (0.0999136328f + t * (0.128561194f + t * high));
  Vector tail = t * (0.1196293f + t * low) * exponential(-0.5f * x * x);
  return pick(x < 0, tail, 1.f - tail);
}
