// Lloyd's step for up to 16 features, in one pass that reads each row once, as it is stored.
//
// A thread keeps a few rows in registers and scores them in float32 against each centre, whose load the
// whole warp shares: D + 4 instructions a pair. A row in doubt is scored again, and the centres under its
// ceiling are measured in float64. Rows that change cluster update the sums.
#include "ledger.cuh"
#include "screening.cuh"

// The two least scores. Each carries a tag in its lowest four bits, so that no index is tracked per score.
struct BestTwo {
  float best = NO_SCORE, second = NO_SCORE;

  DEVICE void offer(float score, u32 tag) { take(__uint_as_float((__float_as_uint(score) & ~15u) | tag)); }
  DEVICE void take(float tagged) { second = least(second, most(best, tagged)), best = least(best, tagged); }
  DEVICE u32 bits() const { return __float_as_uint(best); }
  DEVICE int tag() const { return bits() & 15; }
};

// What a row's two least scores prove.
struct Verdict {
  float ceiling;  // A centre that scores above this is not the nearest.
  bool certain;
  float upper, lower;  // Bounds on half the squared distance: to the best centre, and to every other.

  DEVICE Verdict(BestTwo scores, float half_norm, float row_margin, float best_margin) {
    ceiling = half_norm <= FAR_ROW ? scores.best + 2 * (row_margin + best_margin) : INF32;
    certain = scores.second > ceiling;
    upper = half_norm + ceiling - row_margin, lower = half_norm + scores.second - row_margin;
  }

  // Every other centre is further than the best by at least this; 0 if that is not known.
  DEVICE float slack() const {
    const float gap = sqrtf(2 * lower) * (1 - ROUNDING) - sqrtf(2 * upper) * (1 + ROUNDING);
    return certain && gap > 0 ? gap : 0;
  }
};

// Hamerly's test, with one number a row: takes from its slack what the centres' moves may have used up.
DEVICE bool slack_runs_out(float* slacks, const int* labels, i64 row, const float* drifts, int k) {
  if (!drifts) return true;
  const float left = (slacks[row] - (drifts[labels[row]] + drifts[k])) * (1 - ROUNDING);
  if (left > 0) slacks[row] = left;
  return !(left > 0);
}

// A row of the table that `pack_table` makes.
template <int D>
struct TableRow {
  static constexpr int QUADS = D / 4 + 1;
  float values[4 * QUADS];

  DEVICE TableRow(const float4* table, int label) {
    UNROLL for (int i = 0; i < QUADS; ++i) {
      const float4 quad = __ldg(table + (i64)label * QUADS + i);
      values[4 * i] = quad.x, values[4 * i + 1] = quad.y, values[4 * i + 2] = quad.z,
                 values[4 * i + 3] = quad.w;
    }
  }
  DEVICE float score(const float (&x)[D]) const {
    float total = values[D];
    UNROLL for (int feature = 0; feature < D; ++feature) total = fmaf(x[feature], values[feature], total);
    return total;
  }
};

// Reads rows as `as_float` gives them, zeros past d. No load waits for another. Pairs of values share a
// load where they can, since rows of floats would otherwise be bound by the cache and not by memory.
template <int COUNT, int D, class T>
DEVICE void read_rows(float (&x)[COUNT][D], const T* X, const u32 (&rows)[COUNT], int d, const Frame& frame) {
  if constexpr (sizeof(T) == 4 && D % 2 == 0)
    if (d % 2 == 0 && (u64)X % 8 == 0) {
      UNROLL for (int i = 0; i < COUNT; ++i)
        UNROLL for (int pair = 0; pair < D / 2; ++pair) {
          const float2 both = 2 * pair < d ? ((const float2*)(X + (i64)rows[i] * d))[pair] : float2{0, 0};
          x[i][2 * pair] = both.x, x[i][2 * pair + 1] = both.y;
        }
      return;
    }
  UNROLL for (int i = 0; i < COUNT; ++i) {
    const T* row = X + (i64)rows[i] * d;
    UNROLL for (int feature = 0; feature < D; ++feature)
      x[i][feature] = frame.as_float(value_or_zero(row, feature, d), feature);
  }
}

// Asks for the block's next batch, so that memory stays busy while this one is scored.
template <int BATCH>
DEVICE void prefetch_rows(Rows data, const int* labels, i64 first, i64 n) {
  if (first + BATCH > n) return;
  const int row_bytes = data.row_bytes();
  ROLLED for (int byte = threadIdx.x * 128; byte < BATCH * row_bytes; byte += THREADS * 128)
    prefetch_line((const char*)data.values + first * row_bytes + byte);
  if (threadIdx.x < BATCH / 32) prefetch_line(labels + first + threadIdx.x * 32);
}

// Among the centres that score under the ceiling, the nearest by the reference distance.
template <int D>
APART int recheck(Rows data, u32 row, Frame frame, const float4* table, const double* centers, int k,
                  float ceiling) {
  float x[D] = {};
  ROLLED for (int feature = 0; feature < data.d; ++feature) {
    float value;
    typed(data.values, data.type,
          [&](auto* X) { value = frame.as_float(X[(i64)row * data.d + feature], feature); });
    UNROLL for (int i = 0; i < D; ++i) x[i] = i == feature ? frame.place(value, i) : x[i];
  }
  Least nearest;
  ROLLED for (int label = 0; label < k; ++label)
    if (!(TableRow<D>(table, label).score(x) > ceiling))
      nearest.offer(data.distance(row, centers + (i64)label * data.d), label);
  return nearest.index;
}

