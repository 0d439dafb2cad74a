// Integer arithmetic, logic and bit fields.
#include <algorithm>

#include "lanewise.h"

namespace {
template <class T>
constexpr u32 BITS = 8 * sizeof(T);

// Twice as wide as T, with its sign.
template <class T>
using Wider = std::conditional_t<
    std::is_signed_v<T>,
    std::conditional_t<sizeof(T) == 8, __int128, std::conditional_t<sizeof(T) == 4, s64, s32>>,
    std::conditional_t<sizeof(T) == 8, unsigned __int128, std::conditional_t<sizeof(T) == 4, u64, u32>>>;

template <class T>
T high_product(T a, T b) {
  return Wider<T>(a) * b >> BITS<T>;
}

// add.cc, addc, sub.cc, subc, mad.cc and madc: the links of a longer sum.
template <class T>
void run_with_carry(Warp& warp, const Instruction& instruction) {
  using Unsigned = std::make_unsigned_t<T>;
  const bool takes = instruction.name.back() == 'c', gives = instruction.has("cc"),
             high = instruction.has("hi");
  const auto& operands = instruction.operands;
  for (int lane : warp.lanes()) {
    Unsigned a = warp.cells<T>(operands[1])[lane], b = warp.cells<T>(operands[2])[lane];
    if (operands.size() == 4) {
      a = high ? high_product<T>(a, b) : a * b;
      b = warp.cells<T>(operands[3])[lane];
    }
    const Wider<Unsigned> added = Wider<Unsigned>(b) + (takes && warp.carries >> lane & 1);
    const Wider<Unsigned> total = instruction.name[0] == 's' ? a - added : a + added;
    warp.cells<T>(operands[0])[lane] = Unsigned(total);
    if (gives) warp.carries = (warp.carries & ~(1u << lane)) | u32(total >> BITS<T> & 1) << lane;
  }
}

template <class T>
Handler product(const Instruction& instruction) {
  using W = Wider<T>;
  const bool adds = instruction.name == "mad";
  if (instruction.has("lo") && adds) return lanewise<T>([](T a, T b, T c) { return a * b + c; });
  if (instruction.has("lo")) return lanewise<T>([](T a, T b) { return a * b; });
  if (instruction.has("hi") && adds) return lanewise<T>([](T a, T b, T c) { return high_product(a, b) + c; });
  if (instruction.has("hi")) return lanewise<T>([](T a, T b) { return high_product(a, b); });
  if constexpr (sizeof(T) < 8)
    return adds ? lanewise<W>([](T a, T b, W c) { return W(a) * b + c; })
                : lanewise<W>([](T a, T b) { return W(a) * b; });
  return nullptr;
}

template <class T>
Handler arithmetic(const Instruction& instruction) {
  const std::string& name = instruction.name;
  if (instruction.has("cc") || name == "addc" || name == "subc" || name == "madc") return run_with_carry<T>;
  if (name == "mul" || name == "mad") return product<T>(instruction);
  if (name == "add") return lanewise<T>([](T a, T b) { return a + b; });
  if (name == "sub") return lanewise<T>([](T a, T b) { return a - b; });
  if (name == "min") return lanewise<T>([](T a, T b) { return a < b ? a : b; });
  if (name == "max") return lanewise<T>([](T a, T b) { return a > b ? a : b; });
  // The host traps on a division by 0, and on one of the least integer by -1.
  static constexpr auto is_minus_one = [](T b) { return std::is_signed_v<T> && b == T(-1); };
  if (name == "div") return lanewise<T>([](T a, T b) -> T { return !b ? -1 : is_minus_one(b) ? -a : a / b; });
  if (name == "rem") return lanewise<T>([](T a, T b) -> T { return !b ? -1 : is_minus_one(b) ? 0 : a % b; });
  if (name == "shr")
    return lanewise<T>([](T a, u32 by) -> T { return by < BITS<T> ? a >> by : a < 0 ? -1 : 0; });
  if constexpr (std::is_signed_v<T>) {
    if (name == "neg") return lanewise<T>([](T a) { return -a; });
    if (name == "abs") return lanewise<T>([](T a) { return a < 0 ? -a : a; });
  }
  return nullptr;
}

template <class T>
Handler logic(const std::string& name) {
  if (name == "and") return lanewise<T>([](T a, T b) { return a & b; });
  if (name == "or") return lanewise<T>([](T a, T b) { return a | b; });
  if (name == "xor") return lanewise<T>([](T a, T b) { return a ^ b; });
  if (name == "not") return lanewise<T>([](T a) { return ~a; });
  if (name == "shl") return lanewise<T>([](T a, u32 by) -> T { return by < BITS<T> ? a << by : 0; });
  if (name == "popc") return lanewise<u32>([](T a) { return std::popcount(a); });
  if (name == "clz") return lanewise<u32>([](T a) { return std::countl_zero(a); });
  if (name == "brev")
    return lanewise<T>([](T a) {
      T reversed = 0;
      for (u32 bit = 0; bit < BITS<T>; ++bit) reversed = reversed << 1 | (a >> bit & 1);
      return reversed;
    });
  return nullptr;
}

template <class T>
T field_mask(u32 length) {
  return length < BITS<T> ? (T(1) << length) - 1 : T(-1);
}

template <class T>
Handler bit_field(const Instruction& instruction) {
  using Unsigned = std::make_unsigned_t<T>;
  static constexpr auto top_bit = [](T a) -> s32 { return std::bit_width(Unsigned(a < 0 ? ~a : a)) - 1; };
  if (instruction.name == "bfind" && instruction.has("shiftamt"))
    return lanewise<u32>([](T a) { return top_bit(a) < 0 ? ~0u : BITS<T> - 1 - top_bit(a); });
  if (instruction.name == "bfind") return lanewise<u32>([](T a) { return top_bit(a); });
  if (instruction.name == "bfe")
    return lanewise<T>([](T a, u8 start, u8 length) -> T {
      const T shifted = start < BITS<T> ? a >> start : a < 0 ? -1 : 0;
      const Unsigned mask = field_mask<Unsigned>(length);
      const bool negative = std::is_signed_v<T> && (shifted & (mask ^ mask >> 1));
      return negative ? shifted | ~mask : shifted & mask;
    });
  if (instruction.name == "bfi")
    return lanewise<T>([](T field, T base, u8 start, u8 length) -> T {
      if (start >= BITS<T>) return base;
      const Unsigned mask = field_mask<Unsigned>(length) << start;
      return (base & ~mask) | (field << start & mask);
    });
  return nullptr;
}

u64 joined(u32 low, u32 high) { return u64(high) << 32 | low; }

Handler funnel_shift(const Instruction& instruction) {
  if (instruction.has("wrap"))
    return instruction.has("l")
               ? lanewise<u32>([](u32 a, u32 b, u32 by) { return joined(a, b) << by % 32 >> 32; })
               : lanewise<u32>([](u32 a, u32 b, u32 by) { return joined(a, b) >> by % 32; });
  return instruction.has("l")
             ? lanewise<u32>([](u32 a, u32 b, u32 by) { return joined(a, b) << std::min(by, 32u) >> 32; })
             : lanewise<u32>([](u32 a, u32 b, u32 by) { return joined(a, b) >> std::min(by, 32u); });
}

// Each digit of `choices` picks one of eight bytes or, with its top bit set, that byte's sign.
u32 permute(u32 a, u32 b, u32 choices) {
  u32 result = 0;
  for (int place = 0; place < 4; ++place, choices >>= 4) {
    const s8 byte = joined(a, b) >> 8 * (choices & 7);
    result |= u32(u8(choices & 8 ? byte >> 7 : byte)) << 8 * place;
  }
  return result;
}

u32 look_up(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
  for (int row = 0; row < 8; ++row)
    result |= -(table >> row & 1) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}

template <class A, class B>
Handler byte_dot() {
  return lanewise<s32>([](u32 a, u32 b, s32 sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += A(a >> shift) * B(b >> shift);
    return sum;
  });
}
}  // namespace

