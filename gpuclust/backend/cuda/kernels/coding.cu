// The rows, made ready for tensor.cu: coded and put in order once, and sorted by their bounds at each step.
#include "codes.cuh"

// The region whose origin is nearest, for the eight lanes that share a row. `offsets` has the origins in the
// first frame.
DEVICE int nearest_region(Rows data, i64 row, Frame first, const float4* offsets, int regions) {
  const int quads = padded_features(data.d) / 4;
  float totals[MAX_REGIONS] = {};
  ROLLED for (int index = lane() % 8; index < quads; index += 8) {
    const Quad quad = Quad::read(data, row, index, first);
    UNROLL for (int region = 0; region < MAX_REGIONS; ++region)
      if (region < regions)
        totals[region] = quad.add_squared_gaps(__ldg(offsets + region * quads + index), totals[region]);
  }
  int nearest = 0;
  float shortest = INF32;
  UNROLL for (int region = 0; region < MAX_REGIONS; ++region) {
    const float total = region < regions ? lane_sum<8>(totals[region]) : INF32;
    if (total < shortest) shortest = total, nearest = region;
  }
  return nearest;
}

// Codes each row in its region's frame, and counts the regions' rows in `sizes`. Eight lanes take a row.
KERNEL code_rows(const void* X, Stored type, i64 n, int d, const double* origin, const float* narrow_origin,
                 const float4* offsets, int regions, u32* codes, RowNote* notes, u32* sizes) {
  const Rows data{X, type, d};
  const Frame frames{origin, narrow_origin};
  const int quads = code_bytes(d) / 4;
  u32 counted = 0;  // Lane r counts the warp's rows of region r.
  for (i64 item = grid_thread() / 8; item - lane() / 8 < n; item += grid_threads() / 8) {
    const i64 row = lesser(item, n - 1);
    RowNote note;
    note.region = regions > 1 ? nearest_region(data, row, frames, offsets, regions) : 0;
    const Frame frame = frames.number(note.region, d);

    float peak = 0, squares = 0;
    ROLLED for (int index = lane() % 8; index < quads; index += 8) {
      const Quad quad = Quad::read(data, row, index, frame);
      UNROLL for (int i = 0; i < 4; ++i) peak = most(peak, fabsf(quad.x[i]));
      squares = quad.add_squared_gaps({0, 0, 0, 0}, squares);
    }
    note.half_norm = 0.5f * lane_sum<8>(squares);
    peak = lane_max<8>(peak);

    Coder coder(note.far() ? 0 : peak);
    ROLLED for (int index = lane() % 8; index < quads && item < n; index += 8) {
      const Quad quad = Quad::read(data, row, index, frame);
      u32 word = 0;
      UNROLL for (int i = 0; i < 4; ++i) word |= (coder.code(quad.x[i]) & 255u) << 8 * i;
      codes[row * quads + index] = word ^ FLIP;
    }
    note.step = coder.step;
    note.residual = lane_sum<8>(coder.residual);
    if (item < n && lane() % 8 == 0) notes[row] = note;
    UNROLL for (int leader = 0; leader < 32; leader += 8)
      counted += __shfl_sync(ALL_LANES, item < n ? note.region : -1, leader) == lane();
  }
  if (counted) atomicAdd(sizes + lane(), counted);
}

// Fills the `length` places of the order. `placed` starts as zeros, and counts each region's rows so far.
KERNEL order_rows(const RowNote* notes, i64 n, const u32* sizes, u32* placed, u32* order, i64 length) {
  __shared__ u32 found[MAX_REGIONS];
  __shared__ i64 starts[MAX_REGIONS];
  for (i64 index = grid_thread(); index < length; index += grid_threads())
    if (const Place place(index, sizes); place.offset >= sizes[place.region]) order[index] = NO_ROW;

  const bool leads = threadIdx.x < MAX_REGIONS;  // Thread r speaks for region r.
  i64 first = 0;
  for (int region = 0; leads && region < threadIdx.x; ++region) first += Place::padded(sizes[region]);
  if (leads) found[threadIdx.x] = 0;
  __syncthreads();
  for (i64 row = grid_thread(); row - threadIdx.x < n; row += grid_threads()) {
    const int region = row < n ? notes[row].region : 0;
    const u32 rank = row < n ? atomicAdd(found + region, 1u) : 0;
    __syncthreads();
    if (leads && found[threadIdx.x]) {
      starts[threadIdx.x] = first + atomicAdd(placed + threadIdx.x, found[threadIdx.x]);
      found[threadIdx.x] = 0;
    }
    __syncthreads();
    if (row < n) order[starts[region] + rank] = row;
  }
}

