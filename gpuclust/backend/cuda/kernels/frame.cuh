// A frame moves a vector to x = (vector - origin) * scale, where a typical length is 16. frames.cu finds
// them.
#include "common.cuh"

CONSTANT float TYPICAL_LENGTH = 16;

// The features, padded so that eight lanes with four each take whole turns.
DEVICE int padded_features(int d) { return (d + 31) / 32 * 32; }

// Each array has the scale and, from place ORIGIN on, the origin, padded with zeros. Rows of doubles move
// into the frame as they are read, and for them `narrow` is a scale of 1 and an origin of 0.
struct Frame {
  static constexpr int ORIGIN = 4;  // So that the origin can be read four floats at a time.
  const double* wide;
  const float* narrow;

  static DEVICE int size(int d) { return ORIGIN + padded_features(d); }

  // Of several that lie one after another.
  DEVICE Frame number(int index, int d) const { return {wide + index * size(d), narrow + index * size(d)}; }

  template <class T>
  DEVICE float as_float(T value, int) const {
    return value;
  }
  DEVICE float as_float(double value, int feature) const {
    return (value - __ldg(wide + ORIGIN + feature)) * __ldg(wide);
  }
  DEVICE float place(float value, int feature) const {
    return (value - __ldg(narrow + ORIGIN + feature)) * __ldg(narrow);
  }
};

// Features 4 * index to 4 * index + 3 of a row, in a frame; zeros past the last.
struct Quad {
  float x[4];

  static DEVICE Quad read(Rows data, i64 row, int index, const Frame& frame) {
    return data.in_quads() && 4 * index < data.d ? read<true>(data, row, index, frame)
                                                 : read<false>(data, row, index, frame);
  }

  // IN_QUADS is for rows that are `in_quads` and have these features.
  template <bool IN_QUADS>
  static DEVICE Quad read(Rows data, i64 row, int index, const Frame& frame) {
    const int first = 4 * index;
    float x[4];
    if constexpr (IN_QUADS) {
      const float4 quad = __ldg((const float4*)((const float*)data.values + row * data.d) + index);
      x[0] = quad.x, x[1] = quad.y, x[2] = quad.z, x[3] = quad.w;
    } else {
      typed(data.values, data.type, [&](auto* X) {
        UNROLL for (int i = 0; i < 4; ++i)
          x[i] = frame.as_float(value_or_zero(X + row * data.d + first, i, data.d - first), first + i);
      });
    }
    const float4 origin = __ldg((const float4*)(frame.narrow + Frame::ORIGIN) + index);
    const float scale = __ldg(frame.narrow);
    return {(x[0] - origin.x) * scale, (x[1] - origin.y) * scale, (x[2] - origin.z) * scale,
            (x[3] - origin.w) * scale};
  }

  // `total` plus the squared distance to four features of another vector.
  DEVICE float add_squared_gaps(float4 other, float total) const {
    const float gaps[4] = {x[0] - other.x, x[1] - other.y, x[2] - other.z, x[3] - other.w};
    UNROLL for (int i = 0; i < 4; ++i) total = fmaf(gaps[i], gaps[i], total);
    return total;
  }
};
