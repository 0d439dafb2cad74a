// Scores on the tensor cores. A warp takes 32 rows through the centres, a tile at a time.
//
// The centres' slabs pass through two buffers in shared memory, which the block's warps share. A row's codes
// go straight to registers, and up to 128 features they stay there for all tiles. A lane has four rows, and
// of each tile one strand of 16 centres. It finds only the least of each 16 scores, and sets them aside, as
// they are, if that is under the row's *ceiling*: the score above which a centre cannot be the nearest.
#include "codes.cuh"

constexpr int STRAND = 16;

// The values of a lane's four rows, in one load or store.
struct alignas(16) Four {
  float values[4];

  static DEVICE Four& in(float* of_rows) { return ((Four*)of_rows)[threadIdx.x / 4]; }
  DEVICE float& operator[](int index) { return values[index]; }
};

// What the tiles need to know of the block's rows. Thread i looks after row i, and each four threads score
// the same four rows. It is in shared memory, because the scores and the codes leave few registers.
struct Batch {
  const uint4* codes[THREADS];
  float steps[THREADS], margins[THREADS], ceilings[THREADS];
  Four dismissed[THREADS];  // For each thread, the least scores that it has not set aside.

  static DEVICE int row(int index) { return threadIdx.x / 4 * 4 + index; }
};

// A region's slabs, as they pass through shared memory. The whole block calls these. It always asks for one
// slab more than it takes, so the array of slabs ends with a spare one.
struct SlabStream {
  const uint4* next;
  u32 turn = 0;  // The offset of the buffer that is being filled.

  // The buffers must be idle.
  DEVICE SlabStream(const Slab* first) : next((const uint4*)first + threadIdx.x) { request(); }

  // Waits for the next slab, and asks for the one after it.
  DEVICE const Slab& advance() {
    const Slab& slab = buffer();
    turn ^= sizeof(Slab);
    await_copies();
    __barrier_sync(0);  // Unlike __syncthreads, it lets warps come from different turns of a loop.
    request();
    return slab;
  }

  DEVICE void request() {
    constexpr int WORDS = sizeof(Slab) / 16;
    static_assert(WORDS % THREADS == 0);
    UNROLL for (int first = 0; first < WORDS; first += THREADS)
      copy_async((uint4*)&buffer() + threadIdx.x + first, next + first);
    next += WORDS;
  }

  DEVICE Slab& buffer() const {
    __shared__ Slab buffers[2];
    return *(Slab*)((char*)buffers + turn);
  }
};

// The lane's part of half a slab of its rows: 16 features of each. Past a row's last feature it reads the
// next row's codes, which meet only zeros.
struct RowCodes {
  uint4 words[4];

  static DEVICE RowCodes stored(const Batch& batch, int half_slab) {
    RowCodes found;
    UNROLL for (int i = 0; i < 4; ++i)
      found.words[i] = __ldg(batch.codes[Batch::row(i)] + half_slab * 4 + lane() % 4);
    return found;
  }

  DEVICE RowCodes unflipped() const {
    RowCodes found;
    UNROLL for (int i = 0; i < 4; ++i)
      found.words[i] = {words[i].x ^ FLIP, words[i].y ^ FLIP, words[i].z ^ FLIP, words[i].w ^ FLIP};
    return found;
  }
};

// The lane's sums of products of codes. A product is the same in any order of the features, so a lane simply
// takes the same 16 bytes of a row and of a centre.
template <bool WIDE>
struct Products {
  // Up to 128 features a sum is under 2^22 in size, so added to this float's bits it needs no conversion.
  static constexpr float LIFT = 0x1.8p23f;
  int sums[2][TILE / 8][4];

  DEVICE Products() {
    UNROLL for (int i = 0; i < TILE; ++i) sums[i / 32][i / 4 % 8][i % 4] = WIDE ? 0 : __float_as_int(LIFT);
  }

  DEVICE void add(const RowCodes& rows, const Slab& slab, int half) {
    UNROLL for (int j = 0; j < TILE / 8; ++j) {
      const uint4 center = ((const uint4*)slab.codes[half][j * 8])[lane()];
      UNROLL for (int i = 0; i < 2; ++i) {
        const uint4 upper = rows.words[2 * i], lower = rows.words[2 * i + 1];
        multiply_add(sums[i][j], {upper.x, upper.y}, {lower.x, lower.y}, {center.x, center.y});
        multiply_add(sums[i][j], {upper.z, upper.w}, {lower.z, lower.w}, {center.z, center.w});
      }
    }
  }

