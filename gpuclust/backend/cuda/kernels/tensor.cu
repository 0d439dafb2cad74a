// Lloyd's step for many features: a screen in half precision on the tensor cores, a second screen of the
// doubtful rows in high + low halves, and float64 for the centres that are still in the running.
#include "tensor_tile.cuh"

constexpr float DOUBTFUL = -1.f;  // The slack by which the first screen hands a row to the second.

// Four features of a row as halves, and what those leave over as halves too.
struct Quad {
  u64 high = 0, low = 0;
  float squares = 0, lost = 0;

  DEVICE Quad(Rows data, i64 row, int first, const Frame& frame) {
    float x[4];
    typed(data.values, data.type, [&](auto* X) {
      UNROLL for (int i = 0; i < 4; ++i)
        x[i] = frame.as_float(i < data.d - first ? (X + row * data.d + first)[i] : 0, first + i);
    });
    UNROLL for (int i = 0; i < 4; ++i) {
      const float value = frame.place(x[i], first + i), rest = value - from_half(to_half(value));
      high |= u64(to_half(value)) << 16 * i, low |= u64(to_half(rest)) << 16 * i;
      squares = fmaf(value, value, squares), lost = fmaf(rest, rest, lost);
    }
  }
};

// Once a fit: the rows as halves, padded to whole chunks, and each one's (half norm, lost).
KERNEL pack_rows(const void* X, Stored type, i64 n, int d, const double* origin, const float* narrow_origin,
                 u16* halves, float2* norms) {
  const int quads = (d + 7) / 8 * 2;  // Eight lanes share a row.
  for (i64 row = grid_thread() / 8; row - lane() / 8 < n; row += grid_threads() / 8) {
    float squares = 0, lost = 0;
    ROLLED for (int index = lane() % 8; index < quads && row < n; index += 8) {
      const Quad quad({X, type, d}, row, index * 4, {origin, narrow_origin});
      ((u64*)halves)[row * quads + index] = quad.high;
      squares += quad.squares, lost += quad.lost;
    }
    squares = lane_sum<8>(squares), lost = lane_sum<8>(lost);
    if (row < n && lane() % 8 == 0) norms[row] = {0.5f * squares, lost};
  }
}

// The negated centres, padded to whole tiles, as the very slabs that each screen will copy, in order.
// `biases` and `margins` have those of the first screen and then those of the second.
KERNEL pack_centers(const double* centers, const double* before, int k, int d, const double* origin,
                    float slope, float weight, float floor, float split_slope, float split_weight,
                    float split_floor, u16* halves, u16* split_halves, float* biases, float* margins,
                    float* drifts) {
  const int padded = (k + TILE - 1) / TILE * TILE;
  for (int label = grid_thread() / 32; label < padded; label += grid_threads() / 32) {
    const Center center(centers, lesser(label, k - 1), d, origin);
    auto place = [&](int feature, int per_slab, int first_chunk) {
      const i64 slab = (i64)(label / TILE) * ((d + per_slab - 1) / per_slab) + feature / per_slab;
      return (slab * SLAB + chunk_at(label % TILE, first_chunk + feature % per_slab / 8)) / 2 + feature % 8;
    };
    ROLLED for (int feature = lane(); feature < (d + 31) / 32 * 32; feature += 32) {
      const float value = label < k ? center.negated(feature) : 0;
      halves[place(feature, 32, 0)] = to_half(value);
      if (feature >= (d + 15) / 16 * 16) continue;
      split_halves[place(feature, 16, 0)] = to_half(value);
      split_halves[place(feature, 16, 2)] = to_half(value - from_half(to_half(value)));
    }
    if (lane() < 2) {
      const Margin bound =
          lane() ? Margin{split_slope, split_weight, split_floor} : Margin{slope, weight, floor};
      biases[lane() * padded + label] = label < k ? center.bias(bound) : NO_SCORE;
      margins[lane() * padded + label] = center.margin(bound);
    }
    if (drifts && label < k) center.note_drift(before, drifts, label, k);
  }
}

