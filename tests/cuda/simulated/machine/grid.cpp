// Runs a grid on one CPU thread, a block at a time.
//
// A warp runs on to the block's next barrier before the next warp starts. That is as far apart as a card may
// let them drift, so a missing barrier gives a wrong result in one of the two orders. Within a warp, the
// lanes that are furthest behind in the code run first, which brings lanes together again after a branch.
#include <algorithm>

#include "warp.h"

namespace {
constexpr u32 NOWHERE = ~0u;

u32 lanes_at(const Warp& warp, u32 place) {
  u32 mask = 0;
  for (u32 lane = 0; lane < LANES; ++lane) mask |= u32(warp.next[lane] == place) << lane;
  return mask & warp.alive;
}

u32 earliest(const Warp& warp, u32 lanes) {
  u32 least = NOWHERE;
  for (u32 lane = 0; lane < LANES; ++lane)
    least = std::min(least, warp.next[lane] | ((lanes >> lane & 1) - 1));
  return least;
}

void send(Warp& warp, u32 lanes, u32 place) {
  for (u32 lane = 0; lane < LANES; ++lane) warp.next[lane] = lanes >> lane & 1 ? place : warp.next[lane];
}

// Whether every lane that a collective or a barrier waits for is among `arrived`.
bool is_complete(const Warp& warp, const Instruction& instruction, u32 arrived) {
  if (arrived == warp.alive || !instruction.names_lanes) return arrived == warp.alive;
  u32 awaited = 0;
  for (int lane : LanesOf{warp.active}) awaited |= warp.cells(instruction.operands.back())[lane];
  return !(awaited & warp.alive & ~arrived);
}

// Runs the lanes that are furthest behind until they part, wait, or catch up with others. True at a barrier.
bool run_lanes(Warp& warp, const Instruction* code, const Instruction*& current) {
  u32 place = earliest(warp, warp.alive & ~warp.parked);
  const u32 lanes = lanes_at(warp, place);
  warp.parked &= ~lanes;
  const u32 others = earliest(warp, warp.alive & ~warp.parked & ~lanes);
  while (place < others) {
    const Instruction& instruction = *(current = code + place++);
    warp.active = lanes;
    if (instruction.guarded) warp.active &= warp.where(instruction.guard) ^ -u32(instruction.negated);
    if (!warp.active) continue;
    if (instruction.flow == Flow::STRAIGHT) {
      instruction.run(warp, instruction);
      continue;
    }
    if (instruction.flow == Flow::BRANCH && warp.active == lanes) {
      place = instruction.operands[0].offset;
      continue;
    }
    const bool meets = instruction.flow == Flow::COLLECTIVE || instruction.flow == Flow::BARRIER;
    if (meets && !is_complete(warp, instruction, lanes)) {
      send(warp, lanes, place - 1);
      if (lanes_at(warp, place - 1) == lanes) warp.parked |= lanes;
      return false;
    }
    if (instruction.flow == Flow::COLLECTIVE) {
      warp.meeting_time = ++warp.block->time;
      instruction.run(warp, instruction);
      continue;
    }
    send(warp, lanes, place);
    if (instruction.flow == Flow::BRANCH) send(warp, warp.active, instruction.operands[0].offset);
    if (instruction.flow == Flow::SWITCH)
      for (int lane : warp.lanes())
        warp.next[lane] = instruction.operands.at(1 + warp.cells(instruction.operands[0])[lane]).offset;
    if (instruction.flow == Flow::EXIT) {
      warp.alive &= ~warp.active;
      warp.parked = 0;  // Nobody waits for a lane that has left.
    }
    return instruction.flow == Flow::BARRIER;
  }
  send(warp, lanes, place);
  return false;
}

// Runs a warp to its next barrier, or to its end.
void run_warp(Warp& warp, const Kernel& kernel) {
  const Instruction* current = kernel.code.data();
  try {
    while (warp.alive && !run_lanes(warp, kernel.code.data(), current))
      if (warp.alive && warp.parked == warp.alive)
        throw Fault{"the lanes of a warp diverged at a collective"};
  } catch (Fault& fault) {
    throw Fault{fault.message + " (" + current->text + ")"};
  }
}

class Grid {
 public:
  Grid(const Launch& launch, bool backwards)
      : launch(launch), kernel(*launch.kernel), threads(launch.block[0] * launch.block[1] * launch.block[2]) {
    block = {{}, backwards, 1, 1};
    for (Variable& variable : kernel.variables) place(variable);
    for (const Instruction& instruction : kernel.code) instruction.span = {};
    warps.resize((threads + LANES - 1) / LANES);
    static std::vector<Line> frames;  // Kept, since fresh pages would cost more than a small launch.
    frames.resize(std::max(frames.size(), warps.size() * kernel.frame_size / sizeof(Line)));
    for (size_t index = 0; index < warps.size(); ++index)
      prepare(warps[index], index * LANES, (u8*)frames.data() + index * kernel.frame_size);
    if (backwards) std::reverse(warps.begin(), warps.end());
  }

