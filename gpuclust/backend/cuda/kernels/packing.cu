// What the screens of tensor.cu read: rows and centres as halves, and lists of the rows to score.
//
// A score's error grows with the squared distance from the origin. So the rows are parted into regions, each
// with a frame of its own, and the centres are packed once for each.
#include "tensor_tile.cuh"

// The region whose origin is nearest, for the eight lanes that share a row. `offsets` has the origins in the
// first frame, padded to whole slabs.
DEVICE int nearest_region(Rows data, i64 row, Frame first, const float4* offsets, int regions) {
  const int quads = (data.d + 31) / 32 * 8;
  float totals[MAX_REGIONS] = {};
  ROLLED for (int index = lane() % 8; index < quads; index += 8) {
    const Quad quad(data, row, index * 4, first);
    UNROLL for (int region = 0; region < MAX_REGIONS; ++region) {
      const float4 offset = __ldg(offsets + lesser(region, regions - 1) * quads + index);
      const float origin[4] = {offset.x, offset.y, offset.z, offset.w};
      UNROLL for (int i = 0; i < 4; ++i)
        totals[region] = fmaf(quad.x[i] - origin[i], quad.x[i] - origin[i], totals[region]);
    }
  }
  int nearest = 0;
  float shortest = INF32;
  UNROLL for (int region = 0; region < MAX_REGIONS; ++region)
    if (const float total = lane_sum<8>(totals[region]); total < shortest) shortest = total, nearest = region;
  return nearest;
}

// Once a fit: each row as halves in its region's frame, padded to whole chunks; and the regions' sizes.
KERNEL pack_rows(const void* X, Stored type, i64 n, int d, const double* origin, const float* narrow_origin,
                 const float4* offsets, int regions, u16* halves, float* half_norms, u16* notes, u32* sizes) {
  const Rows data{X, type, d};
  const Frame frames{origin, narrow_origin};
  const int quads = (d + 7) / 8 * 2;
  u32 counted = 0;  // Lane r counts the warp's rows of region r.
  for (i64 row = grid_thread() / 8; row - lane() / 8 < n; row += grid_threads() / 8) {
    const int region = regions > 1 ? nearest_region(data, lesser(row, n - 1), frames, offsets, regions) : 0;
    float squares = 0, lost = 0;
    ROLLED for (int index = lane() % 8; index < quads && row < n; index += 8) {
      const Quad quad(data, row, index * 4, frames.number(region, d));
      ((u64*)halves)[row * quads + index] = quad.high;
      squares += quad.squares, lost += quad.lost;
    }
    squares = lane_sum<8>(squares), lost = lane_sum<8>(lost);
    if (row < n && lane() % 8 == 0) half_norms[row] = 0.5f * squares, notes[row] = note_of(lost, region);
    UNROLL for (int leader = 0; leader < 32; leader += 8)
      counted += __shfl_sync(ALL_LANES, row < n ? region : -1, leader) == lane();
  }
  if (counted) atomicAdd(sizes + lane(), counted);
}

// The negated centres, padded to whole tiles, as the very slabs that each screen will copy, in order.
// `biases` and `margins` are (screen, region, centre).
KERNEL pack_centers(const double* centers, const double* before, int k, int d, const double* origin,
                    int regions, float slope, float weight, float floor, float split_slope,
                    float split_weight, float split_floor, u16* halves, u16* split_halves, float* biases,
                    float* margins, float* drifts) {
  const int padded = (k + TILE - 1) / TILE * TILE;
  for (int item = grid_thread() / 32; item < regions * padded; item += grid_threads() / 32) {
    const int label = item % padded;
    const Center center(centers, lesser(label, k - 1), d, Frame{origin}.number(item / padded, d));
    auto place = [&](int feature, int per_slab, int first_chunk) {
      const i64 slab = (i64)(item / TILE) * ((d + per_slab - 1) / per_slab) + feature / per_slab;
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
      biases[lane() * regions * padded + item] = label < k ? center.bias(bound) : NO_SCORE;
      margins[lane() * regions * padded + item] = center.margin(bound);
    }
    if (drifts && item < k) center.note_drift(before, drifts, label, k);
  }
}

// Lists the rows that a screen must score: for the first, those whose slack has run out (all, if `drifts` is
// null); for the second, those left in doubt. Each region has room in `list` for all of its rows.
KERNEL list_rows(i64 n, int second, const float* drifts, int k, float* slacks, const int* labels,
                 const u16* notes, const u32* sizes, u32* counts, u32* list) {
  __shared__ u32 found[MAX_REGIONS], starts[MAX_REGIONS];
  u32 start = 0;
  for (int region = 0; region < threadIdx.x && threadIdx.x < MAX_REGIONS; ++region) start += sizes[region];
  if (threadIdx.x < MAX_REGIONS) found[threadIdx.x] = 0;
  __syncthreads();
  for (i64 row = grid_thread(); row - threadIdx.x < n; row += grid_threads()) {
    const bool due =
        row < n && (second ? slacks[row] == DOUBTFUL : slack_runs_out(slacks, labels, row, drifts, k));
    const int region = due ? region_in(notes[row]) : 0;
    const u32 rank = due ? atomicAdd(found + region, 1u) : 0;
    __syncthreads();
    if (threadIdx.x < MAX_REGIONS && found[threadIdx.x]) {
      starts[threadIdx.x] = start + atomicAdd(counts + threadIdx.x, found[threadIdx.x]);
      found[threadIdx.x] = 0;
    }
    __syncthreads();
    if (due) list[starts[region] + rank] = row;
  }
}
