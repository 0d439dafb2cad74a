// Sums of whole numbers over the columns of a stored block of distances that lie within a radius. Integer
// addition is associative, also where it wraps, so the order of the columns changes nothing.
#include "common.cuh"

// A warp takes one row of the block. Its lanes test 32 columns at a time. With one value to a column each
// lane adds its own; with more, the lanes share out the values of each column that is near.
KERNEL sum_near(const double* matrix, i64 n, i64 m, double radius, const i64* values, int width, i64* sums) {
  for (i64 row = grid_thread() / 32; row < n; row += grid_threads() / 32)
    ROLLED for (int first = 0; first < width; first += 32) {
      const int value = first + lane();
      u64 total = 0;
      ROLLED for (i64 start = 0; start < m; start += 32) {
        const bool is_near = start + lane() < m && matrix[row * m + start + lane()] <= radius;
        if (width == 1) {
          if (is_near) total += values[start + lane()];
          continue;
        }
        ROLLED for (u32 near = __ballot_sync(ALL_LANES, is_near); near; near &= near - 1)
          if (value < width) total += values[(start + __ffs(near) - 1) * width + value];
      }
      if (width == 1) total = lane_sum(total);
      if (value < width) sums[row * width + value] = total;
    }
}
