// What all kernels share. They are compiled with --fmad=false: only an explicit fma is fused.
#include "ptx.cuh"

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

// Every grid is a line of blocks that stride over the work. A file may give its blocks another size, before
// it includes anything.
#ifndef BLOCK_THREADS
#define BLOCK_THREADS 256
#endif
enum { THREADS = BLOCK_THREADS, WARPS = THREADS / 32 };
#define ALL_LANES 0xffffffffu
#define KERNEL_FITTING(blocks_per_multiprocessor) \
  __global__ void __launch_bounds__(THREADS, blocks_per_multiprocessor)
#define KERNEL KERNEL_FITTING(2)
#define DEVICE __device__ __forceinline__
// For code outside a hot loop, whose constants the compiler would otherwise keep in registers throughout.
#define APART __device__ __noinline__
#define CONSTANT [[maybe_unused]] constexpr  // Of a header, whose users may not need it.
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define INF32 __uint_as_float(0x7f800000u)
#define INF64 __longlong_as_double(0x7ff0000000000000ll)

DEVICE int lane() { return threadIdx.x % 32; }
DEVICE int warp() { return threadIdx.x / 32; }
DEVICE i64 grid_thread() { return (i64)blockIdx.x * THREADS + threadIdx.x; }
DEVICE i64 grid_threads() { return (i64)gridDim.x * THREADS; }
template <class T>
DEVICE T lesser(T a, T b) {
  return b < a ? b : a;
}
template <class T>
DEVICE T greater(T a, T b) {
  return b > a ? b : a;
}
template <class T>
DEVICE double widen(T value) {
  return value;
}

// The type of the `const void*` parameter before it, in the order of STORED_TYPES. The launcher fills it in.
// Only the loop that reads the rows is compiled once for each type, not the whole kernel.
enum Stored { UINT8, UINT16, INT16, FLOAT32, FLOAT64, FLOAT16, BFLOAT16 };

// A value of two bytes, which reads as the float that it equals.
template <bool BRAIN>
struct Half {
  u16 bits;

  DEVICE explicit Half(int zero) : bits(zero) {}
  DEVICE operator float() const { return BRAIN ? __uint_as_float((u32)bits << 16) : from_float16(bits); }
  template <class T>
  operator T() const = delete;  // Else `there ? value : 0` would be an int, and drop the fraction.
};
template <bool BRAIN>
DEVICE double widen(Half<BRAIN> value) {
  return widen((float)value);
}

template <class T>
DEVICE T value_or_zero(const T* values, int index, int count) {
  return index < count ? values[index] : T(0);
}

template <class Body>
DEVICE void typed(const void* values, Stored type, Body body) {
  if (type == FLOAT32)
    body((const float*)values);
  else if (type == FLOAT64)
    body((const double*)values);
  else if (type == UINT16)
    body((const u16*)values);
  else if (type == INT16)
    body((const short*)values);
  else if (type == FLOAT16)
    body((const Half<false>*)values);
  else if (type == BFLOAT16)
    body((const Half<true>*)values);
  else
    body((const u8*)values);
}

struct Rows {
  const void* values;
  Stored type;
  int d;

  DEVICE double at(i64 row, int feature) const {
    double value;
    typed(values, type, [&](auto* X) { value = widen(X[row * d + feature]); });
    return value;
  }

  // Whether four features can be read as one float4.
  DEVICE bool in_quads() const { return type == FLOAT32 && d % 4 == 0 && (u64)values % 16 == 0; }

  DEVICE int row_bytes() const {
    return d * (type == UINT8 ? 1 : type == FLOAT32 ? 4 : type == FLOAT64 ? 8 : 2);
  }

  // The reference distance: float64 squares, added in the order of the features.
  DEVICE double distance(i64 row, const double* center) const {
    double total = 0;
    typed(values, type, [&](auto* X) {
      _Pragma("unroll 2") for (int feature = 0; feature < d; ++feature) {
        const double gap = widen(X[row * d + feature]) - center[feature];
        total += gap * gap;
      }
    });
    return total;
  }
};

// Combines a value over each run of WIDTH lanes. Every lane gets the result.
template <int WIDTH = 32, class T, class Combine>
DEVICE T across_lanes(T value, Combine combine) {
  UNROLL for (int step = 1; step < WIDTH; step *= 2)
    value = combine(value, __shfl_xor_sync(ALL_LANES, value, step));
  return value;
}
template <int WIDTH = 32, class T>
DEVICE T lane_sum(T value) {
  return across_lanes<WIDTH>(value, [](T a, T b) { return a + b; });
}
template <int WIDTH = 32, class T>
DEVICE T lane_max(T value) {
  return across_lanes<WIDTH>(value, [](T a, T b) { return greater(a, b); });
}

// The least value so far and its index; the lowest index wins a tie.
struct Least {
  static constexpr int NONE = 0x7fffffff;
  double value = INF64;
  int index = NONE;

  DEVICE void offer(double other, int other_index) {
    if (index == NONE || other < value || (other == value && other_index < index))
      value = other, index = other_index;
  }
  template <int WIDTH = 32>
  DEVICE void share() {
    UNROLL for (int step = 1; step < WIDTH; step *= 2)
      offer(__shfl_xor_sync(ALL_LANES, value, step), __shfl_xor_sync(ALL_LANES, index, step));
  }
};

// A search leaves out the pairs whose groups are equal. Null groups leave nothing out.
struct Groups {
  const i64 *of_rows, *of_columns;

  DEVICE bool differ(i64 row, i64 column) const { return !of_rows || of_rows[row] != of_columns[column]; }
};

// Where SciPy's condensed matrix of m rows has the entry of two different rows.
DEVICE i64 condensed(i64 a, i64 b, i64 m) {
  const i64 low = lesser(a, b), high = greater(a, b);
  return low * (2 * m - 1 - low) / 2 + (high - low - 1);
}
