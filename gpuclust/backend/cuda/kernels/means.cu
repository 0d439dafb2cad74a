// The second half of Lloyd's step, with the bits of `Centroids.move_centers`. A warp takes a centre.
#include "common.cuh"

// The sum of `term(feature)` squared, added in the order of the features. The whole warp calls this.
template <class Term>
DEVICE double sum_of_squares(int d, Term term) {
  double total = 0;
  ROLLED for (int first = 0; first < d; first += 32) {
    const double value = first + lane() < d ? term(first + lane()) : 0, square = value * value;
    UNROLL for (int owner = 0; owner < 32; ++owner) total += __shfl_sync(ALL_LANES, square, owner);
  }
  return total;
}

// As `divided` in portable/centroids.py.
DEVICE double divided(double value, double by, double otherwise) {
  if (!(by > 0)) return otherwise;
  const double quotient = value / by;
  return (quotient - otherwise) * 0.2 + otherwise != otherwise ? quotient : otherwise;
}

// `digits` is (k, places, d + 1), on a grid with this `scale`. `report` is (2, k).
KERNEL move_centers(const i64* digits, int places, double scale, const double* centers, int k, int d,
                    int unit, double* means, double* report) {
  double lowest_unit = 1 / scale;
  for (int place = 1; place < places; ++place) lowest_unit *= 0x1p-31;

  for (i64 label = grid_thread() / 32; label < k; label += grid_threads() / 32) {
    auto sum = [&](int column) {  // As `Sums.values`.
      double total = 0, place_unit = lowest_unit;
      for (int place = places - 1; place >= 0; --place, place_unit *= 0x1p31)
        total += digits[(label * places + place) * (d + 1) + column] * place_unit;
      return total;
    };
    const double *center = centers + label * d, weight = sum(d);
    double* mean = means + label * d;
    for (int feature = lane(); feature < d; feature += 32)
      mean[feature] = divided(sum(feature), weight, center[feature]);
    if (unit) {
      const double length = sqrt(sum_of_squares(d, [&](int feature) { return mean[feature]; }));
      for (int feature = lane(); feature < d; feature += 32)
        mean[feature] = divided(mean[feature], length, center[feature]);
    }
    const double move = sum_of_squares(d, [&](int feature) { return mean[feature] - center[feature]; });
    if (lane() == 0) report[label] = weight, report[k + label] = move;
  }
}
