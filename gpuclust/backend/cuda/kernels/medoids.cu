// The gains of swaps, in the ticks of backend/portable/medoids.py.
//
// When a medoid leaves, its rows lose second - near, and win back second - max(t, near) where the candidate
// is nearer than their second medoid, which few are. So most of the block is read and nothing more. These
// sums may pass 2^63, and each is kept as two int64 limbs, cut at 2^26.
#include "common.cuh"

constexpr int ROWS = 32, CUT = 26;

DEVICE i64 ticks(double distance, double scale) { return (i64)lesser(distance * scale, 0x1p53); }

// `regained` is (k, b + 1, 2). Its last column is for a candidate at distance 0, which wins back all the
// loss.
KERNEL weigh_swaps(const double* block, i64 n, i64 b, const int* labels, const double* nearest,
                   const double* second, double scale, i64* saved, i64* regained) {
  for (i64 item = grid_thread(); item < (n + ROWS - 1) / ROWS * (b + 1); item += grid_threads()) {
    const i64 column = item % (b + 1), first = item / (b + 1) * ROWS;
    u32 closer = 0;
    _Pragma("unroll 8") for (int i = 0; i < ROWS; ++i)
      if (first + i < n)
        closer |= u32(column == b || block[(first + i) * b + column] < second[first + i]) << i;
    i64 gain = 0;
    for (; closer; closer &= closer - 1) {
      const i64 row = first + __ffs(closer) - 1, near = ticks(nearest[row], scale);
      const i64 offered = column < b ? ticks(block[row * b + column], scale) : 0;
      const u64 back = ticks(second[row], scale) - greater(offered, near);
      u64* limbs = (u64*)regained + (labels[row] * (b + 1) + column) * 2;
      atomicAdd(limbs, back >> CUT), atomicAdd(limbs + 1, back % (1 << CUT));
      gain += greater(near - offered, 0ll);
    }
    if (gain && column < b) atomicAdd((u64*)saved + column, (u64)gain);
  }
}

KERNEL net_gains(const i64* saved, const i64* regained, i64 k, i64 b, double* gains) {
  for (i64 item = grid_thread(); item < k * b; item += grid_threads()) {
    const i64 *part = regained + (item + item / b) * 2, *whole = part + (b - item % b) * 2;
    const i64 low = whole[1] - part[1], high = whole[0] - part[0] + (low >> CUT);
    const i64 lost = (lesser(high, 1ll << 32) << CUT) + (low & ((1 << CUT) - 1));
    gains[item] = greater(saved[item % b] - lost, 0ll);
  }
}
