// Nearest columns, by (value, index). The columns are cut into `runs` runs, so that a few rows still fill the
// card. A first kernel writes the least of each run of each row, and `pick` chooses among those.
#include "metric.cuh"

struct Leaders {
  double* values;
  int* indices;
  int runs;

  DEVICE Least get(i64 row, int run) const { return {values[row * runs + run], indices[row * runs + run]}; }
  DEVICE void set(i64 row, int run, Least least) const {
    values[row * runs + run] = least.value, indices[row * runs + run] = least.index;
  }
};

// The matrix is never stored.
KERNEL lead_rows(const void* X, Stored x_type, i64 n, const void* Y, Stored y_type, i64 m, int d, int term,
                 const double* weights, double divisor, int root, double p, const i64* x_groups,
                 const i64* y_groups, double* values, int* indices, int runs) {
  const Metric metric{term, weights, divisor, root, p};
  for (i64 index = blockIdx.x; index < Tile<double>::count(n) * runs; index += gridDim.x) {
    const int run = index % runs;
    Tile<double> tile{index / runs * SIDE, run * SIDE, n, m};
    Least found[4];
    for (; tile.first_column < m; tile.first_column += runs * SIDE)
      measure(tile, {{X, x_type, d}, {Y, y_type, d}}, metric, [&](int i, int j, double total) {
        if (Groups{x_groups, y_groups}.differ(tile.row(i), tile.column(j)))
          found[i].offer(metric.finish(total), tile.column(j));
      });
    UNROLL for (int i = 0; i < 4; ++i) {
      found[i].share<16>();
      if (threadIdx.x % 16 == 0 && tile.row(i) < n)
        Leaders{values, indices, runs}.set(tile.row(i), run, found[i]);
    }
  }
}

// Lanes take neighbouring rows of a condensed matrix: below the diagonal their entries lie side by side.
KERNEL lead_triangle(const double* triangle, i64 m, const double* softness, const i64* groups, double* values,
                     int* indices, int runs) {
  const i64 length = (m + runs - 1) / runs;
  for (i64 item = grid_thread(); item < m * runs; item += grid_threads()) {
    const i64 row = item % m, run = item / m;
    Least found;
    _Pragma("unroll 2") for (i64 column = run * length; column < lesser((run + 1) * length, m); ++column)
      if (groups[column] != groups[row])
        found.offer(triangle[condensed(row, column, m)] / (softness[row] + softness[column]), column);
    Leaders{values, indices, runs}.set(row, run, found);
  }
}

// A warp finds the least of one run of a stored row, among what comes after `taken`.
DEVICE Least scan(const double* matrix, i64 row, i64 m, int run, int length, Groups groups, Least taken) {
  Least found;
  _Pragma("unroll 2") for (i64 column = (i64)run * length + lane(); column < lesser((run + 1ll) * length, m);
       column += 32) {
    const double value = matrix[row * m + column];
    if ((value > taken.value || (value == taken.value && column > taken.index)) && groups.differ(row, column))
      found.offer(value, column);
  }
  found.share();
  return found;
}

KERNEL lead_matrix(const double* matrix, i64 n, i64 m, int length, const i64* x_groups, const i64* y_groups,
                   double* values, int* indices, int runs) {
  for (i64 item = grid_thread() / 32; item < n * runs; item += grid_threads() / 32) {
    const Least found = scan(matrix, item / runs, m, item % runs, length, {x_groups, y_groups}, {-INF64, -1});
    if (lane() == 0) Leaders{values, indices, runs}.set(item / runs, item % runs, found);
  }
}

// A warp takes a row's k least, one at a time, and scans the run that gave each for that run's next. The work
// does not depend on the order of the columns. With k = 1 no matrix is needed.
KERNEL pick(const double* matrix, i64 n, i64 m, int length, const i64* x_groups, const i64* y_groups,
            double* values, int* indices, int runs, int k, i64* columns, double* distances) {
  const Leaders leaders{values, indices, runs};
  for (i64 row = grid_thread() / 32; row < n; row += grid_threads() / 32)
    ROLLED for (int rank = 0; rank < k; ++rank) {
      Least best;
      ROLLED for (int run = lane(); run < runs; run += 32)
        best.offer(leaders.get(row, run).value, leaders.get(row, run).index);
      best.share();
      if (lane() == 0)
        columns[row * k + rank] = best.value < INF64 ? best.index : -1,
                          distances[row * k + rank] = best.value;
      if (rank + 1 == k || !(best.value < INF64)) continue;
      const int run = best.index / length;
      const Least next = scan(matrix, row, m, run, length, {x_groups, y_groups}, best);
      if (lane() == run % 32) leaders.set(row, run, next);  // Only this lane reads it again.
    }
}
