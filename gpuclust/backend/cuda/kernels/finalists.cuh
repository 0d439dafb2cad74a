// Decides among a row's *finalists*: the centres that the tensor cores' scores leave in the running.
//
// Each has an interval for half its squared distance, and drops out when that lies above another's. Where
// several are left they are measured in float32, which narrows the intervals; and where still several, in
// float64. A warp keeps one list for the finalists of its 32 rows, and its lanes share the work evenly. If
// the list fills up, the contests so far are decided, and their winners stay to meet the rest.
#include "tensor_tile.cuh"

struct Finalist {
  int row;  // Among the block's.
  int rank;
  float lower;
};

// A float that is at least 0, as bits, which have the same order and take atomics.
DEVICE u32 ordered(float value) { return __float_as_uint(value > 0 ? value : 0); }

// The block's rows and their finalists.
struct Contests : Batch {
  static constexpr int ROOM = 160;  // Five for each row, where real embeddings have about two.
  Finalist lists[WARPS][ROOM];
  int lengths[WARPS];  // These also count those that found no room.
  u32 rows[THREADS];
  float half_norms[THREADS];
  u32 uppers[THREADS];      // The least upper end of any finalist's interval.
  u32 runners_up[THREADS];  // The least lower end among all centres that are out.
  int counts[THREADS];      // The finalists that the last `keep` left,
  int winners[THREADS];     // and the rank of one of them.

  DEVICE Finalist* list() { return lists[warp()]; }
  DEVICE int length() const { return lesser(lengths[warp()], +ROOM); }
  DEVICE float lower(int row, float score) const { return half_norms[row] + score - margins[row]; }
  DEVICE void drop(int row, float lower) { atomicMin(runners_up + row, ordered(lower)); }

  // The tiles know only the widest margin in a strand, so the listed finalists may give a lower ceiling.
  DEVICE float ceiling(int row) const {
    const float upper = __uint_as_float(*(volatile u32*)(uppers + row)) * (1 + ROUNDING);
    return least(ceilings[row], upper - half_norms[row] + margins[row]);
  }

  // Returns whether there was room.
  DEVICE bool enter(Finalist finalist, float upper) {
    const int place = atomicAdd(lengths + warp(), 1);
    if (place >= ROOM) return false;
    list()[place] = finalist;
    atomicMin(uppers + finalist.row, ordered(upper));
    return true;
  }

  // The whole warp calls this, and `visit(place, finalist)` for each 32 places. Past the end, the place is
  // -1.
  template <class Visit>
  DEVICE void each(Visit visit) {
    __syncwarp();
    const int end = length();
    ROLLED for (int first = 0; first < end; first += 32) {
      const int place = first + lane();
      const Finalist finalist = list()[lesser(place, end - 1)];
      __syncwarp();
      visit(place < end ? place : -1, finalist);
    }
    __syncwarp();
  }

  // Drops the finalists that `stays` does not accept. Returns whether some row still has several.
  template <class Test>
  DEVICE bool keep(Test stays) {
    int kept = 0;
    counts[threadIdx.x] = 0;
    each([&](int place, Finalist finalist) {
      const bool mine = stays(finalist) && place >= 0;
      const u32 votes = __ballot_sync(ALL_LANES, mine);
      if (mine) {
        list()[kept + __popc(votes & ((1u << lane()) - 1))] = finalist;
        if (atomicAdd(counts + finalist.row, 1) == 0) winners[finalist.row] = finalist.rank;
      } else if (place >= 0) {
        drop(finalist.row, finalist.lower);
      }
      kept += __popc(votes);
    });
    if (lane() == 0) lengths[warp()] = kept;
    __syncwarp();
    return __any_sync(ALL_LANES, counts[threadIdx.x] > 1);
  }

