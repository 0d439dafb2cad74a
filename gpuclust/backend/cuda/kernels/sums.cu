// Extents and exact sums by label.
#include "ledger.cuh"

// The largest size and the least non-zero size of some floats. They are compared as bit patterns, which
// orders sizes, puts NaN above inf and flushes nothing. `found` starts as zeros, so the least size is kept
// as the largest of the negated patterns.
// Instances: u32 | u64
template <class Bits>
KERNEL extent(const Bits* values, i64 count, Bits* found) {
  Bits peak = 0, negated = 0;
  _Pragma("unroll 4") for (i64 i = grid_thread(); i < count; i += grid_threads()) {
    const Bits size = values[i] << 1 >> 1;
    peak = greater(peak, size);
    negated = greater(negated, Bits(0) - size);
  }
  peak = lane_max(peak);
  negated = lane_max(negated);
  if (lane() < 2) atomicMax(found + lane(), lane() ? negated : peak);
}

// The sum of a ledger's copies.
KERNEL add_copies(const i64* digits, int copies, i64 size, i64* total) {
  for (i64 index = grid_thread(); index < size; index += grid_threads()) {
    i64 sum = 0;
    for (int copy = 0; copy < copies; ++copy) sum += digits[copy * size + index];
    total[index] = sum;
  }
}

template <class Term>
DEVICE void sum_terms(Ledger ledger, const int* labels, i64 count, i64 n, Term term) {
  ledger.open();
  for (i64 item = grid_thread(); item - lane() < count; item += grid_threads())
    ledger.post(count > n ? item % n : item, -1, item < count ? labels[item] : -1, term);
  ledger.close(term);
}

// There are `count` labels: one for each of the n rows, or several such runs.
KERNEL sum_rows(const void* X, Stored type, i64 n, int d, const double* weights, const int* labels, i64 count,
                i64* digits, int copies, i64 size, int places, double scale, int local_size) {
  sum_terms({own_copy(digits, copies, size), places, d + 1, scale, local_size}, labels, count, n,
            WeightedRow{{X, type, d}, weights});
}

// Column c sums (gap i * gap j) * weight, for the features i = pairs[2c] and j = pairs[2c + 1].
KERNEL sum_scatter(const void* X, Stored type, i64 n, int d, const double* centers, const int* labels,
                   const double* weights, const int* pairs, int columns, i64* digits, int copies, i64 size,
                   int places, double scale, int local_size) {
  const Rows rows{X, type, d};
  const Ledger ledger{own_copy(digits, copies, size), places, columns, scale, local_size};
  sum_terms(ledger, labels, n, n, [&](i64 row, int column, int label) {
    const int i = pairs[2 * column], j = pairs[2 * column + 1];
    const double* center = centers + (i64)label * d;
    const double product = (rows.at(row, i) - center[i]) * (rows.at(row, j) - center[j]);
    return weights ? product * weights[row] : product;
  });
}
