// Moves, conversions, comparisons and selections.
#include <cmath>
#include <limits>

#include "lanewise.h"

namespace {
// The outcomes of a comparison. An instruction's variant is the set of those that make it true.
enum Outcome { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

int accepted_outcomes(std::string_view test) {
  if (test == "num") return LESS | EQUAL | GREATER;
  if (test == "nan") return UNORDERED;
  if (test.size() == 3) return UNORDERED | accepted_outcomes(test.substr(0, 2));
  if (test == "eq") return EQUAL;
  if (test == "ne") return LESS | GREATER;
  if (test == "lt" || test == "lo") return LESS;
  if (test == "le" || test == "ls") return LESS | EQUAL;
  return test == "gt" || test == "hi" ? GREATER : GREATER | EQUAL;
}

template <class T>
void run_comparison(Warp& warp, const Instruction& instruction) {
  const auto *left = warp.cells<T>(instruction.operands[1]), *right = warp.cells<T>(instruction.operands[2]);
  const bool flushes = instruction.flushes;
  const u32 accepted = instruction.variant;
  alignas(64) u32 results[LANES];
  for (int lane = 0; lane < LANES; ++lane) {
    const T a = from_cell<T>(left[lane], flushes), b = from_cell<T>(right[lane], flushes);
    const u32 ordered = (a < b ? LESS : 0) | (a == b ? EQUAL : 0) | (a > b ? GREATER : 0);
    results[lane] = ((ordered ? ordered : u32(UNORDERED)) & accepted) != 0;
  }
  warp.write(instruction.operands[0], results);
}

// A float saturates at the ends of an integer type.
template <class To, class From>
To saturated(From value) {
  using Limits = std::numeric_limits<To>;
  if (value != value) return sizeof(To) == 8 || sizeof(From) == 8 ? To(To(1) << (8 * sizeof(To) - 1)) : 0;
  return value <= From(Limits::min())   ? Limits::min()
         : value >= From(Limits::max()) ? Limits::max()
                                        : To(value);
}

template <class To, class From>
To converted(From value) {
  if constexpr (std::is_integral_v<To>)
    return saturated<To>(value);
  else
    return value;
}

template <class To, class From>
Handler conversion(const Instruction& instruction) {
  constexpr bool from_float = std::is_floating_point_v<From>;
  if constexpr (from_float && (std::is_integral_v<To> || std::is_same_v<To, From>)) {
    if (instruction.has("rzi")) return lanewise<To>([](From a) { return converted<To>(std::trunc(a)); });
    if (instruction.has("rni")) return lanewise<To>([](From a) { return converted<To>(std::nearbyint(a)); });
    if (instruction.has("rmi")) return lanewise<To>([](From a) { return converted<To>(std::floor(a)); });
    if (instruction.has("rpi")) return lanewise<To>([](From a) { return converted<To>(std::ceil(a)); });
  }
  if constexpr (from_float && std::is_integral_v<To>)
    return nullptr;
  else if (!instruction.has("sat"))
    return lanewise<To>([](From a) { return a; });
  else if constexpr (from_float)
    return lanewise<To>([](From a) { return a > 1 ? 1 : a > 0 ? a : 0; });
  else if constexpr (std::is_same_v<From, s32> && std::is_integral_v<To> && sizeof(To) < 4)
    return lanewise<To>([](From a) { return saturated<To>(a); });
  return nullptr;
}

Handler decode_conversion(const Instruction& instruction) {
  if (instruction.types.size() != 2 || instruction.has("relu") || instruction.has("satfinite"))
    return nullptr;
  const std::string &to = instruction.types[0], &from = instruction.types[1];
  if (instruction.text == "cvt.rn.f16x2.f32")
    return lanewise<u32>(
        [](float high, float low) { return to_cell(Half(high)) << 16 | to_cell(Half(low)); });
  if (to == "f16") return with_float(from, []<class T>(T) { return lanewise<Half>([](T a) { return a; }); });
  if (instruction.text == "cvt.f32.bf16") return lanewise<u32>([](u32 bits) { return bits << 16; });
  if (from == "f16") return with_float(to, []<class T>(T) { return lanewise<T>([](Half a) { return a; }); });
  return with_number(to, [&]<class To>(To) {
    return with_number(from, [&]<class From>(From) { return conversion<To, From>(instruction); });
  });
}

// A move from registers in braces, and one to them. The variant is the width of a part.
void run_pack(Warp& warp, const Instruction& instruction) {
  const int width = instruction.variant;
  for (int lane : warp.lanes()) {
    u64 whole = 0;
    for (size_t part = instruction.operands.size() - 1; part > 0; --part)
      whole = whole << width | (warp.cells(instruction.operands[part])[lane] & ((1ull << width) - 1));
    warp.set(instruction.operands[0], lane, whole);
  }
}

void run_unpack(Warp& warp, const Instruction& instruction) {
  const int width = instruction.variant;
  for (int lane : warp.lanes()) {
    const u64 whole = warp.get(instruction.operands.back(), lane);
    for (size_t part = 0; part + 1 < instruction.operands.size(); ++part)
      warp.cells(instruction.operands[part])[lane] = whole >> part * width & ((1ull << width) - 1);
  }
}

template <class T>
Handler plain_move(const std::string& name) {
  if (name == "selp") return lanewise<T>([](T a, T b, u32 predicate) { return predicate & 1 ? a : b; });
  return lanewise<T>([](T a) { return a; });
}
}  // namespace

Handler decode_move(Instruction& instruction) {
  const std::string& name = instruction.name;
  if (instruction.types.empty() || instruction.has("b128")) return nullptr;
  const std::string& type = instruction.types.back();
  if (name == "cvt") return decode_conversion(instruction);
  // All spaces share one map of addresses, so cvta has nothing to convert.
  if (name == "mov" || name == "cvta" || name == "selp")
    return type.ends_with("64") ? plain_move<u64>(name) : plain_move<u32>(name);
  if (name == "pack" || name == "unpack") {
    instruction.variant = std::stoi(type.substr(1)) / (instruction.operands.size() - 1);
    return name == "pack" ? run_pack : run_unpack;
  }
  if (name == "setp" && instruction.operands.size() == 3) {
    instruction.variant = accepted_outcomes(instruction.modifiers[0]);
    return with_number(type, []<class T>(T) -> Handler { return run_comparison<T>; });
  }
  return nullptr;
}
