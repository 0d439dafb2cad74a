// Scores on the tensor cores.
//
// A block takes 128 rows through all centres, 128 at a time, in slabs of 64 bytes a row that pass through a
// ring of STAGES buffers. Rows that fit in the ring stay there for all centres. Its warps stand 4 by 2, each
// with 32 x 64 scores in registers, and keep only the best two of each row.
#include "screening.cuh"

constexpr int TILE = 128;        // Rows, and centres.
constexpr u32 SLAB = TILE * 64;  // The bytes of one buffer.
constexpr int SLICES = 8;        // The threads that share a row. Each sees its own slice of the centres.

// Where a slab has one of a row's four 16-byte chunks: swizzled, so that eight rows lie in different banks.
DEVICE u32 chunk_at(u32 row, u32 chunk) { return row * 64 + (chunk ^ (row >> 1 & 3)) * 16; }

DEVICE int first_row() { return warp() / 2 * 32; }
DEVICE int first_center() { return warp() % 2 * 64; }
DEVICE int center_at(int tile, int slice, int tag) {
  return tile * TILE + slice / 4 * 64 + tag / 2 * 8 + slice % 4 * 2 + tag % 2;
}

// Adds one slab's products to a warp's scores. A slab is 32 features; or with SPLIT it is the high and then
// the low halves of 16, whose products start from zero, so that the tensor cores round only a short sum.
// Unless `whole`, the second half of a slab of 32 is padding.
template <bool SPLIT>
DEVICE void multiply(float (&scores)[2][8][4], const char* rows, const char* centers, bool whole) {
  // Eight rows on, the swizzle is the same; two chunks on, it differs in one bit.
  const u32 row_place = chunk_at(first_row() + lane() % 16, lane() / 16);
  if constexpr (SPLIT) {
    const u32 center_place = chunk_at(first_center() + lane() % 8, lane() / 8);
    UNROLL for (int i = 0; i < 2; ++i) {
      u32 high[4], low[4];
      load_matrices(high, rows + row_place + i * 16 * 64);
      load_matrices(low, rows + (row_place ^ 32) + i * 16 * 64);
      UNROLL for (int j = 0; j < 8; ++j) {
        u32 b[4];
        float sum[4] = {};
        load_matrices(b, centers + center_place + j * 8 * 64);
        multiply_add(sum, low, b[0], b[1]);
        multiply_add(sum, high, b[2], b[3]);
        multiply_add(sum, high, b[0], b[1]);
        UNROLL for (int e = 0; e < 4; ++e) scores[i][j][e] += sum[e];
      }
    }
  } else {
    const u32 center_place = chunk_at(first_center() + lane() / 16 * 8 + lane() % 8, lane() / 8 % 2);
    UNROLL for (u32 step = 0; step < 64; step += 32) {
      if (step && !whole) break;
      u32 a[2][4];
      UNROLL for (int i = 0; i < 2; ++i) load_matrices(a[i], rows + (row_place ^ step) + i * 16 * 64);
      UNROLL for (int j = 0; j < 8; j += 2) {
        u32 b[4];
        load_matrices(b, centers + (center_place ^ step) + j * 8 * 64);
        UNROLL for (int i = 0; i < 2; ++i)
          multiply_add(scores[i][j], a[i], b[0], b[1]), multiply_add(scores[i][j + 1], a[i], b[2], b[3]);
      }
    }
  }
}

// The best two scores of each row in each slice, and the tile of the best. Registers have no room for them.
struct Finalists {
  float best[SLICES * TILE], second[SLICES * TILE];
  u16 tile[SLICES * TILE];

  static DEVICE int at(int slice, int row) { return (slice / 4 * TILE + row) * 4 + slice % 4; }
  DEVICE BestTwo scores(int slice, int row) const { return {best[at(slice, row)], second[at(slice, row)]}; }
  DEVICE int label(int slice, int row) const {
    return center_at(tile[at(slice, row)], slice, scores(slice, row).tag());
  }

  // A row's best two of all slices. `winner` gets the label of the best.
  DEVICE BestTwo overall(int row, int& winner) const {
    BestTwo found;
    int leading = 0;
    ROLLED for (int slice = 0; slice < SLICES; ++slice) {
      const u32 leader = found.bits();
      found.take(scores(slice, row).best), found.take(scores(slice, row).second);
      leading = found.bits() == leader ? leading : slice;
    }
    winner = label(leading, row);
    return found;
  }

