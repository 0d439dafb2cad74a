// The draws of the starts: greedy k-means++ in three launches a centre, and the lottery of k-means||.
//
// Arrays of k-means++ have a part for each restart. `totals` and `peaks` have, for each of its t trials, the
// cost with that trial added and the largest weight * distance that would then be left.
#include "common.cuh"

constexpr int RUN = 256;  // The rows that a warp takes at a time. Their chances are also kept as one sum.

DEVICE i64 runs_of(i64 n) { return (n + RUN - 1) / RUN; }

// A row's distance in whole numbers, where the likeliest row has 2^30.
DEVICE i64 whole(double distance, double weight, double factor) { return distance * (weight * factor); }

// Takes the best of the `tried` trials as centre number `center` - 1, and weighs the rows for the next draw.
// Before the first centre `tried` is 0, and the chances follow the weights.
KERNEL take_best_trial(i64 n, const double* weights, int restarts, int t, int tried, const i64* trials,
                       const i64* totals, const double* peaks, const double* after, int center, int k,
                       i64* chosen, double* closest, double* factors, i64* run_sums) {
  for (i64 item = grid_thread() / 32; item < restarts * runs_of(n); item += grid_threads() / 32) {
    const i64 restart = item / runs_of(n), first = item % runs_of(n) * RUN;
    i64 best = restart * t;
    for (i64 trial = best + 1; trial < restart * t + tried; ++trial)
      if (totals[trial] < totals[best]) best = trial;
    const double factor = 0x1p30 / ((tried ? peaks[best] : 1) + 1e-290);
    if (first == 0 && lane() == 0) {
      factors[restart] = factor;
      if (tried) chosen[restart * k + center - 1] = trials[best];
    }
    i64 sum = 0;
    for (i64 row = first + lane(); row < lesser(first + RUN, n); row += 32) {
      const double distance = tried ? after[best * n + row] : 1;
      closest[restart * n + row] = distance;
      sum += whole(distance, weights[row], factor);
    }
    sum = lane_sum(sum);
    if (lane() == 0) run_sums[item] = sum;
  }
}

// The first of `count` items at which the running sum of `value(item)` exceeds `target`, which then loses the
// sum before that item; 0 if there is none. The whole warp calls this.
template <class Value>
DEVICE i64 first_past(i64& target, i64 count, Value value) {
  for (i64 first = 0; first < count; first += 32) {
    const i64 own = first + lane() < count ? value(first + lane()) : 0;
    i64 running = own;
    UNROLL for (int step = 1; step < 32; step *= 2)
      if (const i64 earlier = __shfl_up_sync(ALL_LANES, running, step); lane() >= step) running += earlier;
    if (const u32 past = __ballot_sync(ALL_LANES, running > target)) {
      target -= __shfl_sync(ALL_LANES, running - own, __ffs(past) - 1);
      return first + __ffs(past) - 1;
    }
    target -= __shfl_sync(ALL_LANES, running, 31);
  }
  return 0;
}

// A warp draws a trial for centre number `center`, and copies its row to `values`. `uniforms` is (restarts,
// k, t).
KERNEL draw_trials(const void* X, Stored type, i64 n, int d, const double* weights, int restarts, int t,
                   const double* uniforms, int center, int k, const double* closest, const double* factors,
                   const i64* run_sums, i64* trials, double* values, i64* totals, double* peaks) {
  for (i64 trial = grid_thread() / 32; trial < (i64)restarts * t; trial += grid_threads() / 32) {
    const i64 restart = trial / t, *sums = run_sums + restart * runs_of(n);
    i64 total = 0;
    for (i64 run = lane(); run < runs_of(n); run += 32) total += sums[run];
    i64 target = uniforms[(restart * k + center) * t + trial % t] * lane_sum(total);
    const i64 first = RUN * first_past(target, runs_of(n), [&](i64 run) { return sums[run]; });
    const i64 row =
        first + first_past(target, lesser<i64>(RUN, n - first), [&](i64 index) {
          return whole(closest[restart * n + first + index], weights[first + index], factors[restart]);
        });
    for (int feature = lane(); feature < d; feature += 32)
      values[trial * d + feature] = Rows{X, type, d}.at(row, feature);
    if (lane() == 0) trials[trial] = row, totals[trial] = 0, peaks[trial] = 0;
  }
}

// `after` (restarts, t, n) gets `closest` with each of the first `tried` trials added. A warp takes 32 rows
// and one trial, and the warps of a block take the same rows, which stay in the cache.
KERNEL try_trials(const void* X, Stored type, i64 n, int d, const double* weights, int restarts, int t,
                  int tried, const double* values, int center, const double* closest, const double* factors,
                  double* after, i64* totals, double* peaks) {
  const i64 groups = (n + 31) / 32;
  for (i64 item = grid_thread() / 32; item < restarts * groups * tried; item += grid_threads() / 32) {
    const i64 restart = item / tried / groups, trial = restart * t + item % tried;
    const i64 row = item / tried % groups * 32 + lane();
    i64 cost = 0;
    double peak = 0;
    if (row < n) {
      double distance = Rows{X, type, d}.distance(row, values + trial * d);
      if (center) {
        distance = lesser(distance, closest[restart * n + row]);
        cost = whole(distance, weights[row], factors[restart]);
      }
      after[trial * n + row] = distance;
      peak = distance * weights[row];
    }
    cost = lane_sum(cost);
    peak = lane_max(peak);
    if (lane()) continue;
    atomicAdd((u64*)totals + trial, (u64)cost);
    atomicMax((i64*)peaks + trial, __double_as_longlong(peak));  // Bits order doubles from 0 up.
  }
}

// As `Centroids.keep_nearer`.
KERNEL keep_nearer(i64 n, const int* labels, const double* errors, int offset, int* kept_labels,
                   double* kept_errors) {
  for (i64 row = grid_thread(); row < n; row += grid_threads())
    if (errors[row] < kept_errors[row]) {
      kept_labels[row] = labels[row] + offset;
      kept_errors[row] = errors[row];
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

// Lists, in any order, those of every `stride`-th key that are above the bar, or equal to it and no later
// than `bar_index`. `found` starts as zeros. It gets their count, and for the first `room` of them the index
// and key.
KERNEL list_keys(const double* keys, i64 n, i64 stride, double bar, i64 bar_index, i64 room, double* found) {
  for (i64 index = grid_thread() * stride; index < n; index += grid_threads() * stride) {
    const double key = keys[index];
    if (!(key > bar || (key == bar && index <= bar_index))) continue;
    const i64 place = atomicAdd((u64*)found, 1ull);
    if (place < room) found[1 + 2 * place] = index, found[2 + 2 * place] = key;
  }
}
