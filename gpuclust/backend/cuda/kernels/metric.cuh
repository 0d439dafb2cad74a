// The terms and finishes of backend/metrics.py. A new term is a name in Term and a line in `with_step`.
#include "tile.cuh"

enum Term { SQUARE, ABSOLUTE, PEAK, POWER, UNEQUAL, JACCARD, CHI2 };  // In the order of TERMS.
constexpr double UNION = 0x1p26;

DEVICE double power(double base, double exponent) {
  double result = 1, factor = base, whole = floor(exponent), fraction = exponent - whole;
  ROLLED while (whole) {
    const double half = floor(whole / 2);
    if (whole != 2 * half) result *= factor;
    factor *= factor, whole = half;
  }
  ROLLED while (fraction) {
    base = sqrt(base), fraction *= 2;
    if (fraction >= 1) result *= base, fraction -= 1;
  }
  return result;
}

struct Metric {
  int term;
  const double* weights;
  double divisor;
  int root;
  double p;

  DEVICE double weigh(double value, int feature) const { return weights ? value * weights[feature] : value; }

  // Calls `body` with the metric's step(total, x, y, feature). Not for POWER, which takes two passes.
  template <class Body>
  DEVICE void with_step(Body body) const {
    auto add = [&](auto term_of) {
      body([&](double total, double x, double y, int feature) {
        return total + weigh(term_of(x, y), feature);
      });
    };
    if (term == SQUARE && !weights)
      body([](double total, double x, double y, int) { return total + (x - y) * (x - y); });
    else if (term == SQUARE)
      add([](double x, double y) { return (x - y) * (x - y); });
    else if (term == ABSOLUTE)
      add([](double x, double y) { return fabs(x - y); });
    else if (term == UNEQUAL)
      add([](double x, double y) { return x != y ? 1.0 : 0.0; });
    else if (term == JACCARD)
      add([](double x, double y) { return fabs(x - y) + greater(x, y) * UNION; });
    else if (term == CHI2)
      add([](double x, double y) { return (x - y) * (x - y) / (x + y > 0 ? x + y : 1); });
    else
      body([&](double total, double x, double y, int feature) {
        return greater(total, weigh(fabs(x - y), feature));
      });
  }

  DEVICE double finish(double total) const {
    const double either = floor(total / UNION);
    if (term == JACCARD || divisor != 1)
      total = term == JACCARD ? (total - either * UNION) / greater(either, 1.0) : total / divisor;
    return root ? sqrt(total) : total;
  }

  // One pair, by one thread.
  DEVICE double between(Rows X, i64 row, Rows Y, i64 column) const {
    double total = 0, peak = 0;
    ROLLED for (int feature = 0; feature < X.d; ++feature) {
      const double x = X.at(row, feature), y = Y.at(column, feature);
      if (term == POWER)
        peak = greater(peak, fabs(x - y));
      else
        with_step([&](auto step) { total = step(total, x, y, feature); });
    }
    if (term != POWER) return finish(total);
    peak = peak > 0 ? peak : 1;
    ROLLED for (int feature = 0; feature < X.d; ++feature)
      total += weigh(power(fabs(X.at(row, feature) - Y.at(column, feature)) / peak, p), feature);
    return peak * power(total, 1 / p);
  }
};

// What `Tile::sweep` needs to read stored rows.
struct Sides {
  Rows X, Y;

  template <class Fill>
  DEVICE void operator()(int side, Fill fill) const {
    typed(side ? Y.values : X.values, side ? Y.type : X.type, fill);
  }
};

// Calls `visit(i, j, total)` for each of a thread's pairs that is inside the matrix, a row's columns in
// order.
template <class Visit>
DEVICE void measure(const Tile<double>& tile, Sides sides, const Metric& metric, Visit visit) {
  double totals[4][4] = {};
  tile.sweep(sides.X.d, sides, [&](int first, int last) {
    metric.with_step([&](auto step) { tile.reduce(totals, first, last, step); });
  });
  UNROLL for (int i = 0; i < 4; ++i)
    ROLLED for (int j = 0; j < 4; ++j) {
      if (tile.row(i) < tile.n && tile.column(j) < tile.m) visit(i, j, totals[i][0]);
      totals[i][0] = totals[i][1], totals[i][1] = totals[i][2],
      totals[i][2] = totals[i][3];  // Registers have no index.
    }
}