  void run_block(u64 number) {
    for (Span* span : uninitialised) memset(span->bytes, GARBAGE, span->size);
    for (Warp& warp : warps) start(warp, number);
    for (size_t finished = 0; finished < warps.size();) {
      if (finished && is_ours) throw Fault{"some warps left while others waited at a barrier"};
      block.barrier_time = ++block.time;
      finished = 0;
      for (Warp& warp : warps) {
        run_warp(warp, kernel);
        finished += !warp.alive;
      }
    }
  }

 private:
  struct alignas(64) Line {
    u8 bytes[64];
  };

  void place(Variable& variable) {
    const size_t index = block.variables.size();
    block.variables.reserve(kernel.variables.size());
    Span& span = block.variables.emplace_back(Span{(index + 1) << WINDOW_BITS, variable.size});
    if (variable.space == Space::PARAMETER) variable.bytes = launch.arguments[index];
    if (variable.space == Space::LOCAL) {
      span.stride = (variable.size + 15) / 16 * 16;
      variable.bytes.assign(span.stride * threads, GARBAGE);
    }
    if (variable.space == Space::DYNAMIC_SHARED) variable.bytes.resize(span.size = launch.dynamic_shared);
    if (variable.space == Space::DYNAMIC_SHARED || variable.space == Space::SHARED) {
      uninitialised.push_back(&span);
      if (block.backwards) span.history = histories.emplace_back(span.size / 4 + 1).data();
    }
    span.bytes = variable.bytes.data();
  }

  // Fills in three special registers: x, y and z of each lane's `number`, counted through `sizes`.
  static void set_indices(Warp& warp, Special first, const u32 (&sizes)[3], u64 number, int step) {
    u32* cells = (u32*)warp.frame + first * LANES;
    for (int lane = 0; lane < LANES; ++lane, number += step) {
      cells[lane] = number % sizes[0];
      cells[LANES + lane] = number / sizes[0] % sizes[1];
      cells[2 * LANES + lane] = number / sizes[0] / sizes[1];
    }
  }

  void prepare(Warp& warp, u32 first_thread, u8* frame) {
    warp.block = &block;
    warp.frame = frame;
    warp.first_thread = first_thread;
    set_indices(warp, THREAD, launch.block, first_thread, 1);
    u32* specials = (u32*)frame;
    for (int axis = 0; axis < 3; ++axis) {
      std::fill_n(specials + (BLOCK_SIZE + axis) * LANES, LANES, launch.block[axis]);
      std::fill_n(specials + (GRID_SIZE + axis) * LANES, LANES, launch.grid[axis]);
    }
    for (int lane = 0; lane < LANES; ++lane) specials[LANE * LANES + lane] = lane;
    for (const Constant& constant : kernel.constants) {
      std::fill_n(warp.cells<u32>(constant.place), LANES, constant.value);
      std::fill_n(warp.cells<u64>(constant.place), LANES, constant.value);
    }
  }

  void start(Warp& warp, u64 number) {
    set_indices(warp, BLOCK, launch.grid, number, 0);
    warp.alive = ALL_LANES >> std::max<int>(0, warp.first_thread + LANES - threads);
    warp.parked = 0;
    for (int lane = 0; lane < LANES; ++lane) {
      warp.next[lane] = warp.copy_groups[lane] = 0;
      warp.copies[lane].clear();
    }
  }

  const Launch& launch;
  Kernel& kernel;
  const u32 threads;
  // Cards tolerate warps that leave before a barrier, and CuPy's own kernels count on that.
  const bool is_ours = !kernel.name.starts_with("cupy_");
  Block block;
  std::vector<Warp> warps;
  std::vector<Span*> uninitialised;
  std::vector<std::vector<History>> histories;
};
}  // namespace

void run_grid(const Launch& launch, bool backwards) {
  Grid grid(launch, backwards);
  const u64 blocks = u64(launch.grid[0]) * launch.grid[1] * launch.grid[2];
  try {
    for (u64 step = 0; step < blocks; ++step) grid.run_block(backwards ? blocks - 1 - step : step);
  } catch (Fault& fault) {
    throw Fault{"in " + launch.kernel->name + ", " + fault.message};
  }
}
