// Sparse rows, as runs of entries. See backend/portable/sparse.py, whose order of additions these keep.
#include "metric.cuh"

// A thread for each row and column. Neighbouring threads read the same entries, and one line of the table.
KERNEL expansions(const i64* starts, const i64* stops, const int* columns, const double* values, i64 n,
                  const double* own_squares, const int* slots, const double* table, int m,
                  const double* squares, double* out) {
  for (i64 item = grid_thread(); item < n * m; item += grid_threads()) {
    const i64 row = item / m, column = item % m;
    double product = 0;
    _Pragma("unroll 4") for (i64 entry = starts[row]; entry < stops[row]; ++entry)
      product += values[entry] * table[(i64)slots[columns[entry]] * m + column];
    out[item] = (own_squares[row] + squares[column]) - 2 * product;
  }
}

KERNEL own_products(const i64* starts, const i64* stops, const int* columns, const double* values, i64 n,
                    const double* centers, i64 d, const int* labels, double* out) {
  for (i64 row = grid_thread(); row < n; row += grid_threads()) {
    double product = 0;
    _Pragma("unroll 4") for (i64 entry = starts[row]; entry < stops[row]; ++entry)
      product += values[entry] * centers[labels[row] * d + columns[entry]];
    out[row] = product;
  }
}

// A thread for each pair.
KERNEL merged_totals(const i64* starts, const i64* stops, const int* columns, const double* values, i64 n,
                     const i64* other_starts, const i64* other_stops, const int* other_columns,
                     const double* other_values, int term, double* out) {
  const Metric metric{term, nullptr, 1, 0, 0};
  for (i64 row = grid_thread(); row < n; row += grid_threads()) {
    i64 here = starts[row], there = other_starts[row];
    double total = 0;
    ROLLED while (here < stops[row] || there < other_stops[row]) {
      const int own = here < stops[row] ? columns[here] : Least::NONE;
      const int other = there < other_stops[row] ? other_columns[there] : Least::NONE;
      const double x = own <= other ? values[here++] : 0, y = other <= own ? other_values[there++] : 0;
      metric.with_step([&](auto step) { total = step(total, x, y, 0); });
    }
    out[row] = total;
  }
}

// A warp for each row, and a lane for each entry. One past the last entry stands for the weight.
KERNEL add_sparse(const i64* starts, const i64* stops, const int* columns, const double* values, i64 n,
                  const int* labels, const double* weights, i64* digits, int places, i64 width, double scale) {
  for (i64 row = grid_thread() / 32; row < n; row += grid_threads() / 32)
    for (i64 entry = starts[row] + lane(); entry <= stops[row]; entry += 32) {
      const bool is_weight = entry == stops[row];
      i64* sums = digits + labels[row] * width * places + (is_weight ? width - 1 : columns[entry]);
      double rest = (is_weight ? weights[row] : values[entry] * weights[row]) * scale;
      ROLLED for (int place = 0; place < places && rest != 0; ++place) {
        const int digit = (int)rest;
        rest = (rest - digit) * 0x1p31;
        if (digit) atomicAdd((u64*)sums + place * width, (u64)(i64)digit);
      }
    }
}