// A row's need is one of this many: none, or a whole number of equal shares of the tiles.
constexpr int NEEDS = 32;

// The centres are ranked by falling drift. A row must score only the first few tiles: those up to where the
// drifts are too small to close the gap between its bounds. This sorts each chunk of the order by that need,
// and gives each run of 32 rows a *reach*: the number of tiles that the neediest of them must score.
//
// The bounds become those of the new centres: `lower` then holds for the centres beyond the reach. With null
// `drifts` the rows have no labels or bounds yet, and need every tile.
KERNEL sort_rows(u32* order, i64 length, const float* drifts, const float* tile_drifts, int k, int* labels,
                 Bounds* bounds, int* reaches) {
  constexpr int COUNT = CHUNK / THREADS;
  __shared__ float beyond[NEEDS];  // The largest drift among the centres that a need leaves out.
  __shared__ int found[NEEDS], run_needs[CHUNK / 32];
  const int tiles = tiles_of(k), share = (tiles - 1) / (NEEDS - 1) + 1, all = (tiles - 1) / share + 1;
  if (threadIdx.x < all) beyond[threadIdx.x] = tile_drifts[threadIdx.x * share];
  auto lowered = [&](float lower, int need) {
    return need < all ? (lower - beyond[need]) * (1 - ROUNDING) : INF32;
  };

  for (i64 first = (i64)blockIdx.x * CHUNK; first < length; first += (i64)gridDim.x * CHUNK) {
    if (threadIdx.x < NEEDS) found[threadIdx.x] = 0;
    __syncthreads();
    u32 rows[COUNT];
    Bounds known[COUNT];
    int needs[COUNT], places[COUNT];
    UNROLL for (int i = 0; i < COUNT; ++i) {
      rows[i] = order[first + i * THREADS + threadIdx.x];
      known[i] = {INF32, 0};
      if (rows[i] != NO_ROW && drifts) {
        known[i] = bounds[rows[i]];
        known[i].upper = (known[i].upper + drifts[labels[rows[i]]]) * (1 + ROUNDING);
      }
    }
    UNROLL for (int i = 0; i < COUNT; ++i) {
      needs[i] = 0;
      UNROLL for (int step = NEEDS / 2; step;
                  step /= 2)  // A search for the least need that keeps the gap open.
        if (needs[i] + step <= all && !(lowered(known[i].lower, needs[i] + step - 1) > known[i].upper))
          needs[i] += step;
      if (rows[i] == NO_ROW) needs[i] = 0;
      places[i] = atomicAdd(found + needs[i], 1);
    }
    __syncthreads();
    int at_least = found[lane()];  // Lane i counts the rows that need i or more.
    UNROLL for (int step = 1; step < NEEDS; step *= 2) {
      const int further = __shfl_down_sync(ALL_LANES, at_least, step);
      at_least += lane() + step < NEEDS ? further : 0;
    }
    UNROLL for (int i = 0; i < COUNT; ++i) {
      places[i] += __shfl_sync(ALL_LANES, at_least, needs[i]) - found[needs[i]];
      order[first + places[i]] = rows[i];
      if (places[i] % 32) continue;
      run_needs[places[i] / 32] = needs[i];
      reaches[(first + places[i]) / 32] = lesser(needs[i] * share, tiles);
    }
    __syncthreads();
    UNROLL for (int i = 0; i < COUNT; ++i) {
      if (rows[i] == NO_ROW) continue;
      bounds[rows[i]] = {known[i].upper, lowered(known[i].lower, run_needs[places[i] / 32])};
      if (!drifts) labels[rows[i]] = -1;
    }
  }
}