// A whole warp decides one row in float64, among each slice's best centre if that is under the ceiling, and
// all of a slice whose second is under it too.
DEVICE int recheck(const Finalists& finalists, int index, float ceiling, Rows data, i64 row,
                   const double* centers, int k) {
  Least nearest;
  const int slice_size = (k + TILE - 1) / TILE * 16;
  ROLLED for (int slice = -1; slice < SLICES; ++slice) {  // -1 stands for the eight best.
    if (slice >= 0 && finalists.scores(slice, index).second > ceiling) continue;
    ROLLED for (int i = lane(); i < (slice < 0 ? SLICES : slice_size); i += 32) {
      const int label = slice < 0 ? finalists.label(i, index) : center_at(i / 16, slice, i % 16);
      if (label < k && !(slice < 0 && finalists.scores(i, index).best > ceiling))
        nearest.offer(data.distance(row, centers + (i64)label * data.d), label);
    }
  }
  nearest.share();
  return nearest.index;
}

// sm_75 has shared memory for only one block; on sm_120 the second screen would spill with two.
#define TENSOR_BLOCKS (__CUDA_ARCH__ < 800 || (SPLIT && __CUDA_ARCH__ >= 1000) ? 1 : 2)

// The first screen takes the rows whose slack has run out (all, if `drifts` is null). The second, with
// SPLIT, takes those that it left in doubt. Null `digits` turn the sums off.
// Instances: 2, false | 4, false | 2, true
template <int STAGES, bool SPLIT>
KERNEL_FITTING(TENSOR_BLOCKS)
assign_tensor(const void* X, Stored type, i64 n, int d, const double* origin, const float* narrow_origin,
              const u16* halves, const float2* norms, const double* centers, int k, const u16* center_halves,
              const float* biases, const float* margins, float slope, float weight, float floor,
              const float* drifts, float* slacks, int* labels, const double* weights, i64* digits, int copies,
              i64 copy_size, int places, double scale, i64* moved) {
  const Rows data{X, type, d};
  __shared__ Finalists finalists;
  Batches<TILE> batches{n};
  auto due = [&](i64 row) {
    return SPLIT ? slacks[row] == DOUBTFUL : slack_runs_out(slacks, labels, row, drifts, k);
  };
  while (const int size = batches.fill(due)) {
    auto row_at = [&](int index) -> i64 { return batches.row(lesser(index, size - 1)); };
    const u32 part = threadIdx.x % 4, own = threadIdx.x / 4, chunks = (d + 7u) / 8;
    const u32 sources[2] = {(u32)row_at(own), (u32)row_at(own + 64)};
    auto load_rows = [&](char* buffer, u32 slab) {
      if constexpr (SPLIT) {  // Few rows come here, so their low halves are not worth storing.
        ROLLED for (u32 index = own; index < size; index += 64) {
          const Quad quad(data, row_at(index), slab * 16 + part * 4, {origin, narrow_origin});
          const u32 place = chunk_at(index, part / 2) + part % 2 * 8;
          *(u64*)(buffer + place) = quad.high, *(u64*)(buffer + (place ^ 32)) = quad.low;
        }
      } else {
        const u32 chunk = slab * 4 + part;
        UNROLL for (int i = 0; i < 2; ++i)
          copy_async(buffer + chunk_at(own, part) + i * SLAB / 2,
                     (const uint4*)halves + ((u64)sources[i] * chunks + lesser(chunk, chunks - 1)),
                     chunk < chunks);
      }
    };
    score_batch<STAGES, SPLIT>(finalists, size, d, k, center_halves, biases, load_rows);

    const int index = warp() * 16 + lane() % 16;
    const bool mine = lane() < 16 && index < size;
    const i64 row = row_at(index);
    int label;
    const BestTwo scores = finalists.overall(index, label);
    label = lesser(label, k - 1);  // Spare rows of the tile hold anything.
    const float2 norm = norms[row];
    const Verdict verdict(scores, norm.x, Margin{slope, weight, floor}.of(norm.x, norm.y), margins[label]);
    if constexpr (SPLIT)
      for (u32 doubts = __ballot_sync(ALL_LANES, mine && !verdict.certain); doubts; doubts &= doubts - 1) {
        const int owner = __ffs(doubts) - 1, other = warp() * 16 + owner;
        const float ceiling = __shfl_sync(ALL_LANES, verdict.ceiling, owner);
        const int nearest = recheck(finalists, other, ceiling, data, row_at(other), centers, k);
        label = lane() == owner ? nearest : label;
      }
    const bool decided = mine && (SPLIT || verdict.certain);
    const int before = decided && digits ? labels[row] : label;
    if (mine) slacks[row] = decided ? verdict.slack() : DOUBTFUL;
    if (decided) labels[row] = label;
    Ledger ledger{own_copy(digits, copies, copy_size), places, d + 1, scale, 0};
    ledger.post(row, before, label, WeightedRow{data, weights});
    ledger.close(WeightedRow{data, weights}, moved);
  }
}
