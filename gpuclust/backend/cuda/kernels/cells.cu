// The cells of a grid in which rows lie, and their counts. See backend/portable/cells.py.
#include "common.cuh"

struct Stretch {
  double low, high, width, first, last;
};

// `layout` has each axis' feature, its number of stretches and its size. `stretches` has all in turn.
KERNEL cell_keys(const void* X, Stored type, i64 n, int d, const int* layout, int n_axes,
                 const double* stretches, int* keys) {
  for (i64 row = grid_thread(); row < n; row += grid_threads()) {
    const Stretch* stretch = (const Stretch*)stretches;
    int key = 0;
    ROLLED for (int axis = 0; axis < n_axes; ++axis) {
      const double value = Rows{X, type, d}.at(row, layout[3 * axis]);
      int cell = -1;
      ROLLED for (int left = layout[3 * axis + 1]; left; --left, ++stretch)
        if (stretch->low <= value && value <= stretch->high)
          cell = lesser(stretch->first + floor((value - stretch->low) / stretch->width), stretch->last);
      key = lesser(key, cell) < 0 ? -1 : key * layout[3 * axis + 2] + cell;
    }
    keys[row] = key;
  }
}

KERNEL count_keys(const int* keys, i64 n, u64* counts) {
  for (i64 row = grid_thread(); row < n; row += grid_threads())
    if (keys[row] >= 0) atomicAdd(counts + keys[row], 1ull);
}