  DEVICE bool thin_out() {
    return keep([&](Finalist finalist) { return ordered(finalist.lower) <= uppers[finalist.row]; });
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

  // Lists the finalists in the lane's records, until its stack is empty or the list is full. `waiting` has a
  // bit for each finalist of the top record that is not yet listed.
  DEVICE void enter_finalists(RecordStack& stack, u32& waiting) const {
    for (; stack.size(); stack.pop()) {
      const Record& record = stack.top();
      const int row = record.row();
      if (!waiting) waiting = finalists_in(record, row);
      for (; waiting; waiting &= waiting - 1) {
        const int index = __ffs(waiting) - 1, rank = record.rank(index);
        const float lower = contests.lower(row, record.score(index));
        const float upper = lower + 2 * (contests.margins[row] + __ldg(margins + rank));
        if (!contests.enter({row, rank, lower}, upper)) return;
      }
    }
  }

  // A bit for each score that is still under the ceiling. The others drop out.
  DEVICE u32 finalists_in(const Record& record, int row) const {
    const float ceiling = contests.ceiling(row);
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

  // Narrows the intervals of the finalists that have rivals. Four lanes measure each.
  DEVICE void measure_in_float32() const {
    if (contests.counts[threadIdx.x] > 1) prefetch_row(contests.rows[threadIdx.x]);
    contests.each([&](int place, Finalist finalist) {
      const bool rivalled = place >= 0 && contests.counts[finalist.row] > 1;
      const u32 votes = __ballot_sync(ALL_LANES, rivalled);
      const int turn = __popc(votes & ((1u << lane()) - 1));
      __shared__ u8 owners[WARPS][32];  // The lane of each turn.
      if (rivalled) owners[warp()][turn] = lane();
      __syncwarp();
      float square = 0;
      ROLLED for (int first = 0; first < __popc(votes); first += 8) {
        const int owner = owners[warp()][lesser(first + lane() / 4, __popc(votes) - 1)];
        const int row = __shfl_sync(ALL_LANES, finalist.row, owner);
        const int rank = __shfl_sync(ALL_LANES, finalist.rank, owner);
        const float total = data.in_quads() ? squared_distance<true>(contests.rows[row], rank)
                                            : squared_distance<false>(contests.rows[row], rank);
        const float own = __shfl_sync(ALL_LANES, total, turn % 8 * 4);
        if (turn >= first) square = own;
      }
      if (rivalled) narrow_interval(place, finalist.row, 0.5f * square);
    });
  }

  DEVICE void prefetch_row(i64 row) const {
    const char* first = (const char*)data.values + row * data.row_bytes();
    ROLLED for (int byte = 0; byte < data.row_bytes(); byte += 128) prefetch_line(first + byte);
  }

  // Each four lanes share a row and a centre.
  template <bool IN_QUADS>
  DEVICE float squared_distance(u32 row, int rank) const {
    constexpr int UNROLLED = IN_QUADS ? 4 : 1;  // So that several loads are in flight.
    const Rows rows = data;
    const Frame own_frame = frame;
    const int quads = (rows.d + 3) / 4;
    const float4* center = framed + (i64)rank * (padded_features(rows.d) / 4);
    float total = 0;
    _Pragma("unroll UNROLLED") for (int index = lane() % 4; index < quads; index += 4) total =
        Quad::read<IN_QUADS>(rows, row, index, own_frame).add_squared_gaps(__ldg(center + index), total);
    return lane_sum<4>(total);
  }

  // `measured` is half a squared distance in float32. One that has overflowed is still above NO_SCORE.
  DEVICE void narrow_interval(int place, int row, float measured) const {
    const float capped = least(measured, NO_SCORE), half_norm = contests.half_norms[row];
    const float weight = float_bound.weight;
    const float error = float_bound.of(capped) + weight * (sqrtf(half_norm * capped) + weight * half_norm);
    contests.list()[place].lower = capped - error;
    if (measured < NO_SCORE) atomicMin(contests.uppers + row, ordered(measured + error));
  }

  // Leaves each row the finalist of least reference distance.
  DEVICE void measure_in_float64() const {
    Least nearest;  // Of the thread's row.
    contests.each([&](int place, Finalist finalist) {
      const bool rivalled = place >= 0 && contests.counts[finalist.row] > 1;
      const int label = ranked[finalist.rank];
      const double distance =
          rivalled ? data.distance(contests.rows[finalist.row], centers + (i64)label * data.d) : 0;
      for (u32 left = __ballot_sync(ALL_LANES, rivalled); left; left &= left - 1) {
        auto theirs = [&](auto value) { return __shfl_sync(ALL_LANES, value, __ffs(left) - 1); };
        const Least offered{theirs(distance), theirs(label)};
        if (theirs(finalist.row) == threadIdx.x) nearest.offer(offered.value, offered.index);
      }
    });
    contests.keep([&](Finalist finalist) {
      const int winner = __shfl_sync(ALL_LANES, nearest.index, finalist.row % 32);
      return winner == Least::NONE || winner == ranked[finalist.rank];
    });
  }
};

__shared__ Judge judge;  // In registers it would crowd out the scores.

// The whole warp calls this. It lists the finalists in the lanes' records. After the `last` tile it also
// leaves each row at most one.
APART void decide(RecordStack stack, bool last) {
  u32 waiting = 0;
  for (bool full = true; full;) {
    __syncwarp();
    judge.enter_finalists(stack, waiting);
    full = __any_sync(ALL_LANES, stack.size());
    if (!full && !last) break;
    if (!contests.thin_out()) continue;
    if (full && contests.length() <= Contests::ROOM - 32) continue;  // Later finalists may yet oust these.
    judge.measure_in_float32();
    if (contests.thin_out()) judge.measure_in_float64();
  }
  __syncwarp();
  contests.ceilings[threadIdx.x] = contests.ceiling(threadIdx.x);
}
