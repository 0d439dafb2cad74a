// Blocks of the distance matrix. A result goes to `wide`, or if that is null, rounded, to `rounded`.
#include "metric.cuh"

DEVICE void put(double* wide, float* rounded, i64 place, double value) {
  if (wide)
    wide[place] = value;
  else
    rounded[place] = narrow(value);
}

KERNEL tiled_pairs(const void* X, Stored x_type, i64 n, const void* Y, Stored y_type, i64 m, int d, int term,
                   const double* weights, double divisor, int root, double p, double* wide, float* rounded) {
  const Metric metric{term, weights, divisor, root, p};
  for (i64 index = blockIdx.x; index < Tile<double>::count(n) * Tile<double>::count(m); index += gridDim.x) {
    const auto tile = Tile<double>::numbered(index, n, m);
    measure(tile, {{X, x_type, d}, {Y, y_type, d}}, metric, [&](int i, int j, double total) {
      put(wide, rounded, tile.row(i) * m + tile.column(j), metric.finish(total));
    });
  }
}

// A thread for each pair: for too few columns to fill a tile, and for POWER, whose arithmetic hides any load.
// With `repair` it computes only what `float_pairs` has marked.
KERNEL single_pairs(const void* X, Stored x_type, i64 n, const void* Y, Stored y_type, i64 m, int d, int term,
                    const double* weights, double divisor, int root, double p, double* wide, float* rounded,
                    int repair) {
  const Metric metric{term, weights, divisor, root, p};
  for (i64 place = grid_thread(); place < n * m; place += grid_threads())
    if (!repair || rounded[place] < 0)
      put(wide, rounded, place, metric.between({X, x_type, d}, place / m, {Y, y_type, d}, place % m));
}

// SQUARE, ABSOLUTE or PEAK in float32, for rows that float32 holds exactly. No term is negative and each slab
// is summed apart, so a total is off by under (21 + d / 16) * 2^-24 of itself. One that may have overflowed
// or underflowed is marked with -1.
KERNEL_FITTING(3)
float_pairs(const void* X, Stored x_type, i64 n, const void* Y, Stored y_type, i64 m, int d, int term,
            float inverse_divisor, int root, float* out) {
  for (i64 index = blockIdx.x; index < Tile<float>::count(n) * Tile<float>::count(m); index += gridDim.x) {
    const auto tile = Tile<float>::numbered(index, n, m);
    float totals[4][4] = {};
    tile.sweep(d, Sides{{X, x_type, d}, {Y, y_type, d}}, [&](int first, int last) {
      if (term == PEAK)
        return tile.reduce(totals, first, last,
                           [](float total, float x, float y, int) { return most(total, fabsf(x - y)); });
      float part[4][4] = {};
      if (term == SQUARE)
        tile.reduce(part, first, last,
                    [](float total, float x, float y, int) { return fmaf(x - y, x - y, total); });
      else
        tile.reduce(part, first, last,
                    [](float total, float x, float y, int) { return total + fabsf(x - y); });
      EACH_PAIR(i, j) totals[i][j] += part[i][j];
    });
    EACH_PAIR(i, j)
      if (tile.row(i) < n && tile.column(j) < m) {
        const float total = totals[i][j] * inverse_divisor;
        out[tile.row(i) * m + tile.column(j)] =
            total > 0x1p-80f && total < INF32 ? (root ? sqrtf(total) : total) : -1;
      }
  }
}

// DTW, a thread for each pair. It takes STRIP steps of the row's series at a time, in registers, along the
// column's series; `edges` holds the last cells of the strip before, interleaved between the threads.
KERNEL warp_pairs(const double* X, int x_width, i64 n, const double* Y, int y_width, i64 m, int channels,
                  int radius, double* edges, double* wide, float* rounded) {
  constexpr int STRIP = 8;
  auto edge = [&](int j) -> double& { return edges[j * grid_threads() + grid_thread()]; };
  for (i64 place = grid_thread(); place < n * m; place += grid_threads()) {
    const double *x = X + place / m * x_width + 1, *y = Y + place % m * y_width + 1;
    const int a = x[-1], b = y[-1];
    const int behind = radius < 0 ? a : radius + greater(a - b, 0),
              ahead = radius < 0 ? b : radius + greater(b - a, 0);
    for (int j = 0; j < b; ++j) edge(j) = INF64;
    ROLLED for (int top = 0; top < a; top += STRIP) {
      const int start = greater(top - behind, 0), stop = lesser(top + STRIP + ahead, b);
      double steps[STRIP], left[STRIP], corner = start ? edge(start - 1) : top ? INF64 : 0;
      UNROLL for (int i = 0; i < STRIP; ++i) steps[i] = x[lesser(top + i, a - 1) * channels], left[i] = INF64;
      ROLLED for (int j = start; j < stop; ++j) {
        double costs[STRIP], above = edge(j), diagonal = corner;
        corner = above;
        UNROLL for (int i = 0; i < STRIP; ++i)
          costs[i] = (steps[i] - y[j * channels]) * (steps[i] - y[j * channels]);
        ROLLED for (int channel = 1; channel < channels; ++channel)
          UNROLL for (int i = 0; i < STRIP; ++i) {
            const double gap = x[lesser(top + i, a - 1) * channels + channel] - y[j * channels + channel];
            costs[i] += gap * gap;
          }
        UNROLL for (int i = 0; i < STRIP; ++i) {
          const int lead = j - top - i;
          const double cell =
              lead < -behind || lead > ahead ? INF64 : costs[i] + lesser(lesser(left[i], diagonal), above);
          diagonal = left[i], left[i] = cell;
          if (top + i < a) above = cell;
        }
        edge(j) = above;
      }
    }
    put(wide, rounded, place, sqrt(edge(b - 1)));
  }
}
