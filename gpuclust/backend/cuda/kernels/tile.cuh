// All pairs of 64 rows and 64 columns, reduced over the features in order, 16 features to a slab of shared
// memory. A thread holds 4 x 4 totals: rows that follow each other, and columns 16 apart.
#include "common.cuh"

constexpr int SIDE = 64, DEPTH = 16;
#define EACH_PAIR(i, j) UNROLL for (int i = 0; i < 4; ++i) UNROLL for (int j = 0; j < 4; ++j)

template <class Value>
struct Tile {
  using Slab = Value[DEPTH][SIDE + 16 / sizeof(Value)];
  i64 first_row, first_column, n, m;

  static DEVICE i64 count(i64 size) { return (size + SIDE - 1) / SIDE; }
  static DEVICE Tile numbered(i64 index, i64 n, i64 m) {
    return {index / count(m) * SIDE, index % count(m) * SIDE, n, m};
  }
  DEVICE i64 row(int i) const { return first_row + threadIdx.x / 16 * 4 + i; }
  DEVICE i64 column(int j) const { return first_column + threadIdx.x % 16 + 16 * j; }

  // The whole block calls this. `read(side, fill)` calls `fill` with the values of the rows (side 0) or of
  // the columns (side 1), and `consume(first, last)` calls `reduce` with the same range of features.
  template <class Read, class Consume>
  DEVICE void sweep(int d, Read read, Consume consume) const {
    ROLLED for (int first = 0; first < d; first += DEPTH) {
      __syncthreads();
      ROLLED for (int side = 0; side < 2; ++side)
        read(side, [&](auto* values) {
          const i64 start = side ? first_column : first_row, size = side ? m : n;
          const int feature = lesser<int>(first + threadIdx.x % DEPTH, d - 1);
          UNROLL for (int index = threadIdx.x / DEPTH, i = 0; i < 4; ++i, index += 16)
            store(slab(side)[threadIdx.x % DEPTH][index],
                  values[lesser(start + index, size - 1) * d + feature]);
        });
      __syncthreads();
      if (first_row + warp() * 8 < n) consume(first, lesser(first + DEPTH, d));
    }
  }

  // total = step(total, x, y, feature)
  template <class Total, class Step>
  DEVICE void reduce(Total (&totals)[4][4], int first, int last, Step step) const {
    struct __align__(16) Four {
      Value values[4];
    };
    ROLLED for (int feature = first; feature < last; ++feature) {
      const Four x = ((const Four*)slab(0)[feature - first])[threadIdx.x / 16];
      EACH_PAIR(i, j)
        totals[i][j] =
            step(totals[i][j], x.values[i], slab(1)[feature - first][threadIdx.x % 16 + 16 * j], feature);
    }
  }

  template <class T>
  static DEVICE void store(Value& place, T value) {
    if constexpr (sizeof(Value) == 8)
      place = widen(value);
    else
      place = value;
  }
  static DEVICE Slab& slab(int side) {
    __shared__ __align__(16) Slab slabs[2];
    return slabs[side];
  }
};
