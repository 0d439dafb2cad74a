// The terms and finishes of backend/metrics.py. A new term is a name in Term and a line in `with_step`.
#include "tile.cuh"

// In the order of TERMS.
enum Term {
  SQUARE, ABSOLUTE, PEAK, POWER, UNEQUAL, JACCARD, CHI2, PRODUCT, FRACTION, SUM, MIXED, MIXED_SQUARE, COMPARABLE,
  NOT_BOTH, EITHER, EITHER_AND_GAP, ONE_AND_GAP, DIVERGENCE
};
constexpr double UNION = 0x1p26, CATEGORY = 0x1p410, MISSING = 0x1p460, LN_2 = 0.6931471805599453;

DEVICE double mixed(double x, double y) {
  const double gap = fabs(x - y);
  return gap < CATEGORY ? gap : gap < MISSING / 2 ? 1.0 : 0.0;
}

// These two have the steps of backend/divergence.py.
DEVICE double log_from_half(double value) {
  const double z = (value - 1) / (value + 1);
  double total = 0;
  UNROLL for (int k = 15; k >= 0; --k) total = total * (z * z) + 2.0 / (2 * k + 1);
  return total * z;
}

DEVICE double divergence(double x, double y) {
  const double both = x + y, share = 1 / (both > 1e-300 ? both : 1), t = fabs(x - y) * share;
  if (t < 0.125) {
    double near = 0;
    UNROLL for (int k = 9; k > 0; --k) near = (near + 1.0 / (2 * k * (2 * k - 1))) * (t * t);
    return both * near;
  }
  const double high = greater(x, y) * share, low = lesser(x, y) * share;
  double scaled = low, halvings = 0;
  UNROLL for (int shift = 32; shift; shift /= 2)
    if (scaled <= 1.0 / (1ll << shift)) scaled *= 1ll << shift, halvings += shift;
  return both * (LN_2 + high * log_from_half(high) + low * (log_from_half(scaled) - halvings * LN_2));
}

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

  // Calls `body` with the metric's step(total, x, y, feature). Not for POWER or DIVERGENCE.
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
    else if (term == PRODUCT)
      add([](double x, double y) { return x * y; });
    else if (term == FRACTION)
      add([](double x, double y) { return fabs(x - y) / (fabs(x) + fabs(y) > 0 ? fabs(x) + fabs(y) : 1); });
    else if (term == SUM)
      add([](double x, double y) { return fabs(x + y); });
    else if (term == MIXED)
      add([](double x, double y) { return mixed(x, y); });
    else if (term == MIXED_SQUARE)
      add([](double x, double y) { return mixed(x, y) * mixed(x, y); });
    else if (term == COMPARABLE)
      add([](double x, double y) { return greater(x, y) > -CATEGORY && greater(x, y) < MISSING ? 1.0 : 0.0; });
    else if (term == NOT_BOTH)
      add([](double x, double y) { return 1 - x * y; });
    else if (term == EITHER)
      add([](double x, double y) { return greater(x, y); });
    else if (term == EITHER_AND_GAP)
      add([](double x, double y) { return greater(x, y) + fabs(x - y); });
    else if (term == ONE_AND_GAP)
      add([](double x, double y) { return 1 + fabs(x - y); });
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
      else if (term == DIVERGENCE)
        total += weigh(divergence(x, y), feature);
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