// Gathers the rows that are due into full batches, so that pruning leaves no thread idle.
template <int SIZE>
struct Batches {
  i64 n;
  u32 next = blockIdx.x;
  int held = 0;

  // The whole block calls this. Returns the size of the next batch, which is 0 at the end.
  template <class Due>
  DEVICE int fill(Due due) {
    __shared__ int found[WARPS];
    __syncthreads();
    ROLLED for (; held < SIZE && (i64)next * THREADS < n; next += gridDim.x) {
      const i64 row = (i64)next * THREADS + threadIdx.x;
      const bool mine = row < n && due(row);
      const u32 votes = __ballot_sync(ALL_LANES, mine);
      if (lane() == 0) found[warp()] = __popc(votes);
      __syncthreads();
      int place = held + __popc(votes & ((1u << lane()) - 1));
      UNROLL for (int other = 0; other < WARPS; ++other)
        place += other < warp() ? found[other] : 0, held += found[other];
      if (mine) queue()[place] = row;
      __syncthreads();
    }
    const int size = lesser(held, SIZE);
    held -= size;
    return size;
  }

  DEVICE u32 row(int index) const { return queue()[held + index]; }
  static DEVICE u32* queue() {
    __shared__ u32 rows[SIZE + THREADS];
    return rows;
  }
};

// Null `slacks` turn pruning off, null `drifts` make every row due, and null `digits` turn the sums off. If
// `fresh`, the rows have no labels yet.
// Instances: 3 | 6 | 8 | 12 | 16
template <int D>
KERNEL_FITTING(D <= 3 ? 3 : 2)
assign_direct(const void* X, Stored type, i64 n, int d, const double* origin, const float* narrow_origin,
              const double* centers, int k, const float4* table, const float* margins, float slope,
              float weight, float floor, const float* drifts, float* slacks, int fresh, int* labels,
              const double* weights, i64* digits, int copies, i64 copy_size, int places, double scale,
              int local_size, i64* moved) {
  constexpr int COUNT = D <= 8 ? 4 : 2, BATCH = COUNT * THREADS;
  const Frame frame{origin, narrow_origin};
  const Rows data{X, type, d};
  const WeightedRow term{data, weights};
  Ledger ledger{own_copy(digits, copies, copy_size), places, d + 1, scale, local_size};
  Batches<BATCH> batches{n};
  ledger.open();
  for (i64 first = (i64)blockIdx.x * BATCH;; first += (i64)gridDim.x * BATCH) {
    const int size =
        slacks ? batches.fill([&](i64 row) { return slack_runs_out(slacks, labels, row, drifts, k); })
               : greater<i64>(lesser<i64>(n - first, BATCH), 0);
    if (!size) break;
    if (warp() * 32 >= size) continue;
    u32 rows[COUNT];
    int before[COUNT], base[COUNT] = {};
    UNROLL for (int i = 0; i < COUNT; ++i) {
      const int index = lesser<int>(i * THREADS + threadIdx.x, size - 1);
      rows[i] = slacks ? batches.row(index) : first + index;
      before[i] = fresh ? -1 : labels[rows[i]];
    }
    if (!slacks) prefetch_rows<BATCH>(data, labels, first + (i64)gridDim.x * BATCH, n);
    float x[COUNT][D];
    typed(X, type, [&](auto* values) { read_rows(x, values, rows, d, frame); });
    float half_norms[COUNT] = {};
    UNROLL for (int feature = 0; feature < D; ++feature)
      UNROLL for (int i = 0; i < COUNT; ++i) {
        x[i][feature] = frame.place(x[i][feature], feature);
        half_norms[i] = fmaf(x[i][feature], x[i][feature], half_norms[i]);
      }

    BestTwo scores[COUNT];
    ROLLED for (int start = 0; start < k; start += 16) {
      u32 leader[COUNT];
      UNROLL for (int i = 0; i < COUNT; ++i) leader[i] = scores[i].bits();
      _Pragma("unroll 2") for (int tag = 0; tag < lesser(16, k - start); ++tag) {
        const TableRow<D> center(table, start + tag);
        UNROLL for (int i = 0; i < COUNT; ++i) scores[i].offer(center.score(x[i]), tag);
      }
      UNROLL for (int i = 0; i < COUNT; ++i) base[i] = scores[i].bits() == leader[i] ? base[i] : start;
    }

    float ceilings[COUNT];
    int after[COUNT];
    u32 work = 0;  // A bit for each row that is in doubt or has moved.
    UNROLL for (int i = 0; i < COUNT; ++i) {
      const float half_norm = 0.5f * half_norms[i];
      const int label = base[i] + scores[i].tag();
      const Verdict verdict(scores[i], half_norm, Margin{slope, weight, floor}.of(half_norm), margins[label]);
      ceilings[i] = verdict.ceiling, after[i] = verdict.certain ? label : -1;
      if (i * THREADS + threadIdx.x >= size) continue;
      if (slacks) slacks[rows[i]] = verdict.slack();
      work |= u32(!verdict.certain || label != before[i]) << i;
    }

    // Most warps have little to do here, so each lane takes its own next such row, whichever it is.
    while (__ballot_sync(ALL_LANES, work)) {
      u32 row = 0;
      int from = -1, to = -1;
      float ceiling = 0;
      UNROLL for (int i = COUNT - 1; i >= 0; --i)
        if (work >> i & 1) row = rows[i], from = before[i], to = after[i], ceiling = ceilings[i];
      if (work && to < 0) to = recheck<D>(data, row, frame, table, centers, k, ceiling);
      if (from != to) labels[row] = to;
      if (digits) ledger.post(row, from, to, term);
      work &= work - 1;
    }
  }
  ledger.close(term, moved);
}
