// The shortlists of a screened search. backend/screening.py has the idea.
//
// No column that has been swept, and is not on a row's list, has a bound under the row's ceiling.
#include "common.cuh"

// In the frame, a pair costs at least `bound`, and hardly more than `estimate`. Once measured, it has a cost.
union Entry {
  struct {
    float bound, estimate;
  };
  double cost;
};

struct Shortlists {
  float* ceilings;
  u32* counts;  // Of the pairs offered. It may exceed the room.
  Entry* entries;
  int* members;
  int room;

  DEVICE int size(i64 row) const { return lesser<u32>(counts[row], room); }

  // A pair that finds no room takes the ceiling down to its bound. Neither is negative, so their bits compare
  // as they do.
  DEVICE void offer(i64 row, int column, float bound, float estimate) const {
    const u32 slot = atomicAdd(counts + row, 1);
    if (slot < room) {
      ((float2*)entries)[row * room + slot] = {bound, estimate};
      members[row * room + slot] = column;
    } else {
      atomicMin((int*)ceilings + row, __float_as_int(bound));
    }
  }
};
