// Lloyd's step for many features: a screen in half precision on the tensor cores, a second screen of the
// doubtful rows in high + low halves, and float64 for the centres that are still in the running.
#include "tensor_tile.cuh"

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

// Up to TILE listed rows of one region.
struct Batch {
  int region = 0, size = 0;
  const u32* rows;

  // Batches are numbered through the regions. Past the last, the size is 0.
  DEVICE Batch(u32 number, const u32* sizes, const u32* counts, const u32* list) : rows(list) {
    ROLLED for (; region < MAX_REGIONS; rows += sizes[region++]) {
      const u32 batches = (counts[region] + (TILE - 1ll)) / TILE;
      if (number < batches) {
        rows += number * TILE, size = lesser<u32>(counts[region] - number * TILE, TILE);
        break;
      }
      number -= batches;
    }
  }
  DEVICE u32 row(int index) const { return rows[lesser(index, size - 1)]; }
};

// Fills a buffer with a slab of a batch. A thread brings a quarter each of two rows.
template <bool SPLIT>
struct RowLoader {
  u32 rows[2];
  Rows data;
  const u16* halves;
  Frame frame;

  DEVICE RowLoader(const Batch& batch, Rows data, const u16* halves, Frame frame)
      : rows{batch.row(threadIdx.x / 4), batch.row(threadIdx.x / 4 + 64)},
        data(data),
        halves(halves),
        frame(frame) {}

  DEVICE void operator()(char* buffer, u32 slab) const {
    const u32 part = threadIdx.x % 4, own = threadIdx.x / 4;
    if constexpr (SPLIT) {  // Few rows come here, so their low halves are not worth storing.
      ROLLED for (int i = 0; i < 2; ++i) {
        const Quad quad(data, i ? rows[1] : rows[0], slab * 16 + part * 4, frame);
        const u32 place = chunk_at(own, part / 2) + part % 2 * 8 + i * SLAB / 2;
        *(u64*)(buffer + place) = quad.high, *(u64*)(buffer + (place ^ 32)) = quad.low;
      }
    } else {
      const u32 chunks = (data.d + 7u) / 8, chunk = slab * 4 + part;
      UNROLL for (int i = 0; i < 2; ++i)
        copy_async(buffer + chunk_at(own, part) + i * SLAB / 2,
                   (const uint4*)halves + ((u64)rows[i] * chunks + lesser(chunk, chunks - 1)),
                   chunk < chunks);
    }
  }
};

// Scores the rows that `list_rows` has listed. SPLIT is the second screen. Null `digits` turn the sums off.
// Instances: 2, false | 4, false | 2, true
template <int STAGES, bool SPLIT>
KERNEL_FITTING(TENSOR_BLOCKS)
assign_tensor(const void* X, Stored type, int d, const double* origin, const float* narrow_origin,
              const u16* halves, const float* half_norms, const u16* notes, const u32* sizes,
              const u32* counts, const u32* list, const double* centers, int k, const u16* center_halves,
              const float* biases, const float* margins, float slope, float weight, float floor,
              float* slacks, int* labels, const double* weights, i64* digits, int copies, i64 copy_size,
              int places, double scale, i64* moved) {
  const Rows data{X, type, d};
  const int padded = (k + TILE - 1) / TILE * TILE, width = SPLIT ? (d + 15) / 16 * 32 : (d + 31) / 32 * 32;
  __shared__ Finalists finalists;
  for (u32 number = blockIdx.x;; number += gridDim.x) {
    Batch batch(number, sizes, counts, list);
    if (!batch.size) break;
    const RowLoader<SPLIT> loader(batch, data, halves, Frame{origin, narrow_origin}.number(batch.region, d));
    score_batch<STAGES, SPLIT>(finalists, batch.size, d, k,
                               center_halves + (i64)batch.region * padded * width,
                               biases + batch.region * padded, loader);

    batch = Batch(number, sizes, counts, list);  // To find it again costs less than to keep it in registers.
    const int index = warp() * 16 + lane() % 16;
    const bool mine = lane() < 16 && index < batch.size;
    const i64 row = batch.row(index);
    int label;
    const BestTwo scores = finalists.overall(index, label);
    const float margin = Margin{slope, weight, floor}.of(half_norms[row], lost_in(notes[row]));
    const Verdict verdict(scores, half_norms[row], margin, margins[batch.region * padded + label]);
    if constexpr (SPLIT)
      for (u32 doubts = __ballot_sync(ALL_LANES, mine && !verdict.certain); doubts; doubts &= doubts - 1) {
        const int owner = __ffs(doubts) - 1, other = warp() * 16 + owner;
        const float ceiling = __shfl_sync(ALL_LANES, verdict.ceiling, owner);
        const int nearest = recheck(finalists, other, ceiling, data, batch.row(other), centers, k);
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
