// Decides among a row's *finalists*: the centres that the tensor cores' scores leave in the running.
//
// Each has an interval for half its squared distance, and drops out when that lies above another's. If
// several are left they are measured in float32, which narrows the intervals; and if still several, in
// float64. A row holds SEATS finalists at a time. If it has more, the winner keeps its seat and meets the
// next.
#include "tensor_tile.cuh"

constexpr int SEATS = 4;

struct Finalist {
  int label;
  float lower, upper;
};

// The block's rows and their finalists.
struct Contests : Batch {
  u32 rows[THREADS];
  float half_norms[THREADS];
  int counts[THREADS];  // Of those that asked for a seat.
  Finalist seats[SEATS][THREADS];
  u32 runners_up[THREADS];  // The least `lower` of all that are out. As bits, which order floats from 0 up.

  DEVICE float lower(int row, float score) const { return half_norms[row] + score - margins[row]; }
  DEVICE void drop(int row, float lower) {
    atomicMin(runners_up + row, __float_as_uint(lower > 0 ? lower : 0));
  }

  // Keeps the finalists of the thread's row that `stays` accepts.
  template <class Test>
  DEVICE void keep(Test stays) {
    const int row = threadIdx.x, count = lesser(counts[row], SEATS);
    int kept = 0;
    ROLLED for (int seat = 0; seat < count; ++seat) {
      const Finalist finalist = seats[seat][row];
      if (stays(finalist))
        seats[kept++][row] = finalist;
      else
        drop(row, finalist.lower);
    }
    counts[row] = kept;
  }

  // Drops the finalists of the thread's row whose intervals lie above another's. Returns whether several
  // stay.
  DEVICE bool thin_out() {
    float upper = INF32;
    ROLLED for (int seat = 0; seat < lesser(counts[threadIdx.x], SEATS); ++seat)
      upper = least(upper, seats[seat][threadIdx.x].upper);
    keep([&](Finalist finalist) { return finalist.lower <= upper; });
    return counts[threadIdx.x] > 1;
  }
};

__shared__ Contests contests;

// The rows and centres of one region. The whole warp calls each function.
struct Judge {
  Rows data;
  Frame frame;
  const double* centers;
  const int* ranked;
  const float* margins;
  const float4* framed;
  Margin float_bound;

  // Goes on until the stack is empty or a row has no free seat. `waiting` has a bit for each finalist of the
  // top record that is not yet seated.
  DEVICE void seat_finalists(RecordStack& stack, u32& waiting) const {
    for (; stack.size(); stack.pop()) {
      const Record& record = stack.top();
      const int row = record.row();
      if (!waiting) waiting = finalists_in(record, row);
      for (; waiting; waiting &= waiting - 1) {
        const int seat = atomicAdd(contests.counts + row, 1), index = __ffs(waiting) - 1;
        if (seat >= SEATS) return;
        const int label = __ldg(ranked + record.rank(index));
        const float lower = contests.lower(row, record.score(index));
        contests.seats[seat][row] = {label, lower,
                                     lower + 2 * (contests.margins[row] + __ldg(margins + label))};
      }
    }
  }

  // A bit for each score that is still under the ceiling. The others drop out.
  DEVICE u32 finalists_in(const Record& record, int row) const {
    const float ceiling = contests.ceilings[row];
    float others = NO_SCORE;
    u32 found = 0;
    UNROLL for (int quad = 0; quad < STRAND / 4; ++quad) {
      const float4 four = record.quads[quad];
      const float scores[4] = {four.x, four.y, four.z, four.w};
      UNROLL for (int i = 0; i < 4; ++i)
        if (scores[i] <= ceiling)
          found |= 1 << (4 * quad + i);
        else
          others = least(others, scores[i]);
    }
    contests.drop(row, contests.lower(row, others));
    return found;
  }

  // `doubtful` has a bit for each of the warp's rows to measure. Eight lanes take a row.
  DEVICE void measure_in_float32(u32 doubtful) const {
    if (doubtful >> lane() & 1) prefetch_row(contests.rows[threadIdx.x]);
    __syncwarp();
    const int quads = padded_features(data.d) / 4;
    while (doubtful) {
      int owner = -1;
      UNROLL for (int team = 0; team < 4; ++team, doubtful &= doubtful - 1)
        owner = team == lane() / 8 ? __ffs(doubtful) - 1 : owner;
      const int row = warp() * 32 + greater(owner, 0), count = owner < 0 ? 0 : contests.counts[row];
      const float4* values[SEATS];
      UNROLL for (int seat = 0; seat < SEATS; ++seat)
        values[seat] = framed + (i64)(seat < count ? contests.seats[seat][row].label : 0) * quads;

      float totals[SEATS] = {};
      ROLLED for (int index = lane() % 8; index < quads && count; index += 8) {
        float4 others[SEATS];
        UNROLL for (int seat = 0; seat < SEATS; ++seat) others[seat] = __ldg(values[seat] + index);
        const Quad quad(data, contests.rows[row], index, frame);
        UNROLL for (int seat = 0; seat < SEATS; ++seat)
          totals[seat] = quad.add_squared_gaps(others[seat], totals[seat]);
      }
      float total = 0;  // Of the finalist in seat lane % 8.
      UNROLL for (int seat = 0; seat < SEATS; ++seat)
        if (const float sum = lane_sum<8>(totals[seat]); seat == lane() % 8) total = sum;
      if (lane() % 8 < count) narrow_interval(contests.seats[lane() % 8][row], 0.5f * total, row);
    }
    __syncwarp();
  }

  DEVICE void prefetch_row(i64 row) const {
    const char* first = (const char*)data.values + row * data.row_bytes();
    ROLLED for (int byte = 0; byte < data.row_bytes(); byte += 128) prefetch_line(first + byte);
  }

  // `measured` is half a squared distance in float32. One that has overflowed is still above NO_SCORE.
  DEVICE void narrow_interval(Finalist& finalist, float measured, int row) const {
    const float capped = least(measured, NO_SCORE), half_norm = contests.half_norms[row];
    const float error = float_bound.of(capped, sqrtf(half_norm * capped) + float_bound.weight * half_norm);
    finalist.lower = capped - error;
    finalist.upper = measured < NO_SCORE ? measured + error : INF32;
  }

  // Only the threads whose rows need it call this.
  DEVICE void measure_in_float64() const {
    Least nearest;
    ROLLED for (int seat = 0; seat < contests.counts[threadIdx.x]; ++seat) {
      const int label = contests.seats[seat][threadIdx.x].label;
      nearest.offer(data.distance(contests.rows[threadIdx.x], centers + (i64)label * data.d), label);
    }
    contests.keep([&](Finalist finalist) { return finalist.label == nearest.index; });
  }
};

__shared__ Judge judge;  // In registers it would crowd out the scores.

// The whole warp calls this. It goes through the lanes' records, and leaves each row at most one finalist.
APART void decide(RecordStack stack) {
  u32 waiting = 0;
  do {
    __syncwarp();
    judge.seat_finalists(stack, waiting);
    __syncwarp();
    if (const u32 doubtful = __ballot_sync(ALL_LANES, contests.thin_out())) {
      judge.measure_in_float32(doubtful);
      if (contests.thin_out()) judge.measure_in_float64();
    }
  } while (__ballot_sync(ALL_LANES, stack.size()));
}
