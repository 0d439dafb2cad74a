// What the two screens for the nearest centre share. docs/cuda-kernels.md proves the bound.
//
// Rows and centres are moved into a frame, x = (row - origin) * scale, where a typical length is 16. With
// h(v) = |v|^2 / 2, half the squared distance is h(x) + h(c) - x.c. A screen computes the *score*
// (h(c) - m(c)) - x.c in low precision, with an error under m(x) + m(c), where m is the *margin*. So
//
//     h(x) + score - m(x)  <=  half the squared distance  <=  h(x) + score + m(x) + 2 m(c).
//
// Each centre pays for its own length, so one far centre does not put every row in doubt.
#include "frame.cuh"

// A row longer than 2^13 is not screened: its margin would leave every centre in the running. A centre longer
// than 2^15 gets a score that no screened row can have less than, and an infinite margin, so nothing
// overflows.
CONSTANT float FAR_ROW = 0x1p25f, FAR_CENTER = 0x1p29f, FAR_SCORE = 0x1p26f;
CONSTANT float NO_SCORE = 0x1p100f;  // Of padding. Finite, because inf with a tag is NaN.
CONSTANT float ROUNDING = 0x1p-19f;  // Covers the float32 arithmetic of bounds, and the reference's own.

// margins.py has the coefficients of each screen.
struct Margin {
  float slope, weight, floor;

  DEVICE float of(float half_norm) const { return slope * half_norm + floor; }

  // `residual` is the squared length of what coding took from the vector. Any `tilt` gives a true bound, if
  // rows and centres have inverse ones.
  DEVICE float of_coded(float half_norm, float residual, float tilt) const {
    // The usual share of a length that coding takes: a step is about 3.5 deviations / 127, and rounding
    // leaves 0.29 of a step. Only speed depends on it.
    constexpr float SHARE = 0x1p-7f;
    return of(half_norm) + weight * (residual + tilt * (2 * SHARE * half_norm + residual / SHARE));
  }
};
