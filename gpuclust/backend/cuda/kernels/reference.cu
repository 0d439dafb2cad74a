// Reference distances with no screen: for results that are distances, and for small tables.
#include "common.cuh"

// A warp reads 32 rows side by side, 8 features at a time, and then each lane adds up its own row in order.
KERNEL squared_errors(const void* X, Stored type, i64 n, int d, const double* centers, const int* labels,
                      double* out) {
  __shared__ double squares[WARPS][32][9];
  for (i64 first = grid_thread() - lane(); first < n; first += grid_threads()) {
    double total = 0;
    for (int start = 0; start < d; start += 8) {
      typed(X, type, [&](auto* values) {
        UNROLL for (int i = 0; i < 8; ++i) {
          const int index = i * 4 + lane() / 8, feature = lesser(start + lane() % 8, d - 1);
          const i64 row = lesser(first + index, n - 1);
          const double gap = widen(values[row * d + feature]) - centers[(i64)labels[row] * d + feature];
          squares[warp()][index][lane() % 8] = gap * gap;
        }
      });
      __syncwarp();
      for (int i = 0; i < lesser(8, d - start); ++i) total += squares[warp()][lane()][i];
      __syncwarp();
    }
    if (first + lane() < n) out[first + lane()] = total;
  }
}

// For each of several sets of k centres and each row: the nearest, counted through all sets, and its
// distance.
KERNEL nearest_in_sets(const void* X, Stored type, i64 n, int d, const double* centers, int sets, int k,
                       int* labels, double* distances) {
  for (i64 item = grid_thread(); item < sets * n; item += grid_threads()) {
    Least nearest;
    for (int first = item / n * k, label = first; label < first + k; ++label)
      nearest.offer(Rows{X, type, d}.distance(item % n, centers + (i64)label * d), label);
    labels[item] = nearest.index, distances[item] = nearest.value;
  }
}
