// Lloyd's step for many features: int8 scores on the tensor cores, then float32 and float64 for finalists.
//
// A block takes a *batch* of THREADS rows from the order that `sort_rows` has left, and each of its warps
// scores the tiles within its rows' reach. Rows that change cluster update the sums.
//
// Two blocks share a multiprocessor, so that one multiplies while the other waits. With 192 threads each, a
// thread gets 168 registers; its 64 sums and 32 words of codes spill from the 128 of a block of 256.
#define BLOCK_THREADS 192
#include "finalists.cuh"
#include "ledger.cuh"

// Opens the contest of the thread's row. Its own centre is a finalist from the start if no tile scores it.
DEVICE void open_contest(u32 row, const u32* codes, int d, const RowNote* notes, Margin bound, float tilt,
                         const Bounds* bounds, const int* labels, const int* ranks, int reach) {
  const int own = threadIdx.x;
  const bool screened = row != NO_ROW && !notes[row].far();
  const RowNote note = screened ? notes[row] : RowNote{};
  const float margin = bound.of_coded(note.half_norm, note.residual, tilt);
  contests.rows[own] = row;
  contests.codes[own] = (const uint4*)codes + (screened ? (i64)row * (code_bytes(d) / 16) : 0);
  contests.steps[own] = note.step;
  contests.margins[own] = margin;
  contests.half_norms[own] = note.half_norm;
  contests.runners_up[own] = ordered(NO_SCORE);
  contests.ceilings[own] = -INF32;
  contests.dismissed[own] = {NO_SCORE, NO_SCORE, NO_SCORE, NO_SCORE};
  contests.uppers[own] = ordered(INF32);
  if (lane() == 0) contests.lengths[warp()] = 0;
  __syncwarp();
  if (!screened) return;
  const float upper = 0.5f * bounds[row].upper * bounds[row].upper * (1 + ROUNDING);
  contests.uppers[own] = ordered(upper);
  contests.ceilings[own] = NO_SCORE / 2;  // Under the scores of padding.
  contests.ceilings[own] = contests.ceiling(own);
  const int label = labels[row];
  if (label >= 0 && ranks[label] / TILE >= reach) contests.enter({own, ranks[label], 0}, upper);
}

// Leaves each screened row with one finalist.
template <bool WIDE>
DEVICE void score_batch(const Slab* first, int slabs, int tiles, int reach, Record* records) {
  SlabStream stream(first);
  RecordStack stack{records};
  for (int tile = 0; tile < tiles;) {
    score_tiles<WIDE>(contests, stream, slabs, tile, tiles, reach, stack);
    decide(stack, tile == tiles);
    stack.end = stack.bottom();
  }
  await_copies();
}

// The whole warp measures one row against every centre in float64. Returns the nearest.
DEVICE int scan_centers(Rows data, u32 row, const double* centers, int k, double scale, Bounds& found) {
  Least nearest;
  double second = INF64;
  ROLLED for (int label = lane(); label < k; label += 32) {
    const double distance = data.distance(row, centers + (i64)label * data.d);
    second = lesser(second, greater(distance, nearest.value));
    nearest.offer(distance, label);
  }
  const Least own = nearest;
  nearest.share();
  second = across_lanes(own.index == nearest.index ? second : own.value, lesser<double>);
  found.upper = sqrtf(nearest.value * scale * scale + 0x1p-60) * (1 + ROUNDING);
  found.lower = sqrtf(lesser(second * scale * scale, 0x1p100)) * (1 - ROUNDING);
  return nearest.index;
}

// Gives the thread's row its label and new bounds, and moves its terms in the sums.
APART void close_contest(int k, Bounds* bounds, int* labels, const double* weights, Ledger ledger,
                         i64* moved) {
  UNROLL for (int i = 0; i < 4; ++i)
    contests.drop(Batch::row(i), contests.lower(Batch::row(i), contests.dismissed[threadIdx.x][i]));
  __syncwarp();
  const Rows data = judge.data;
  const u32 row = contests.rows[threadIdx.x];
  const bool decided = contests.counts[threadIdx.x];
  int label = -1;
  Bounds found;
  if (decided) {
    const float runner_up = __uint_as_float(contests.runners_up[threadIdx.x]);
    label = judge.ranked[contests.winners[threadIdx.x]];
    found.upper = sqrtf(2 * __uint_as_float(contests.uppers[threadIdx.x])) * (1 + ROUNDING);
    found.lower = least(sqrtf(2 * runner_up) * (1 - ROUNDING), bounds[row].lower);
  }
  for (u32 far = __ballot_sync(ALL_LANES, row != NO_ROW && !decided); far; far &= far - 1) {
    const int owner = __ffs(far) - 1;
    Bounds scanned;
    const int nearest = scan_centers(data, contests.rows[warp() * 32 + owner], judge.centers, k,
                                     judge.frame.wide[0], scanned);
    if (lane() == owner) label = nearest, found = scanned;
  }

  const int before = row == NO_ROW ? -1 : labels[row];
  if (row != NO_ROW) labels[row] = label, bounds[row] = found;
  if (!ledger.digits) return;
  ledger.post(row, before, label, WeightedRow{data, weights});
  ledger.close(WeightedRow{data, weights}, moved);
}

// WIDE is for more than SLAB_FEATURES features. `tickets` starts as 0. Null `digits` turn the sums off.
// sm_75 has shared memory for only one block.
// Instances: false | true
template <bool WIDE>
KERNEL_FITTING(__CUDA_ARCH__ < 800 ? 1 : 2)
assign_tensor(const void* X, Stored type, int d, const double* origin, const float* narrow_origin,
              const u32* codes, const RowNote* notes, const u32* sizes, const u32* order, int chunks,
              const int* reaches, u32* tickets, const double* centers, int k, const float* tilt,
              const Slab* slabs, const float* margins, const float4* framed, const int* ranks,
              const int* ranked, float code_slope, float code_weight, float code_floor, float slope,
              float weight, float floor, Record* records, Bounds* bounds, int* labels, const double* weights,
              i64* digits, int copies, i64 copy_size, int places, double scale, i64* moved) {
  __shared__ u32 ticket;
  for (;;) {
    __syncthreads();
    if (threadIdx.x == 0) ticket = atomicAdd(tickets, 1u);
    __syncthreads();
    if (ticket >= chunks * (CHUNK / THREADS)) break;
    // A chunk's first batch has the longest reach. Those go first, so that the blocks end together.
    const i64 first = (i64)(ticket % chunks) * CHUNK + ticket / chunks * THREADS;
    const int tiles = reaches[first / 32], reach = reaches[first / 32 + warp()];
    if (!tiles) continue;

    const int region = Place(first, sizes).region, tile_slabs = WIDE ? slabs_of(d) : 1;
    if (threadIdx.x == 0) {
      const Frame frame = Frame{origin, narrow_origin}.number(region, d);
      const i64 start = (i64)region * k;
      const float4* values = framed + start * (padded_features(d) / 4);
      judge = {{X, type, d}, frame, centers, ranked, margins + start, values, {slope, weight, floor}};
    }
    open_contest(reach ? order[first + threadIdx.x] : NO_ROW, codes, d, notes,
                 {code_slope, code_weight, code_floor}, *tilt, bounds, labels, ranks, reach);
    __syncthreads();
    score_batch<WIDE>(slabs + (i64)region * tiles_of(k) * tile_slabs, tile_slabs, tiles, reach, records);

    close_contest(k, bounds, labels, weights, {own_copy(digits, copies, copy_size), places, d + 1, scale, 0},
                  moved);
  }
}
