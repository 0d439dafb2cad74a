// Finds the frames from a sample of up to THREADS evenly spaced rows. Only speed depends on them.
#include "frame.cuh"

DEVICE int sample_size(i64 n) { return lesser<i64>(n, THREADS); }
DEVICE i64 sample_row(int index, i64 n) { return index * n / sample_size(n); }

// The whole block calls this, and the first `size` threads bring a value each. Returns the one at `place` in
// their sorted order.
DEVICE double order_statistic(double value, int size, int place) {
  __shared__ double values[THREADS], found;
  values[threadIdx.x] = value;
  __syncthreads();
  int rank = 0;
  for (int other = 0; other < size; ++other)
    rank += values[other] < value || (values[other] == value && other < threadIdx.x);
  if (threadIdx.x < size && rank == place) found = value;
  __syncthreads();
  return found;
}

// The first of `count` origins is the sample's median, and the others are sampled rows. A block takes a
// feature.
KERNEL find_origins(const void* X, Stored type, i64 n, int d, int count, double* wide, float* narrow) {
  const Rows data{X, type, d};
  const int size = sample_size(n), frame = threadIdx.x;
  for (int feature = blockIdx.x; feature < padded_features(d); feature += gridDim.x) {
    auto sampled = [&](int index) { return feature < d ? data.at(sample_row(index, n), feature) : 0.0; };
    const double median = order_statistic(sampled(threadIdx.x % size), size, size / 2);
    if (frame >= count) continue;
    const double origin = frame ? sampled(frame * size / count) : median;
    const int place = frame * Frame::size(d) + Frame::ORIGIN + feature;
    narrow[place] = type == FLOAT64 ? 0 : (float)origin;
    wide[place] = type == FLOAT64 ? origin : widen(narrow[place]);
  }
}

// The squared distance from each sampled row to its nearest origin. A warp takes a row.
KERNEL measure_sample(const void* X, Stored type, i64 n, int d, int count, const double* wide,
                      double* squares) {
  for (int index = grid_thread() / 32; index < sample_size(n); index += grid_threads() / 32) {
    double nearest = INF64;
    ROLLED for (int frame = 0; frame < count; ++frame) {
      const double* origin = wide + frame * Frame::size(d) + Frame::ORIGIN;
      double total = 0;
      for (int feature = lane(); feature < d; feature += 32) {
        const double gap = Rows{X, type, d}.at(sample_row(index, n), feature) - origin[feature];
        total += gap * gap;
      }
      nearest = lesser(nearest, lane_sum(total));
    }
    if (lane() == 0) squares[index] = nearest;
  }
}

// One block sets the scale, so that 7/8 of the sampled rows that are not origins lie within 16 of one. Being
// a quantile, it is not decided by outliers and fill values. `offsets` gets the origins in the first frame.
KERNEL find_scale(const double* squares, i64 n, int d, int count, int of_doubles, double* wide, float* narrow,
                  float* offsets) {
  const int size = sample_size(n);
  int apart = 0;
  for (int index = 0; index < size; ++index) apart += squares[index] > 0;
  const double typical = sqrt(order_statistic(squares[threadIdx.x % size], size, size - 1 - apart / 8));
  // The limits keep what underflows, in a screen or in a reference distance, below the margins' floors.
  const double shortest = of_doubles ? 0x1p-396 : 0x1p-56, longest = of_doubles ? 0x1p404 : 0x1p104;
  const double wanted = TYPICAL_LENGTH / lesser(greater(typical, shortest), longest);
  const double scale = of_doubles ? wanted : widen((float)wanted);
  if (threadIdx.x < count) {
    wide[threadIdx.x * Frame::size(d)] = scale;
    narrow[threadIdx.x * Frame::size(d)] = of_doubles ? 1 : (float)scale;
  }
  const int width = padded_features(d);
  for (int item = threadIdx.x; item < count * width; item += THREADS) {
    const double* first = wide + Frame::ORIGIN + item % width;
    const double offset = (first[item / width * Frame::size(d)] - *first) * scale;
    offsets[item] = lesser(greater(offset, -1e30), 1e30);
  }
}
