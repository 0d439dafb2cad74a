// A float32 screen for the column of least cost, |x - y|^2 / (softness + softness) + (spread + spread). With
// null softness that is the squared distance. Most cards run float64 at 1/32 or 1/64 of float32's rate.
//
// The screen bounds each cost from below, and keeps a row's two least bounds. The first names a column, whose
// cost is then found exactly; if that is under the second bound, no other column can match it.
//
// The bound: x' is x in the frame, rounded to float32. Then |x' - y'| <= (1 + 2^-23) |x - y| + 2^-22 |x|, and
// as 2ab <= a^2 / 2^13 + 2^13 b^2,  |x - y|^2 >= (1 - 2^-12) |x' - y'|^2 - 2^-30 |x'|^2.
#include "frame.cuh"
#include "tile.cuh"

KERNEL frame_rows(const void* X, Stored type, i64 n, int d, const double* frame, float* out) {
  for (i64 item = grid_thread(); item < n * d; item += grid_threads())
    out[item] = (Rows{X, type, 1}.at(item, 0) - frame[Frame::ORIGIN + item % d]) * frame[0];
}

// (softness, spread) in the frame. A spread, which is never negative, is rounded down.
KERNEL frame_costs(const double* softness, const double* spreads, i64 m, const double* frame, float2* out) {
  for (i64 i = grid_thread(); i < m; i += grid_threads())
    out[i] = softness ? float2{(float)softness[i], (float)(spreads[i] * frame[0] * frame[0]) * (1 - 0x1p-20f)}
                      : float2{0.5f, 0};
}

struct Shortlist {
  float best = INF32, second = INF32;
  int column = -1;

  DEVICE void offer(float bound, int other) {
    column = bound < best ? other : column;
    second = least(second, most(best, bound)), best = least(best, bound);
  }
  DEVICE void merge(Shortlist other) {
    offer(other.best, other.column), second = least(second, other.second);
  }
};

// The terms that all of a row's bounds share are left to `confirm`. Null `queries` mean null softness.
KERNEL_FITTING(3)
bound_costs(const float* X, i64 n, const float* Y, i64 m, int d, const i64* queries, const float2* costs,
            const i64* x_groups, const i64* y_groups, float2* bounds, int* columns, int runs) {
  const float shrink = 1 - 0x1p-12f - (d + 32) * 0x1p-24f;  // And the roundings of the sum and the cost.
  for (i64 index = blockIdx.x; index < Tile<float>::count(n) * runs; index += gridDim.x) {
    const int run = index % runs;
    Tile<float> tile{index / runs * SIDE, run * SIDE, n, m};
    Shortlist found[4];
    for (; tile.first_column < m; tile.first_column += runs * SIDE) {
      float totals[4][4] = {};
      tile.sweep(
          d, [&](int side, auto fill) { fill(side ? Y : X); },
          [&](int first, int last) {
            tile.reduce(totals, first, last,
                        [](float total, float x, float y, int) { return fmaf(x - y, x - y, total); });
          });
      EACH_PAIR(i, j) {
        const i64 row = lesser(tile.row(i), n - 1), column = lesser(tile.column(j), m - 1);
        const float own = queries ? costs[queries[row]].x : 0.5f;
        const float bound = fmaf(__fdividef(totals[i][j], own + costs[column].x), shrink, costs[column].y);
        const bool counts = tile.column(j) < m && (!x_groups || x_groups[row] != y_groups[column]);
        found[i].offer(counts ? bound : INF32, column);
      }
    }
    UNROLL for (int i = 0; i < 4; ++i) {
      UNROLL for (int step = 1; step < 16; step *= 2) {
        auto theirs = [&](auto value) { return __shfl_xor_sync(ALL_LANES, value, step); };
        found[i].merge({theirs(found[i].best), theirs(found[i].second), theirs(found[i].column)});
      }
      if (threadIdx.x % 16 == 0 && tile.row(i) < n) {
        bounds[tile.row(i) * runs + run] = {found[i].best, found[i].second};
        columns[tile.row(i) * runs + run] = found[i].column;
      }
    }
  }
}

// Writes each row's column and its exact cost, or -1 for a row in doubt.
KERNEL confirm(const void* X, Stored x_type, i64 n, const void* Y, Stored y_type, int d, const double* frame,
               const float* framed, const i64* queries, const double* softness, const double* spreads,
               const float2* bounds, const int* columns, int runs, i64* winners, double* costs) {
  for (i64 row = grid_thread(); row < n; row += grid_threads()) {
    Shortlist found;
    for (i64 run = row * runs; run < (row + 1) * runs; ++run)
      found.merge({bounds[run].x, bounds[run].y, columns[run]});
    const i64 other = greater(found.column, 0), own = queries ? queries[row] : 0;
    double cost = 0, length = 0;
    ROLLED for (int feature = 0; feature < d; ++feature) {
      const double gap = Rows{X, x_type, d}.at(row, feature) - Rows{Y, y_type, d}.at(other, feature);
      cost += gap * gap, length += widen(framed[row * d + feature]) * widen(framed[row * d + feature]);
    }
    if (queries) cost = cost / (softness[own] + softness[other]) + (spreads[own] + spreads[other]);
    // 2^-40 keeps the order through float64's roundings and a finish, 2^-100 covers underflow, and a bound
    // that has overflowed is still above 2^100.
    const double framed_cost = (cost * (1 + 0x1p-40) - (queries ? spreads[own] : 0)) * frame[0] * frame[0];
    const double allowance = (0x1p-30 * length + 0x1p-100) / (queries ? softness[own] : 1);
    const bool certain = found.column >= 0 && framed_cost + allowance < lesser(widen(found.second), 0x1p100);
    winners[row] = certain ? other : -1, costs[row] = cost;
  }
}
