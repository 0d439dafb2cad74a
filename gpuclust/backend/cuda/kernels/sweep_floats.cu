// A sweep in float32: every pair whose bound is under its row's ceiling is offered to the row's shortlist.
//
// The bound: x' is x in the frame, rounded to float32. Then |x' - y'| <= (1 + 2^-23) |x - y| + 2^-22 |x|, and
// as 2ab <= a^2 / 2^13 + 2^13 b^2,  |x - y|^2 >= (1 - 2^-12) |x' - y'|^2 - 2^-30 |x'|^2.
//
// The costs are (softness, spread) in the frame, or null for plain squared distances.
#include "shortlists.cuh"
#include "tile.cuh"

KERNEL sweep_floats(const float* X, const float* squared_lengths, const float2* x_costs, i64 n,
                    const float* Y, const float2* y_costs, i64 start, i64 stop, int d, const i64* x_groups,
                    const i64* y_groups, float* ceilings, u32* counts, Entry* entries, int* members,
                    int room) {
  const Shortlists lists{ceilings, counts, entries, members, room};
  const float blur = 0x1p-12f + (d + 32) * 0x1p-24f;  // And the roundings of the sum.
  const i64 tiles = Tile<float>::count(n) * Tile<float>::count(stop - start);
  for (i64 index = blockIdx.x; index < tiles; index += gridDim.x) {
    Tile<float> tile = Tile<float>::numbered(index, n, stop - start);
    tile.first_column += start, tile.m = stop;
    float totals[4][4] = {};
    tile.sweep(
        d, [&](int side, auto fill) { fill(side ? Y : X); },
        [&](int first, int last) {
          tile.reduce(totals, first, last,
                      [](float total, float x, float y, int) { return fmaf(x - y, x - y, total); });
        });
    UNROLL for (int i = 0; i < 4; ++i) {
      const i64 row = tile.row(i);
      if (row >= n) continue;
      const float ceiling = ceilings[row], allowance = fmaf(0x1p-30f, squared_lengths[row], 0x1p-90f);
      const float2 own = x_costs ? x_costs[row] : float2{0.5f, 0};
      UNROLL for (int j = 0; j < 4; ++j) {
        const i64 column = tile.column(j);
        if (column >= stop) continue;
        const float2 other = y_costs ? y_costs[column] : own;
        auto cost = [&](float squared) { return __fdividef(squared, own.x + other.x) + (own.y + other.y); };
        const float error = fmaf(blur, totals[i][j], allowance);
        const float bound = cost(most(totals[i][j] - error, 0));
        if (bound < ceiling && Groups{x_groups, y_groups}.differ(row, column))
          lists.offer(row, column, bound, cost(totals[i][j] + error) * (1 + 0x1p-17f));
      }
    }
  }
}
