// The nearest centres in many problems at once. A thread takes a row, and screens 8 centres at a time.
//
// The screen adds squared float32 differences, so nothing cancels. Rounding a row x and a centre at the
// distance D moves them by under u(2|x| + D), with u = 2^-24, and the sum errs by (d + 2)u of itself.
// A row whose two best are closer than that allows, or that overflows, is decided in float64.
#include "common.cuh"

enum { PANEL = 8 };

// `panels` is (problems, k / PANEL rounded up, d, PANEL). Its padding is infinitely far.
KERNEL pack_panels(const double* centers, i64 problems, int k, int d, float* panels) {
  const int per_problem = (k + PANEL - 1) / PANEL;
  for (i64 item = grid_thread(); item < problems * per_problem * d * PANEL; item += grid_threads()) {
    const i64 panel = item / PANEL / d;
    const int label = panel % per_problem * PANEL + item % PANEL, feature = item / PANEL % d;
    panels[item] = label < k ? narrow(centers[(panel / per_problem * k + label) * d + feature]) : INF32;
  }
}

// Each problem has n rows. Labels count through the centres of all problems.
KERNEL nearest_in_batch(const void* X, Stored type, i64 problems, i64 n, int d, const double* centers,
                        const float* panels, int k, int* labels) {
  const int per_problem = (k + PANEL - 1) / PANEL;
  for (i64 row = grid_thread(); row < problems * n; row += grid_threads()) {
    const i64 problem = row / n;
    const float4* line = (const float4*)panels + problem * per_problem * d * 2;
    float best = INF32, second = INF32, square = 0;
    int winner = 0;
    typed(X, type, [&](auto* values) {
      ROLLED for (int feature = 0; feature < d; ++feature) {
        const float x = values[row * d + feature];
        square = fmaf(x, x, square);
      }
      ROLLED for (int first = 0; first < k; first += PANEL) {
        float totals[PANEL] = {};
        ROLLED for (int feature = 0; feature < d; ++feature, line += 2) {
          const float x = values[row * d + feature];
          const float4 low = __ldg(line), high = __ldg(line + 1);
          const float center[PANEL] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
          UNROLL for (int i = 0; i < PANEL; ++i) totals[i] = fmaf(x - center[i], x - center[i], totals[i]);
        }
        UNROLL for (int i = 0; i < PANEL; ++i) {
          second = fminf(second, fmaxf(best, totals[i]));
          if (totals[i] < best) best = totals[i], winner = first + i;
        }
      }
    });
    // The floor covers squares that underflow.
    const float error = (d + 16) * 0x1p-23f, slack = 0x1p-21f * sqrtf(square) + d * 0x1p-60f;
    if (!(sqrtf(fminf(second, 1e37f)) * (1 - error) - sqrtf(best) * (1 + error) > slack)) {
      Least nearest;
      ROLLED for (int label = 0; label < k; ++label)
        nearest.offer(Rows{X, type, d}.distance(row, centers + (problem * k + label) * d), label);
      winner = nearest.index;
    }
    labels[row] = problem * k + winner;
  }
}
