// What the lanes of a warp do together: shuffles, votes, matches and reductions.
#include <algorithm>

#include "lanewise.h"

namespace {
constexpr u32 UNDEFINED = 0x01010101u * GARBAGE;
enum Shuffle { UP, DOWN, BUTTERFLY, INDEX };

// The lanes with which one lane shares a collective.
u32 partners(const Warp& warp, const Instruction& instruction, int lane) {
  const u32 named = warp.cells(instruction.operands.back())[lane];
  if (!(named >> lane & 1)) throw Fault{"a lane runs a collective whose mask leaves it out"};
  return named & warp.active;
}

// The operands are the result, whether its source was in range, the value, the lane, the range and the mask.
void run_shuffle(Warp& warp, const Instruction& instruction) {
  const auto& operands = instruction.operands;
  u32 results[LANES], in_range[LANES];
  for (int lane : LanesOf{warp.active}) {
    const int given = warp.cells(operands[3])[lane] % LANES, range = warp.cells(operands[4])[lane];
    const int segment_bits = range >> 8 & 31, first = lane & segment_bits;
    const int limit = first | (range & 31 & ~segment_bits);
    const int sources[] = {lane - given, lane + given, lane ^ given, first | (given & ~segment_bits)};
    const int wanted = sources[instruction.variant];
    in_range[lane] = instruction.variant == UP ? wanted >= limit : wanted <= limit;
    const int source = in_range[lane] ? wanted : lane;
    results[lane] =
        partners(warp, instruction, lane) >> source & 1 ? warp.cells(operands[2])[source] : UNDEFINED;
  }
  warp.write(operands[0], results);
  warp.write(operands[1], in_range);
}

template <class Verdict>
Handler vote(Verdict) {
  return [](Warp& warp, const Instruction& instruction) {
    const u32 ayes = warp.where(instruction.operands[1]);
    for (int lane : LanesOf{warp.active}) {
      const u32 voters = partners(warp, instruction, lane);
      warp.cells(instruction.operands[0])[lane] = Verdict()(ayes & voters, voters);
    }
  };
}

Handler decode_vote(const Instruction& instruction) {
  if (instruction.has("ballot")) return vote([](u32 ayes, u32) { return ayes; });
  if (instruction.has("any")) return vote([](u32 ayes, u32) { return ayes != 0; });
  if (instruction.has("all")) return vote([](u32 ayes, u32 voters) { return ayes == voters; });
  return vote([](u32 ayes, u32 voters) { return !ayes || ayes == voters; });
}

// The operands are the lanes that match, whether all do, the value and the mask. The variant marks .all.
void run_match(Warp& warp, const Instruction& instruction) {
  const auto& operands = instruction.operands;
  u32 results[LANES], all_match[LANES];
  for (int lane : LanesOf{warp.active}) {
    const u32 others = partners(warp, instruction, lane);
    u32 equals = 0;
    for (int other : LanesOf{others})
      equals |= u32(warp.get(operands[2], other) == warp.get(operands[2], lane)) << other;
    all_match[lane] = equals == others;
    results[lane] = instruction.variant && !all_match[lane] ? 0 : equals;
  }
  warp.write(operands[0], results);
  warp.write(operands[1], all_match);
}

template <class Combine>
Handler reduction(Combine) {
  return [](Warp& warp, const Instruction& instruction) {
    const u32* values = warp.cells(instruction.operands[1]);
    u32 results[LANES];
    for (u32 left = warp.active; left;) {
      const int first = *LanesOf{left};
      const u32 group = partners(warp, instruction, first);
      u32 total = values[first];
      for (int lane : LanesOf{group & ~(1u << first)}) total = Combine()(total, values[lane]);
      for (int lane : LanesOf{group}) results[lane] = total;
      left &= ~group;
    }
    warp.write(instruction.operands[0], results);
  };
}

template <class T>
Handler decode_reduction(const Instruction& instruction) {
  if (instruction.has("add")) return reduction([](T a, T b) { return a + b; });
  if (instruction.has("min")) return reduction([](T a, T b) { return std::min(a, b); });
  if (instruction.has("max")) return reduction([](T a, T b) { return std::max(a, b); });
  if (instruction.has("and")) return reduction([](T a, T b) { return a & b; });
  if (instruction.has("or")) return reduction([](T a, T b) { return a | b; });
  return reduction([](T a, T b) { return a ^ b; });
}

Handler choose(Instruction& instruction) {
  const std::string& name = instruction.name;
  if (name == "bar" && instruction.has("warp")) return [](Warp&, const Instruction&) {};
  if (name == "vote") return decode_vote(instruction);
  if (name == "redux" && !instruction.has("f32"))
    return instruction.has("s32") ? decode_reduction<s32>(instruction) : decode_reduction<u32>(instruction);
  if (name == "match") {
    instruction.variant = instruction.has("all");
    return run_match;
  }
  if (name == "shfl") {
    instruction.variant = instruction.has("up")     ? UP
                          : instruction.has("down") ? DOWN
                          : instruction.has("bfly") ? BUTTERFLY
                                                    : INDEX;
    return run_shuffle;
  }
  return nullptr;
}
}  // namespace

Handler decode_collective(Instruction& instruction) {
  if (instruction.name == "activemask")
    return [](Warp& warp, const Instruction& instruction) {
      for (int lane : warp.lanes()) warp.cells(instruction.operands[0])[lane] = warp.active;
    };
  const Handler handler = instruction.has("sync") ? choose(instruction) : nullptr;
  if (handler) {
    instruction.flow = Flow::COLLECTIVE;
    instruction.names_lanes = true;
  }
  return handler;
}
