// Floating-point arithmetic. An instruction that a card only approximates is computed in full.
#include <cmath>

#include "lanewise.h"

namespace {
// A NaN gives way to a number, and -0 is less than +0.
template <class T>
T least(T a, T b) {
  const T if_equal = std::bit_cast<T>(std::bit_cast<Cell<T>>(a) | std::bit_cast<Cell<T>>(b));
  const T if_unequal = (a < b) | (b != b) ? a : b;
  return a == b ? if_equal : if_unequal;
}

template <class T>
Handler extreme(const Instruction& instruction) {
  const bool is_min = instruction.name == "min";
  if (instruction.operands.size() != 3 || instruction.has("abs")) return nullptr;
  if (instruction.has("NaN"))
    return is_min ? lanewise<T>([](T a, T b) { return a != a || b != b ? a + b : least(a, b); })
                  : lanewise<T>([](T a, T b) { return a != a || b != b ? a + b : -least(-a, -b); });
  return is_min ? lanewise<T>([](T a, T b) { return least(a, b); })
                : lanewise<T>([](T a, T b) { return -least(-a, -b); });
}

template <class T>
Handler arithmetic(const Instruction& instruction) {
  const std::string& name = instruction.name;
  if (name == "min" || name == "max") return extreme<T>(instruction);
  if (name == "add") return lanewise<T>([](T a, T b) { return a + b; });
  if (name == "sub") return lanewise<T>([](T a, T b) { return a - b; });
  if (name == "mul") return lanewise<T>([](T a, T b) { return a * b; });
  if (name == "div") return lanewise<T>([](T a, T b) { return a / b; });
  if (name == "fma" || name == "mad") return lanewise<T>([](T a, T b, T c) { return std::fma(a, b, c); });
  if (name == "neg") return lanewise<T>([](T a) { return -a; });
  if (name == "abs") return lanewise<T>([](T a) { return std::abs(a); });
  if (name == "copysign") return lanewise<T>([](T sign, T size) { return std::copysign(size, sign); });
  if (name == "rcp") return lanewise<T>([](T a) { return 1 / a; });
  if (name == "sqrt") return lanewise<T>([](T a) { return std::sqrt(a); });
  if (name == "rsqrt") return lanewise<T>([](T a) { return 1 / std::sqrt(a); });
  if (name == "ex2") return lanewise<T>([](T a) { return std::exp2(a); });
  if (name == "lg2") return lanewise<T>([](T a) { return std::log2(a); });
  if (name != "testp") return nullptr;
  if (instruction.has("finite")) return lanewise<u32>([](T a) { return std::isfinite(a); });
  if (instruction.has("infinite")) return lanewise<u32>([](T a) { return std::isinf(a); });
  if (instruction.has("notanumber")) return lanewise<u32>([](T a) { return a != a; });
  return nullptr;
}
}  // namespace

Handler decode_float(Instruction& instruction) {
  if (instruction.types.size() != 1 || instruction.has("sat")) return nullptr;
  return with_float(instruction.types[0], [&]<class T>(T) { return arithmetic<T>(instruction); });
}
