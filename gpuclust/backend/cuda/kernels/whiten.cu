// Products of rows with small matrices, in the order of the features. Lanes take rows and share each load of
// the matrix; a thread keeps eight sums in registers.
#include "common.cuh"

constexpr int WIDTH = 8;

// Calls `use(column, value)` for columns `first` to `first + WIDTH` of (row - origin) @ matrix, in order.
template <class Use>
DEVICE void project_part(Rows rows, i64 row, const double* origin, const double* matrix, int r, int first,
                         Use use) {
  double sums[WIDTH] = {};
  ROLLED for (int feature = 0; feature < rows.d; ++feature) {
    const double gap = rows.at(row, feature) - origin[feature];
    UNROLL for (int i = 0; i < WIDTH; ++i)
      if (first + i < r) sums[i] += gap * (matrix + (i64)feature * r + first)[i];
  }
  UNROLL for (int i = 0; i < WIDTH; ++i)
    if (first + i < r) use(first + i, sums[i]);
}

KERNEL project(const void* X, Stored type, i64 n, int d, const double* origin, const double* matrix, int r,
               double* out) {
  const int parts = (r + WIDTH - 1) / WIDTH;
  for (i64 item = grid_thread() / 32; item < (n + 31) / 32 * parts; item += grid_threads() / 32)
    if (const i64 row = item / parts * 32 + lane(); row < n)
      project_part({X, type, d}, row, origin, matrix, r, item % parts * WIDTH,
                   [&](int column, double value) { out[row * r + column] = value; });
}

// With `labels`, `squares` gets only the distance to the class of least distance + offset; else all k.
KERNEL mahalanobis(const void* X, Stored type, i64 n, int d, const double* means, const double* whiteners,
                   int k, int r, const double* offsets, int* labels, double* squares) {
  for (i64 row = grid_thread(); row < n; row += grid_threads()) {
    Least nearest;
    ROLLED for (int label = 0; label < k; ++label) {
      double total = 0;
      ROLLED for (int first = 0; first < r; first += WIDTH)
        project_part({X, type, d}, row, means + (i64)label * d, whiteners + (i64)label * d * r, r, first,
                     [&](int, double value) { total += value * value; });
      if (labels) nearest.offer(total + offsets[label], label);
      if (!labels || nearest.index == label) squares[labels ? row : row * k + label] = total;
    }
    if (labels) labels[row] = nearest.index;
  }
}
