// The exact sums of backend/sums.py, by integer atomics, whose order cannot change the result.
#include "common.cuh"

DEVICE i64* own_copy(i64* digits, int copies, i64 size) { return digits + blockIdx.x % copies * size; }

// Sums of shape (labels, places, columns). Each warp queues the rows that change cluster, and spreads
// their columns over its lanes, so no lane idles when few rows move.
struct Ledger {
  struct Move {
    i64 row;
    int from, to;
  };

  i64* digits;
  int places, columns;
  double scale;
  int local_size;  // The size of `digits` if the block sums in its dynamic shared memory first; else 0.
  int queued = 0;
  u32 moved = 0;

  DEVICE void open() const {
    ROLLED for (int i = threadIdx.x; i < local_size; i += THREADS) local()[i] = 0;
    __syncthreads();
  }

  // The whole warp calls this. A row leaves `from` (-1: none) and joins `to`; equal labels do nothing.
  // `term(row, column, label)` is what the row brings.
  template <class Term>
  DEVICE void post(i64 row, int from, int to, Term term) {
    const u32 movers = __ballot_sync(ALL_LANES, from != to);
    if (queued + __popc(movers) > 32) flush(term);
    if (from != to) queue()[queued + __popc(movers & ((1u << lane()) - 1))] = {row, from, to};
    queued += __popc(movers);
  }

  // The whole block calls this. Adds the number of rows that moved to `count`, unless that is null.
  template <class Term>
  DEVICE void close(Term term, i64* count = nullptr) {
    flush(term);
    if (count && moved && lane() == 0) atomicAdd((u64*)count, (u64)moved);
    if (local_size) __syncthreads();
    ROLLED for (int i = threadIdx.x; i < local_size; i += THREADS)
      if (local()[i]) atomicAdd((u64*)digits + i, local()[i]);
  }

  template <class Term>
  DEVICE void flush(Term term) {
    __syncwarp();
    ROLLED for (u32 item = lane(); item < (u32)queued * columns; item += 32) {
      const Move move = queue()[item / columns];
      const int column = item % columns;
      double rest = term(move.row, column, move.to) * scale;
      ROLLED for (int place = 0; place < places && rest != 0; ++place) {
        const int digit = (int)rest;
        rest = (rest - digit) * 0x1p31;
        if (digit) add(((i64)move.to * places + place) * columns + column, digit);
        if (digit && move.from >= 0) add(((i64)move.from * places + place) * columns + column, -digit);
      }
    }
    __syncwarp();
    moved += queued;
    queued = 0;
  }

  DEVICE void add(i64 index, int digit) const {
    if (!local_size) return (void)atomicAdd((u64*)digits + index, (u64)(i64)digit);
    // In shared memory a 64-bit atomic is a retry loop and a 32-bit one is native, so carry by hand.
    u32* halves = (u32*)(local() + index);
    const u32 before = atomicAdd(halves, (u32)digit);
    const int carry = (before + (u32)digit < before) - (digit < 0);
    if (carry) atomicAdd(halves + 1, (u32)carry);
  }

  static DEVICE u64* local() { return (u64*)dynamic_shared(); }
  static DEVICE Move* queue() {
    __shared__ Move moves[WARPS][32];
    return moves[warp()];
  }
};

// Weight times feature, and in one more column the weight. Null weights are 1.
struct WeightedRow {
  Rows rows;
  const double* weights;

  DEVICE double operator()(i64 row, int column, int) const {
    const double value = column < rows.d ? rows.at(row, column) : 1.0;
    return weights ? value * weights[row] : value;
  }
};
