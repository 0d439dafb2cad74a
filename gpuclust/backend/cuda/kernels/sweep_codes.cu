// A sweep on the tensor cores, with the codes, tiles and margins of the K-means screen (see screening.cuh).
// Every pair whose bound is under its row's ceiling is offered to the row's shortlist.
//
// A block takes THREADS rows through a run of tiles. A lane compares only the least of each 16 scores, and
// looks at the 16 one by one if that is low enough. tensor.cu says why a block has 192 threads.
#define BLOCK_THREADS 192
#include "shortlists.cuh"
#include "tensor_tile.cuh"

// Codes framed rows: as queries, in `codes`, or else negated as columns, in `slabs`. A warp takes a row.
// `notes` gets each one's step, h(v) - m(v), and m(v).
KERNEL code_framed(const float* X, const float* squared_lengths, i64 n, int d, float slope, float weight,
                   float floor, u8* codes, Slab* slabs, float4* notes) {
  constexpr int HALF = SLAB_FEATURES / 2;
  for (i64 row = grid_thread() / 32; row < n; row += grid_threads() / 32) {
    float peak = 0;
    for (int feature = lane(); feature < d; feature += 32) peak = most(peak, fabsf(X[row * d + feature]));
    Coder coder(lane_max(peak));
    const i64 tile = row / TILE * slabs_of(d);
    const int column = row % TILE;
    for (int feature = lane(); feature < d; feature += 32) {
      const int code = coder.code(X[row * d + feature]);
      if (codes)
        codes[row * code_bytes(d) + feature] = code ^ FLIP;
      else
        slabs[tile + feature / SLAB_FEATURES].codes[feature / HALF % 2][column][feature % HALF] = -code;
    }
    const float half_norm = squared_lengths[row] / 2;
    const float margin = Margin{slope, weight, floor}.of_coded(half_norm, lane_sum(coder.residual), 1);
    if (lane()) continue;
    notes[row] = {coder.step, half_norm - margin, margin, 0};
    if (codes) continue;
    Slab::Pair& pair = slabs[tile + slabs_of(d) - 1].pairs[column / 2];
    pair.steps[column % 2] = coder.step, pair.biases[column % 2] = half_norm - margin;
  }
}

// The lane's scores in the stream's next tile.
DEVICE void score_tile(Batch& batch, SlabStream& stream, int slabs, float (&scores)[4][STRAND]) {
  Products<true> products;
  const Slab* slab;
  ROLLED for (int index = 0; index < slabs; ++index) {
    slab = &stream.advance();
    ROLLED for (int half = 0; half < 2; ++half)
      products.add(RowCodes::stored(batch, 2 * index + half).unflipped(), *slab, half);
  }
  products.score(*slab, Four::in(batch.steps), scores);
}

// Sweeps the columns from `start`, which begins a tile, in runs of `run_tiles` tiles. An estimate lies
// `caution` times both margins above the bound.
KERNEL sweep_codes(const u8* codes, const float4* x_notes, i64 n, const Slab* slabs, const float4* y_notes,
                   int start, int stop, int run_tiles, int d, float caution, const i64* x_groups,
                   const i64* y_groups, float* ceilings, u32* counts, Entry* entries, int* members,
                   int room) {
  __shared__ Batch batch;
  __shared__ float set_aside[STRAND][THREADS];
  const Shortlists lists{ceilings, counts, entries, members, room};
  const int batches = (n - 1) / THREADS + 1, runs = (tiles_of(stop - start) - 1) / run_tiles + 1;
  for (int index = blockIdx.x; index < batches * runs; index += gridDim.x) {
    const int first_row = index % batches * THREADS, first_tile = start / TILE + index / batches * run_tiles;
    const int own = lesser<int>(first_row + threadIdx.x, n - 1);
    __syncthreads();
    batch.codes[threadIdx.x] = (const uint4*)(codes + (i64)own * code_bytes(d));
    batch.steps[threadIdx.x] = x_notes[own].x;
    batch.margins[threadIdx.x] = x_notes[own].y;  // Added to a score, it gives half the bound.
    batch.ceilings[threadIdx.x] = first_row + threadIdx.x < n ? ceilings[own] / 2 : -INF32;
    __syncthreads();
    SlabStream stream(slabs + (i64)first_tile * slabs_of(d));
    ROLLED for (int tile = first_tile; tile < lesser(first_tile + run_tiles, tiles_of(stop)); ++tile) {
      float scores[4][STRAND];
      score_tile(batch, stream, slabs_of(d), scores);
      UNROLL for (int i = 0; i < 4; ++i) {
        const float base = batch.margins[Batch::row(i)], ceiling = batch.ceilings[Batch::row(i)];
        float lowest = scores[i][0];
        UNROLL for (int j = 1; j < STRAND; ++j) lowest = least(lowest, scores[i][j]);
        if (!(base + lowest < ceiling)) continue;
        UNROLL for (int j = 0; j < STRAND; ++j) set_aside[j][threadIdx.x] = scores[i][j];
        const int row = first_row + Batch::row(i);
        ROLLED for (int j = 0; j < STRAND; ++j) {
          const int column = tile * TILE + j / 2 * 8 + lane() % 4 * 2 + j % 2;
          const float half = most(base + set_aside[j][threadIdx.x], 0);
          if (half < ceiling && column < stop && Groups{x_groups, y_groups}.differ(row, column))
            lists.offer(row, column, 2 * half, 2 * fmaf(caution, x_notes[row].z + y_notes[column].z, half));
        }
      }
    }
    await_copies();
  }
}