  // bias + the centre's step * the row's step * sum.
  DEVICE void score(const Slab& slab, Four steps, float (&scores)[4][STRAND]) const {
    UNROLL for (int j = 0; j < TILE / 8; ++j) {
      const Slab::Pair pair = slab.pairs[j * 4 + lane() % 4];
      UNROLL for (int item = 0; item < 8; ++item) {
        const int row = item / 2, side = item % 2, sum = sums[row / 2][j][item % 4];
        const float step = steps[row];
        const float product = WIDE ? sum * step : fmaf(__int_as_float(sum), step, -LIFT * step);
        scores[row][2 * j + side] = fmaf(product, pair.steps[side], pair.biases[side]);
      }
    }
  }
};

// The scores of one row in one strand.
struct alignas(16) Record {
  float4 quads[STRAND / 4];
  u32 place;  // 4 * the tile + which of the lane's rows.

  DEVICE int row() const { return Batch::row(place % 4); }
  DEVICE float score(int index) const { return ((const float*)quads)[index]; }
  DEVICE int rank(int index) const { return place / 4 * TILE + index / 2 * 8 + lane() % 4 * 2 + index % 2; }
};

// The records that a lane has set aside. They lie in global memory, but are few enough to stay cached.
struct RecordStack {
  static constexpr int DEPTH = 16;
  Record* records;
  u32 end = bottom();

  static DEVICE u32 bottom() { return grid_thread() * DEPTH; }
  DEVICE int size() const { return end - bottom(); }
  DEVICE const Record& top() const { return records[end - 1]; }
  DEVICE void pop() { --end; }

  DEVICE void push_if(bool wanted, const float (&scores)[STRAND], u32 place) {
    Record& record = records[end];
    UNROLL for (int i = 0; i < STRAND; i += 4)
      if (wanted) record.quads[i / 4] = {scores[i], scores[i + 1], scores[i + 2], scores[i + 3]};
    if (wanted) record.place = place;
    end += wanted;
  }
};

// Lowers the ceilings by a tile's scores, and sets aside those that may still count.
DEVICE void sift(const float (&scores)[4][STRAND], const Slab& slab, int tile, Batch& batch,
                 RecordStack& stack) {
  const float center_margin = slab.widest_margins[lane() % 4];
  Four margins = Four::in(batch.margins), ceilings = Four::in(batch.ceilings);
  Four dismissed = batch.dismissed[threadIdx.x];
  UNROLL for (int row = 0; row < 4; ++row) {
    float lowest = scores[row][0];
    UNROLL for (int i = 1; i < STRAND; ++i) lowest = least(lowest, scores[row][i]);
    const float best = across_lanes<4>(fmaf(2, center_margin, lowest), least);
    ceilings[row] = least(ceilings[row], fmaf(2, margins[row], best));
    const bool counts = lowest <= ceilings[row];
    stack.push_if(counts, scores[row], 4 * tile + row);
    dismissed[row] = counts ? dismissed[row] : least(dismissed[row], lowest);
  }
  batch.dismissed[threadIdx.x] = dismissed;
  if (lane() % 4 == 0) Four::in(batch.ceilings) = ceilings;
}

// Goes through the batch's tiles of `slabs` slabs each, until they end or a stack is full. The warp scores
// only those before `reach`.
template <bool WIDE>
DEVICE void score_tiles(Batch& batch, SlabStream& stream, int slabs, int& tile, int tiles, int reach,
                        RecordStack& stack) {
  const u32 fullest = stack.bottom() + stack.DEPTH - 4;  // That still has room for a tile.
  RowCodes first = RowCodes::stored(batch, 0);  // If WIDE, always the half that comes next, still flipped.
  RowCodes second;
  if (!WIDE) first = first.unflipped(), second = RowCodes::stored(batch, 1).unflipped();
  auto finish = [&](const Products<WIDE>& products, const Slab& slab) {
    float scores[4][STRAND];
    products.score(slab, Four::in(batch.steps), scores);
    sift(scores, slab, tile, batch, stack);
  };
  ROLLED do {
    if constexpr (WIDE) {
      Products<WIDE> products;
      const Slab* slab;
      ROLLED for (int index = 0; index < slabs; ++index) {
        slab = &stream.advance();
        if (tile >= reach) continue;
        constexpr int UNROLLED = __CUDA_ARCH__ < 1000 ? 2 : 1;  // From sm_100 on it would spill.
        _Pragma("unroll UNROLLED") for (int half = 0; half < 2; ++half) {
          const RowCodes rows = first.unflipped();
          first = RowCodes::stored(batch, half && index + 1 == slabs ? 0 : 2 * index + half + 1);
          products.add(rows, *slab, half);
          __syncwarp();  // Or the compiler would load both halves at once, and spill.
        }
      }
      if (tile < reach) finish(products, *slab);
    } else if (const Slab& slab = stream.advance(); tile < reach) {
      Products<WIDE> products;
      products.add(first, slab, 0);
      products.add(second, slab, 1);
      finish(products, slab);
    }
  } while (++tile < tiles && __all_sync(ALL_LANES, stack.end <= fullest));
}
