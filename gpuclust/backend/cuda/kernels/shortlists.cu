// What a screened search does before and after its sweeps: it moves rows into the frame, lowers the ceilings,
// measures the shortlists in float64, and ranks them.
#include "frame.cuh"
#include "metric.cuh"
#include "shortlists.cuh"

// Framed values are cut off here, so that nothing overflows. That moves no two rows apart, so a lower bound
// on their distance stays true.
constexpr double EDGE = 0x1p40;

// Row `order[i]` of X, or row i, becomes row i of `out`. `roots` weigh the features. A warp takes a row.
KERNEL frame_rows(const void* X, Stored type, const i64* order, i64 n, int d, const double* frame,
                  const double* roots, float* out, float* squared_lengths) {
  for (i64 row = grid_thread() / 32; row < n; row += grid_threads() / 32) {
    float total = 0;
    for (int feature = lane(); feature < d; feature += 32) {
      double value = Rows{X, type, d}.at(order ? order[row] : row, feature) - frame[Frame::ORIGIN + feature];
      value = value * frame[0] * (roots ? roots[feature] : 1);
      const float framed = lesser(greater(value, -EDGE), EDGE);
      out[row * d + feature] = framed;
      total = fmaf(framed, framed, total);
    }
    total = lane_sum(total);
    if (lane() == 0) squared_lengths[row] = total;
  }
}

// The k-th least of k or more estimates, one bit at a time. The whole warp calls this.
DEVICE float kth_estimate(const Entry* entries, int size, int k) {
  u32 bits = 0;
  ROLLED for (u32 bit = 1u << 30; bit; bit /= 2) {
    int under = 0;
    ROLLED for (int slot = lane(); slot < size; slot += 32)
      under += __float_as_uint(entries[slot].estimate) < (bits | bit);
    if (lane_sum(under) < k) bits |= bit;
  }
  return __uint_as_float(bits);
}

// Lowers each ceiling to the k-th least estimate, and drops the members above it. A warp takes a row.
KERNEL lower_ceilings(i64 n, int k, float* ceilings, u32* counts, Entry* entries, int* members, int room) {
  const Shortlists lists{ceilings, counts, entries, members, room};
  for (i64 row = grid_thread() / 32; row < n; row += grid_threads() / 32) {
    const int size = lists.size(row);
    const i64 start = row * room;
    const float ceiling = least(ceilings[row], size < k ? INF32 : kth_estimate(entries + start, size, k));
    int kept = 0;
    ROLLED for (int first = 0; first < size; first += 32) {
      const i64 place = start + lesser(first + lane(), size - 1);
      const Entry entry = entries[place];
      const int member = members[place];
      const bool stays = first + lane() < size && entry.bound < ceiling;
      const u32 staying = __ballot_sync(ALL_LANES, stays);
      const i64 slot = start + kept + __popc(staying & ((1u << lane()) - 1));
      __syncwarp();
      if (stays) entries[slot] = entry, members[slot] = member;
      kept += __popc(staying);
    }
    __syncwarp();
    if (lane() == 0) ceilings[row] = ceiling, counts[row] = kept;
  }
}

// Gives each member its exact cost, and its number in Y. Null softness means that the cost is the distance.
// Neighbouring threads take the same slot of neighbouring rows, so short lists fill their warps too.
KERNEL measure_members(const void* X, Stored x_type, i64 n, const void* Y, Stored y_type, int d,
                       const i64* order, const double* weights, double divisor, int root,
                       const double* x_softness, const double* x_spreads, const double* softness,
                       const double* spreads, const u32* counts, Entry* entries, int* members, int room) {
  const Metric metric{SQUARE, weights, divisor, root};
  for (i64 item = grid_thread(); item < n * room; item += grid_threads()) {
    const i64 row = item % n, slot = item / n, place = row * room + slot;
    if (slot >= counts[row]) continue;
    const i64 other = order[members[place]];
    double cost = metric.between({X, x_type, d}, row, {Y, y_type, d}, other);
    if (softness) cost = cost / (x_softness[row] + softness[other]) + (x_spreads[row] + spreads[other]);
    entries[place].cost = cost;
    members[place] = other;
  }
}

// A measured member's rank is how many come before it by (cost, number). A warp takes a row.
KERNEL rank_members(i64 n, int k, const u32* counts, const Entry* entries, const int* members, int room,
                    i64* indices, double* costs) {
  for (i64 row = grid_thread() / 32; row < n; row += grid_threads() / 32) {
    const i64 start = row * room, end = start + counts[row];
    ROLLED for (i64 own = start + lane(); own < end; own += 32) {
      const double cost = entries[own].cost;
      const int member = members[own];
      int rank = 0;
      ROLLED for (i64 other = start; other < end && rank < k; ++other)
        rank += entries[other].cost < cost || (entries[other].cost == cost && members[other] < member);
      if (rank < k) indices[row * k + rank] = member, costs[row * k + rank] = cost;
    }
  }
}
