// A frame moves a vector to x = (vector - origin) * scale, where a typical length is 16. frames.cu finds
// them.
#include "common.cuh"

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

  DEVICE Quad(Rows data, i64 row, int index, const Frame& frame) {
    const int first = 4 * index;
    if (data.type == FLOAT32 && data.d % 4 == 0 && (u64)data.values % 16 == 0) {
      const float4* quads = (const float4*)((const float*)data.values + row * data.d);
      const float4 quad = first < data.d ? __ldg(quads + index) : float4{0, 0, 0, 0};
      x[0] = quad.x, x[1] = quad.y, x[2] = quad.z, x[3] = quad.w;
    } else {
      typed(data.values, data.type, [&](auto* X) {
        UNROLL for (int i = 0; i < 4; ++i)
          x[i] = frame.as_float(i < data.d - first ? (X + row * data.d + first)[i] : 0, first + i);
      });
    }
    const float4 origin = __ldg((const float4*)(frame.narrow + Frame::ORIGIN) + index);
    const float scale = __ldg(frame.narrow);
    x[0] = (x[0] - origin.x) * scale, x[1] = (x[1] - origin.y) * scale;
    x[2] = (x[2] - origin.z) * scale, x[3] = (x[3] - origin.w) * scale;
  }

  // `total` plus the squared distance to four features of another vector.
  DEVICE float add_squared_gaps(float4 other, float total) const {
    const float gaps[4] = {x[0] - other.x, x[1] - other.y, x[2] - other.z, x[3] - other.w};
    UNROLL for (int i = 0; i < 4; ++i) total = fmaf(gaps[i], gaps[i], total);
    return total;
  }
};
