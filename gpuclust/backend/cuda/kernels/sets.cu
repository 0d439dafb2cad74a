// Intersections of sets that are kept as bits.
#include "tile.cuh"

template <class Use>
DEVICE void count_shared(const u32* A, i64 n, const u32* B, i64 m, int words, Use use) {
  for (i64 index = blockIdx.x; index < Tile<u32>::count(n) * Tile<u32>::count(m); index += gridDim.x) {
    const auto tile = Tile<u32>::numbered(index, n, m);
    int counts[4][4] = {};
    tile.sweep(
        words, [&](int side, auto fill) { fill(side ? B : A); },
        [&](int first, int last) {
          tile.reduce(counts, first, last,
                      [](int count, u32 a, u32 b, int) { return count + __popc(a & b); });
        });
    use(tile, counts);
  }
}

KERNEL overlaps(const u32* A, i64 n, const u32* B, i64 m, int words, int* out) {
  count_shared(A, n, B, m, words, [&](const Tile<u32>& tile, const int (&counts)[4][4]) {
    EACH_PAIR(i, j)
      if (tile.row(i) < n && tile.column(j) < m) out[tile.row(i) * m + tile.column(j)] = counts[i][j];
  });
}

// Half a warp holds 16 neighbouring columns of a row, so its votes are half a word of the result.
KERNEL similar_sets(const u32* A, i64 n, const u32* B, i64 m, int words, const int* a_needs,
                    const int* b_needs, int worth, u32* out) {
  const i64 halves = (m + 31) / 32 * 2;
  count_shared(A, n, B, m, words, [&](const Tile<u32>& tile, const int (&counts)[4][4]) {
    EACH_PAIR(i, j) {
      const i64 row = tile.row(i), column = tile.column(j);
      const u32 votes = __ballot_sync(
          ALL_LANES, row < n && column < m && worth * counts[i][j] >= a_needs[row] + b_needs[column]);
      if (lane() % 16 == 0 && row < n && column / 16 < halves)
        ((u16*)out)[row * halves + column / 16] = votes >> lane();
    }
  });
}