Handler decode_integer(Instruction& instruction) {
  if (instruction.types.empty() || instruction.has("sat") || instruction.has("relu")) return nullptr;
  const std::string &name = instruction.name, &type = instruction.types.back();
  if (type == "pred") return name == "not" ? lanewise<u32>([](u32 a) { return ~a & 1; }) : logic<u32>(name);
  if (name == "shf") return funnel_shift(instruction);
  if (name == "lop3")
    return lanewise<u32>([](u32 a, u32 b, u32 c, u32 table) { return look_up(a, b, c, table); });
  if (instruction.text == "prmt.b32")
    return lanewise<u32>([](u32 a, u32 b, u32 c) { return permute(a, b, c); });
  if (instruction.text == "mul24.lo.s32")
    return lanewise<s32>([](s32 a, s32 b) { return (a << 8 >> 8) * (b << 8 >> 8); });
  if (instruction.text == "mul24.lo.u32")
    return lanewise<u32>([](u32 a, u32 b) { return (a << 8 >> 8) * (b << 8 >> 8); });
  if (instruction.text == "dp4a.s32.s32") return byte_dot<s8, s8>();
  if (instruction.text == "dp4a.s32.u32") return byte_dot<s8, u8>();
  if (instruction.text == "dp4a.u32.s32") return byte_dot<u8, s8>();
  if (instruction.text == "dp4a.u32.u32") return byte_dot<u8, u8>();
  return with_integer(type, [&]<class T>(T) {
    if (Handler found = arithmetic<T>(instruction)) return found;
    if (Handler found = logic<std::make_unsigned_t<T>>(name)) return found;
    return bit_field<T>(instruction);
  });
}
