// Soft memberships and the sums that they weigh. See backend/portable/memberships.py.
//
// A block takes a run of THREADS rows at a time. First each thread finds the memberships of one row. Then each
// thread adds the whole run to some entries of the block's own sums. There are no atomics, so every run of a
// job on one card adds in the same order.
#include "common.cuh"

constexpr double FURTHEST = 1e300, NEGLIGIBLE = 1e-20;
constexpr int WIDTH = 4;

struct Components {
  const double *means, *whiteners, *offsets;
  int k, d, full;
  double fuzziness;

  // Of a row whose features lie THREADS apart.
  DEVICE double cost(int label, const double* row) const {
    const double* mean = means + (i64)label * d;
    double total = 0;
    if (!full)
      ROLLED for (int feature = 0; feature < d; ++feature) {
        const double white = (row[feature * THREADS] - mean[feature]) * whiteners[(i64)label * d + feature];
        total = fma(white, white, total);
      }
    else
      ROLLED for (int first = 0; first < d; first += WIDTH) {
        double white[WIDTH] = {};
        ROLLED for (int feature = 0; feature < lesser(first + WIDTH, d); ++feature) {  // It is triangular.
          const double gap = row[feature * THREADS] - mean[feature];
          const double* factors = whiteners + ((i64)label * d + feature) * d + first;
          UNROLL for (int i = 0; i < WIDTH; ++i)
            if (first + i < d) white[i] = fma(gap, factors[i], white[i]);
        }
        UNROLL for (int i = 0; i < WIDTH; ++i) total = fma(white[i], white[i], total);
      }
    return lesser(FURTHEST, total) + offsets[label];
  }

  // Writes a row's memberships, THREADS apart, and returns its score. `best` gets its label.
  DEVICE double share(const double* row, double* shares, Least& best) const {
    ROLLED for (int label = 0; label < k; ++label) best.offer(shares[label * THREADS] = cost(label, row), label);
    double total = 0;
    ROLLED for (int label = 0; label < k; ++label) {
      const double cost = shares[label * THREADS];
      double ratio = 1;
      if (cost > best.value && fuzziness == 2)
        ratio = best.value / cost;
      else if (cost > best.value)
        ratio = exp(fuzziness ? log(best.value / cost) / (fuzziness - 1) : (best.value - cost) / 2);
      total += shares[label * THREADS] = ratio;
    }
    ROLLED for (int label = 0; label < k; ++label) shares[label * THREADS] /= total;
    return fuzziness ? best.value * exp(log(total) * (1 - fuzziness)) : log(total) - best.value / 2;
  }
};

// A block's part of `scratch`: lines of THREADS numbers for a 1, each feature, each component and the score.
struct Run {
  double *values, *shares, *scores;

  DEVICE Run(double* scratch, int k, int d)
      : values(scratch + (i64)blockIdx.x * (d + k + 2) * THREADS),
        shares(values + (d + 1) * THREADS),
        scores(shares + k * THREADS) {}

  DEVICE double take(Rows rows, i64 row, const Components& model, Least& best) const {
    values[threadIdx.x] = 1;
    ROLLED for (int feature = 0; feature < rows.d; ++feature)
      values[(feature + 1) * THREADS + threadIdx.x] = rows.at(row, feature);
    return model.share(values + THREADS + threadIdx.x, shares + threadIdx.x, best);
  }
};

// `pairs` has the two lines of `Run::values` for each of a component's `n_pairs` sums, and `origins` has d + 1
// numbers for each component, the first of them 0. A block's `sums` are those of all components, then the score.
KERNEL soft_sums(const void* X, Stored type, i64 n, int d, const double* weights, const double* means,
                 const double* whiteners, const double* offsets, int k, int full, double fuzziness,
                 const double* origins, const int* pairs, int n_pairs, double* scratch, double* sums) {
  const Components model{means, whiteners, offsets, k, d, full, fuzziness};
  const Run run(scratch, k, d);
  const i64 entries = (i64)k * n_pairs;
  sums += blockIdx.x * (entries + 1);
  for (i64 start = (i64)blockIdx.x * THREADS; start < n; start += grid_threads()) {
    const int count = lesser(n - start, (i64)THREADS);
    if (threadIdx.x < count) {
      Least best;
      const double weight = weights ? weights[start + threadIdx.x] : 1;
      run.scores[threadIdx.x] = weight * run.take({X, type, d}, start + threadIdx.x, model, best);
      ROLLED for (int label = 0; label < k; ++label) {
        double& share = run.shares[label * THREADS + threadIdx.x];
        if (fuzziness)
          share = fuzziness == 2 ? share * share : exp(log(share) * fuzziness);
        else if (share < NEGLIGIBLE)
          share = 0;
        share *= weight;
      }
    }
    __syncthreads();
    ROLLED for (i64 entry = threadIdx.x; entry <= entries; entry += THREADS) {
      double total = 0;
      if (entry == entries) {
        ROLLED for (int row = 0; row < count; ++row) total += run.scores[row];
      } else {
        const int label = entry / n_pairs, i = pairs[entry % n_pairs * 2], j = pairs[entry % n_pairs * 2 + 1];
        const double first = origins[(i64)label * (d + 1) + i], second = origins[(i64)label * (d + 1) + j];
        ROLLED for (int row = 0; row < count; ++row)
          if (const double share = run.shares[label * THREADS + row])
            total = fma(share * (run.values[i * THREADS + row] - first), run.values[j * THREADS + row] - second,
                        total);
      }
      sums[entry] += total;
    }
    __syncthreads();
  }
}

// `memberships` may be null.
KERNEL soft_rows(const void* X, Stored type, i64 n, int d, const double* means, const double* whiteners,
                 const double* offsets, int k, int full, double fuzziness, double* scratch, int* labels,
                 double* scores, double* memberships) {
  const Components model{means, whiteners, offsets, k, d, full, fuzziness};
  const Run run(scratch, k, d);
  for (i64 row = grid_thread(); row < n; row += grid_threads()) {
    Least best;
    scores[row] = run.take({X, type, d}, row, model, best);
    labels[row] = best.index;
    if (memberships)
      ROLLED for (int label = 0; label < k; ++label)
        memberships[row * k + label] = run.shares[label * THREADS + threadIdx.x];
  }
}
