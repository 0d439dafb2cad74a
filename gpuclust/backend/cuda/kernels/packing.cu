// The centres, made ready for direct.cu or tensor.cu at each step. A warp takes a centre.
#include "codes.cuh"

// A centre in a frame.
struct Center {
  const double* values;
  int d;
  Frame frame;
  float half_norm = 0, peak = 0;

  DEVICE Center(const double* centers, int label, int d, Frame frame)
      : values(centers + (i64)label * d), d(d), frame(frame) {
    for (int feature = lane(); feature < d; feature += 32) {
      const float value = framed(feature);
      half_norm += 0.5f * value * value;
      peak = most(peak, fabsf(value));
    }
    half_norm = lane_sum(half_norm);
    peak = lane_max(peak);
  }

  DEVICE bool far() const { return !(half_norm <= FAR_CENTER); }
  DEVICE float framed(int feature) const {
    return feature < d ? frame.as_float(values[feature], feature) : 0;
  }
  DEVICE float negated(int feature) const { return far() ? 0 : -framed(feature); }
  DEVICE float margin(float if_near) const { return far() ? INF32 : if_near; }
  DEVICE float bias(float margin) const { return far() ? FAR_SCORE : half_norm - margin; }
};

// A bound on how far a centre has moved in the frame since `last`, which then takes its values. If `fresh`,
// there was no step before.
DEVICE float drift_of(const double* centers, double* last, int fresh, int label, int d, double scale) {
  double total = fresh ? INF64 : 0;
  for (i64 index = (i64)label * d + lane(); index < (label + 1ll) * d; index += 32) {
    const double move = fresh ? 0 : (centers[index] - last[index]) * scale;
    total += move * move;
    last[index] = centers[index];
  }
  return (float)sqrt(lane_sum(total)) * (1 + ROUNDING) + 0x1p-100f;
}

// For direct.cu. A row of `table` is a centre's negated features, zeros up to `width`, its bias, and padding
// to a float4. Unless `last` is null, `drifts` gets the centres' drifts and, in a place k that starts as 0,
// the largest. The count of rows that have `moved` starts again.
KERNEL pack_table(const double* centers, double* last, int fresh, int k, int d, const double* origin,
                  float slope, float weight, float floor, int width, float* table, float* margins,
                  float* drifts, i64* moved) {
  if (grid_thread() == 0) *moved = 0;
  const int stride = width / 4 * 4 + 4;
  for (int label = grid_thread() / 32; label < k; label += grid_threads() / 32) {
    const Center center(centers, label, d, {origin});
    const float margin = center.margin(Margin{slope, weight, floor}.of(center.half_norm));
    if (lane() < stride)
      table[(i64)label * stride + lane()] = lane() == width ? center.bias(margin) : center.negated(lane());
    if (lane() == 0) margins[label] = margin;
    if (!last) continue;
    const float drift = drift_of(centers, last, fresh, label, d, origin[0]);
    if (lane() == 0) drifts[label] = drift;
    if (lane() == 0) atomicMax((u32*)drifts + k, __float_as_uint(drift));
  }
}

// The first launch of a step on the tensor cores: the centres' drifts and their `lengths` in the first frame,
// and zeros for all that the later launches count up.
KERNEL begin_step(const double* centers, double* last, int fresh, int k, int d, const double* origin,
                  int regions, float* drifts, float* lengths, Slab* slabs, u32* tickets, i64* moved) {
  if (grid_thread() == 0) *tickets = 0, *moved = 0;
  for (i64 item = grid_thread(); item < 4ll * regions * tiles_of(k); item += grid_threads())
    slabs[(item / 4 + 1) * slabs_of(d) - 1].widest_margins[item % 4] = 0;
  for (int label = grid_thread() / 32; label < k; label += grid_threads() / 32) {
    const float drift = drift_of(centers, last, fresh, label, d, origin[0]);
    const float length = sqrtf(2 * Center(centers, label, d, {origin}).half_norm);
    if (lane() == 0) drifts[label] = drift, lengths[label] = length;
  }
}

// The rows' share of a product's error, against the centres'. It is best at the ratio of a centre's length to
// a row's, which for means of embeddings is about 1/3. Centres that are longer than a typical row belong to
// other regions, and count as 1. Every warp finds the same value.
DEVICE float tilt_of(const float* lengths, int k) {
  const float ratio = lengths[(i64)lane() * k / 32] / TYPICAL_LENGTH;
  return lane_sum(ratio < 1 ? greater(ratio, 0.125f) : 1) / 32;
}

// A centre's place in the order of falling keys.
DEVICE int rank_of(int label, const float* keys, int k) {
  int ahead = 0;
  for (int other = lane(); other < k; other += 32)
    ahead += keys[other] > keys[label] || (keys[other] == keys[label] && other < label);
  return lane_sum(ahead);
}

// For tensor.cu, in each region and by rank: the negated centres' codes as slabs, their margins, and their
// `framed` float32 values. `ranked` gets the label of each rank, and `tile_drifts` each tile's largest drift.
//
// Centres are ranked by falling drift. At a `fresh` step the rows have no ceilings yet, and the shortest
// centres go first: with like margins in a strand, the ceilings fall at once.
KERNEL code_centers(const double* centers, int fresh, int k, int d, const double* origin, int regions,
                    float slope, float weight, float floor, const float* drifts, const float* lengths,
                    float* row_tilt, Slab* slabs, float* margins, float* framed, int* ranks, int* ranked,
                    float* tile_drifts) {
  const float tilt = tilt_of(lengths, k);
  if (grid_thread() == 0) *row_tilt = tilt;
  const i64 padded = (i64)tiles_of(k) * TILE;
  for (i64 item = grid_thread() / 32; item < regions * padded; item += grid_threads() / 32) {
    const int region = item / padded, label = item % padded;
    int rank = label;
    if (label < k) rank = fresh ? k - 1 - rank_of(label, lengths, k) : rank_of(label, drifts, k);
    const int column = rank % TILE;
    Slab* tile = slabs + ((i64)region * tiles_of(k) + rank / TILE) * slabs_of(d);
    Slab& last = tile[slabs_of(d) - 1];
    float step = 0, bias = NO_SCORE;  // With these, the codes of padding do not matter.
    if (label < k) {
      const Center center(centers, label, d, Frame{origin}.number(region, d));
      const i64 index = (i64)region * k + rank;
      Coder coder(center.far() ? 0 : center.peak);
      for (int feature = lane(); feature < slabs_of(d) * SLAB_FEATURES; feature += 32) {
        constexpr int HALF = SLAB_FEATURES / 2;
        Slab& slab = tile[feature / SLAB_FEATURES];
        slab.codes[feature / HALF % 2][column][feature % HALF] = coder.code(center.negated(feature));
        if (feature < padded_features(d))
          framed[index * padded_features(d) + feature] = center.framed(feature);
      }
      const Margin bound{slope, weight, floor};
      const float margin =
          center.margin(bound.of_coded(center.half_norm, lane_sum(coder.residual), 1 / tilt));
      step = coder.step;
      bias = center.bias(margin);
      if (lane() == 0) {
        margins[index] = margin;
        atomicMax((u32*)last.widest_margins + column / 2 % 4, __float_as_uint(margin));
      }
    }
    if (lane()) continue;
    last.pairs[column / 2].steps[column % 2] = step;
    last.pairs[column / 2].biases[column % 2] = bias;
    if (region || label >= k) continue;
    ranks[label] = rank;
    ranked[rank] = label;
    if (column == 0) tile_drifts[rank / TILE] = drifts[label];
  }
}