  // A thread's scores are of rows lane / 4 + 0, 8, 16 and 24 of its warp's.
  DEVICE void update(const float (&fresh)[2][8][4], int index, bool busy) {
    UNROLL for (int r = 0; r < 4; ++r) {
      const int place = at(warp() % 2 * 4 + lane() % 4, first_row() + r * 8 + lane() / 4);
      BestTwo found = index ? BestTwo{best[place], second[place]} : BestTwo{};
      const u32 leader = found.bits();
      if (busy)
        UNROLL for (int tag = 0; tag < 16; ++tag)
          found.offer(fresh[r / 2][tag / 2][r % 2 * 2 + tag % 2], tag);
      best[place] = found.best, second[place] = found.second;
      if (!index || found.bits() != leader) tile[place] = index;
    }
  }
};

// Scores a batch. `load_rows(buffer, slab)` starts to fill a buffer with a slab of its rows.
template <int STAGES, bool SPLIT, class LoadRows>
DEVICE void score_batch(Finalists& finalists, int size, int d, int k, const u16* centers, const float* biases,
                        LoadRows load_rows) {
  constexpr u32 FEATURES = SPLIT ? 16 : 32, RING = STAGES * SLAB;
  char *row_ring = (char*)dynamic_shared(), *center_ring = row_ring + RING;
  const u32 slabs = (d + FEATURES - 1) / FEATURES, tiles = (k + TILE - 1u) / TILE;
  const bool resident = slabs <= STAGES;

  u32 next = 0, next_slab = 0;
  auto prefetch = [&] {
    if (next < tiles * slabs) {
      const u32 stage = next * SLAB % RING;
      const char* from = (const char*)centers + (u64)next * SLAB + threadIdx.x * 16;
      UNROLL for (u32 part = 0; part < SLAB; part += SLAB / 2)
        copy_async(center_ring + stage + threadIdx.x * 16 + part, from + part, true);
      if (!resident || next < slabs) load_rows(row_ring + stage, next_slab);
    }
    ++next, next_slab = next_slab + 1 == slabs ? 0 : next_slab + 1;
    commit_copies();
  };
  ROLLED for (int stage = 0; stage < STAGES - 1; ++stage) prefetch();

  ROLLED for (u32 tile = 0; tile < tiles; ++tile) {
    const bool busy = first_row() < size && tile * TILE + first_center() < k;
    float scores[2][8][4];
    UNROLL for (int j = 0; j < 8; ++j) {
      const float2 bias = __ldg((const float2*)(biases + tile * TILE + first_center()) + lane() % 4 + j * 4);
      UNROLL for (int e = 0; e < 8; ++e) scores[e / 4][j][e % 4] = e % 2 ? bias.y : bias.x;
    }
    ROLLED for (u32 slab = 0; slab < slabs; ++slab) {
      await_copies<STAGES - 2>();
      __syncthreads();
      prefetch();
      const u32 stage = next * SLAB % RING;  // The loads are a whole ring ahead.
      if (busy)
        multiply<SPLIT>(scores, row_ring + (resident ? slab * SLAB : stage), center_ring + stage,
                        slab * 32 + 16 < d);
    }
    finalists.update(scores, tile, busy);
  }
  __syncthreads();
}

// Four features of a row: in a frame, as halves, and what those leave over as halves too.
struct Quad {
  u64 high = 0, low = 0;
  float x[4], squares = 0, lost = 0;

  DEVICE Quad(Rows data, i64 row, int first, const Frame& frame) {
    typed(data.values, data.type, [&](auto* X) {
      UNROLL for (int i = 0; i < 4; ++i)
        x[i] = frame.as_float(i < data.d - first ? (X + row * data.d + first)[i] : 0, first + i);
    });
    UNROLL for (int i = 0; i < 4; ++i) {
      const float value = x[i] = frame.place(x[i], first + i), rest = value - from_half(to_half(value));
      high |= u64(to_half(value)) << 16 * i, low |= u64(to_half(rest)) << 16 * i;
      squares = fmaf(value, value, squares), lost = fmaf(rest, rest, lost);
    }
  }
};

constexpr int MAX_REGIONS = 16;
constexpr float DOUBTFUL = -1.f;  // The slack by which the first screen hands a row to the second.

// Sixteen bits for each row: what rounding to halves lost, rounded up to 12 bits, and its region.
DEVICE u16 note_of(float lost, int region) { return ((__float_as_uint(lost) >> 20) + 1) << 4 | region; }
DEVICE float lost_in(u16 note) { return __uint_as_float(u32(note >> 4) << 20); }
DEVICE int region_in(u16 note) { return note % MAX_REGIONS; }
