// How the tensor cores' screen stores rows and centres. tensor.py has the same sizes.
//
// A vector in a frame is coded as step * int8, with step = its largest size / 127. What that leaves, the
// *residual*, is measured, and goes into the vector's margin. The error of a score grows with the distance
// from the origin, so the rows are parted into *regions*, each with a frame of its own.
#include "screening.cuh"

CONSTANT int TILE = 64;            // The centres that a warp scores at once, against its 32 rows.
CONSTANT int SLAB_FEATURES = 128;  // The features of a tile that shared memory holds at once.
CONSTANT int MAX_REGIONS = 16;
// The rows stand in an order: region by region, each padded with NO_ROW to whole chunks.
CONSTANT int CHUNK = 1536;
static_assert(CHUNK % THREADS == 0);
CONSTANT u32 NO_ROW = 0xffffffffu;

// A row's codes are stored with these bits flipped. A load fills four registers with one row, and `mma` wants
// two rows in turns. Flipping moves each word once; plain copies the compiler would repeat before every
// `mma`.
CONSTANT u32 FLIP = 0x80808080u;

DEVICE int tiles_of(int k) { return (k - 1) / TILE + 1; }
DEVICE int slabs_of(int d) { return (d - 1) / SLAB_FEATURES + 1; }
DEVICE int code_bytes(int d) { return (d + 15) / 16 * 16; }  // Of a row.

// Codes the values of one vector.
struct Coder {
  float step, inverse;
  float residual = 0;  // The squared length of what `code` has dropped.

  // A vector too short for 127 / peak to be safe is all residual.
  DEVICE Coder(float peak) : step(peak > 0x1p-50f ? peak / 127 : 0), inverse(step ? 127 / peak : 0) {}

  DEVICE int code(float value) {
    const int whole = __float2int_rn(value * inverse);
    const float rest = fmaf(-whole, step, value);
    residual = fmaf(rest, rest, residual);
    return whole;
  }
};

// What the screen knows of a row besides its codes.
struct alignas(16) RowNote {
  float step, half_norm, residual;
  int region;

  DEVICE bool far() const { return !(half_norm <= FAR_ROW); }
};

// Distances in the frame: the row's own centre is no further than `upper`, and no other is nearer than
// `lower`.
struct alignas(8) Bounds {
  float upper, lower;
};

// Some features of a tile of centres, as the screen copies them. Only a tile's last slab has more than codes.
// Lane i scores centres 8 j + 2 (i % 4) and the next, for j from 0 to 7: *strand* i % 4 of the tile.
struct alignas(16) Slab {
  struct alignas(16) Pair {
    float steps[2], biases[2];
  };

  signed char codes[2][TILE][SLAB_FEATURES / 2];  // In halves, so that a warp's load has no bank conflict.
  Pair pairs[TILE / 2];
  float widest_margins[4];  // Of each strand.
  char padding[496];        // So that each thread of the screen copies as much.
};

// The region that a place in the order belongs to, and how far into it that place lies.
struct Place {
  int region = 0;
  i64 offset;

  static DEVICE i64 padded(u32 size) { return (size + (CHUNK - 1ll)) / CHUNK * CHUNK; }

  DEVICE Place(i64 place, const u32* sizes) : offset(place) {
    ROLLED while (region < MAX_REGIONS - 1 && offset >= padded(sizes[region]))
      offset -= padded(sizes[region++]);
  }
};
