// What the two screens for the nearest centre share. docs/cuda.md proves the bound.
//
// Rows and centres are moved into a frame, x = (row - origin) * scale, where a typical length is 16. With
// h(v) = |v|^2 / 2, half the squared distance is h(x) + h(c) - x.c. A screen computes the *score*
// (h(c) - m(c)) - x.c in low precision, with an error under m(x) + m(c), where m is the *margin*. So
//
//     h(x) + score - m(x)  <=  half the squared distance  <=  h(x) + score + m(x) + 2 m(c).
//
// Each centre pays for its own length, so one far centre does not put every row in doubt.
#include "ledger.cuh"

// A row longer than 2^13 is not screened. A centre longer than 2^15 might overflow a half: it gets a score
// that no screened row can have less than, and an infinite margin.
constexpr float FAR_ROW = 0x1p25f, FAR_CENTER = 0x1p29f, FAR_SCORE = 0x1p26f;
constexpr float NO_SCORE = 0x1p100f;  // Of padding. Finite, because inf with a tag is NaN.
constexpr float ROUNDING = 0x1p-19f;  // Covers the float32 arithmetic of slacks, and the reference's own.

// Each array is the scale and then the origin, padded with zeros to whole slabs of 32 features. Rows of
// doubles move into the frame as they are read, and for them `narrow` is a scale of 1 and an origin of 0.
struct Frame {
  const double* wide;
  const float* narrow;

  // Of several that lie one after another.
  DEVICE Frame number(int index, int d) const {
    const int start = index * (1 + (d + 31) / 32 * 32);
    return {wide + start, narrow + start};
  }

  template <class T>
  DEVICE float as_float(T value, int) const {
    return value;
  }
  DEVICE float as_float(double value, int feature) const {
    return (value - __ldg(wide + 1 + feature)) * __ldg(wide);
  }
  DEVICE float place(float value, int feature) const {
    return (value - __ldg(narrow + 1 + feature)) * __ldg(narrow);
  }
};

// margins.py has the coefficients of each screen.
struct Margin {
  float slope, weight, floor;

  // `lost` is the squared length of what rounding to halves took from the vector.
  DEVICE float of(float half_norm, float lost) const { return slope * half_norm + weight * lost + floor; }
};

// A centre, as a whole warp sees it.
struct Center {
  const double* values;
  int d;
  Frame frame;
  float half_norm, lost;

  DEVICE Center(const double* centers, int label, int d, Frame frame)
      : values(centers + (i64)label * d), d(d), frame(frame), half_norm(0), lost(0) {
    ROLLED for (int feature = lane(); feature < d; feature += 32) {
      const float value = framed(feature), rest = value - from_half(to_half(value));
      half_norm += 0.5f * value * value, lost += rest * rest;
    }
    half_norm = lane_sum(half_norm), lost = lane_sum(lost);
  }

  DEVICE float framed(int feature) const { return frame.as_float(values[feature], feature); }
  DEVICE bool far() const { return !(half_norm <= FAR_CENTER); }
  DEVICE float negated(int feature) const { return feature < d && !far() ? -framed(feature) : 0; }
  DEVICE float margin(Margin bound) const { return far() ? INF32 : bound.of(half_norm, lost); }
  DEVICE float bias(Margin bound) const { return far() ? FAR_SCORE : half_norm - margin(bound); }

  // Writes a bound on how far the centre has moved to drifts[label], and raises drifts[k] to it.
  DEVICE void note_drift(const double* before, float* drifts, int label, int k) const {
    double total = 0;
    ROLLED for (int feature = lane(); feature < d; feature += 32) {
      const double step = (values[feature] - before[(i64)label * d + feature]) * frame.wide[0];
      total += step * step;
    }
    const float drift = (float)sqrt(lane_sum(total)) * (1 + ROUNDING) + 0x1p-100f;
    if (lane() == 0) drifts[label] = drift, atomicMax((u32*)drifts + k, __float_as_uint(drift));
  }
};

// The two least scores. Each carries a tag in its lowest four bits, so that no index is tracked per score.
struct BestTwo {
  float best = NO_SCORE, second = NO_SCORE;

  DEVICE void offer(float score, u32 tag) { take(__uint_as_float((__float_as_uint(score) & ~15u) | tag)); }
  DEVICE void take(float tagged) { second = least(second, most(best, tagged)), best = least(best, tagged); }
  DEVICE u32 bits() const { return __float_as_uint(best); }
  DEVICE int tag() const { return bits() & 15; }
};

// What a row's two least scores prove.
struct Verdict {
  float ceiling;  // A centre that scores above this is not the nearest.
  bool certain;
  float upper, lower;  // Bounds on half the squared distance: to the best centre, and to every other.

  DEVICE Verdict(BestTwo scores, float half_norm, float row_margin, float best_margin) {
    ceiling = half_norm <= FAR_ROW ? scores.best + 2 * (row_margin + best_margin) : INF32;
    certain = scores.second > ceiling;
    upper = half_norm + ceiling - row_margin, lower = half_norm + scores.second - row_margin;
  }

  // Every other centre is further than the best by at least this; 0 if that is not known.
  DEVICE float slack() const {
    const float gap = sqrtf(2 * lower) * (1 - ROUNDING) - sqrtf(2 * upper) * (1 + ROUNDING);
    return certain && gap > 0 ? gap : 0;
  }
};

// Hamerly's test, with one number a row: takes from its slack what the centres' moves may have used up.
DEVICE bool slack_runs_out(float* slacks, const int* labels, i64 row, const float* drifts, int k) {
  if (!drifts) return true;
  const float left = (slacks[row] - (drifts[labels[row]] + drifts[k])) * (1 - ROUNDING);
  if (left > 0) slacks[row] = left;
  return !(left > 0);
}
