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

// Greedy k-means++: `after` (restarts, t, n) is `closest` with each trial added, and `totals` is its cost.
// A warp takes 32 rows and one trial, and the warps of a block take the same rows, which stay in the cache.
KERNEL try_trials(const void* X, Stored type, i64 n, int d, const double* trials, int restarts, int t,
                  const double* closest, const double* worth, double* after, i64* totals) {
  const i64 runs = (n + 31) / 32;
  for (i64 item = grid_thread() / 32; item < restarts * runs * t; item += grid_threads() / 32) {
    const i64 restart = item / t / runs, trial = restart * t + item % t, row = item / t % runs * 32 + lane();
    i64 cost = 0;
    if (row < n) {
      const double distance =
          lesser(closest[restart * n + row], Rows{X, type, d}.distance(row, trials + trial * d));
      after[trial * n + row] = distance;
      cost = (i64)(distance * worth[restart * n + row]);
    }
    cost = lane_sum(cost);
    if (lane() == 0) atomicAdd((u64*)totals + trial, (u64)cost);
  }
}

// A stake over a uniform number that SplitMix64 makes from the seed and the row's number.
KERNEL lottery_keys(const double* stakes, i64 n, i64 first_row, u64 seed, double* keys) {
  for (i64 i = grid_thread(); i < n; i += grid_threads()) {
    u64 bits = (first_row + i) * 0x9E3779B97F4A7C15ull + seed;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ull;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBull;
    keys[i] = stakes[i] / (((bits >> 40) + 1) * 0x1p-24);
  }
}
