// Merges in a condensed matrix; `Hierarchy.merge_triangle` defines them.
#include "common.cuh"

// Rows `start` to `stop` of the new triangle of k clusters go to `out`, end to end.
KERNEL merge_rows(const double* triangle, i64 m, const i64* first, const i64* second, const double* shares,
                  const double* shifts, int greatest, i64 k, i64 start, i64 stop, double* out) {
  auto combine = [&](double x, double y, i64 c) {
    return greatest ? greater(x, y) : (x + (y - x) * shares[c]) - shifts[c];
  };
  const i64 width = k - start - 1;
  for (i64 item = grid_thread(); item < (stop - start) * width; item += grid_threads()) {
    const i64 a = start + item / width, b = start + 1 + item % width;
    if (b <= a) continue;
    auto to_b = [&](i64 row) {
      return combine(triangle[condensed(row, first[b], m)], triangle[condensed(row, second[b], m)], b);
    };
    out[condensed(a, b, k) - condensed(start, start + 1, k)] = combine(to_b(first[a]), to_b(second[a]), a);
  }
}
