// Makes a handler from a function of one lane's values.
#pragma once
#include <utility>

#include "warp.h"

using Half = _Float16;

inline u32 flushed(u32 bits, bool flushes) {
  const u32 kept = flushes ? 0x80000000 : ~0u;
  return bits & 0x7f800000 ? bits : bits & kept;
}

template <class T>
T from_cell(Cell<T> cell, bool flushes = false) {
  if constexpr (std::is_same_v<T, float>)
    return std::bit_cast<float>(flushed(cell, flushes));
  else if constexpr (std::is_same_v<T, double>)
    return std::bit_cast<double>(cell);
  else if constexpr (std::is_same_v<T, Half>)
    return std::bit_cast<Half>(u16(cell));
  else
    return T(cell);
}

template <class T>
Cell<T> to_cell(T value, bool flushes = false) {
  constexpr u32 CARD_NAN = 0x7fffffff;  // The host's has its sign set, and so sorts otherwise as an integer.
  if constexpr (std::is_same_v<T, float>) {
    const u32 bits = flushed(std::bit_cast<u32>(value), flushes);
    return (bits & 0x7fffffff) > 0x7f800000 ? CARD_NAN : bits;
  } else if constexpr (std::is_same_v<T, double>)
    return std::bit_cast<u64>(value);
  else if constexpr (std::is_same_v<T, Half>)
    return std::bit_cast<u16>(value);
  else
    return Cell<T>(value);
}

template <class Result, class Function, class... Sources>
void run_lanewise(Warp& warp, const Instruction& instruction) {
  const bool flushes = instruction.flushes;
  alignas(64) Cell<Result> results[LANES];
  const auto fill = [&](const Cell<Sources>*... sources) {
    for (int lane = 0; lane < LANES; ++lane)
      results[lane] = to_cell<Result>(Function()(from_cell<Sources>(sources[lane], flushes)...), flushes);
  };
  [&]<size_t... I>(std::index_sequence<I...>) {
    fill(warp.cells<Sources>(instruction.operands[I + 1])...);
  }(std::index_sequence_for<Sources...>());
  warp.write(instruction.operands[0], results);
}

template <class Result, class Function, class... Sources>
Handler handler_of(auto (Function::*)(Sources...) const) {
  return run_lanewise<Result, Function, Sources...>;
}

// The operands have the types of the lambda's parameters. It also runs on idle lanes, so it must never trap.
template <class Result, class Function>
Handler lanewise(Function) {
  return handler_of<Result>(&Function::operator());
}

// Calls `choose` with a value of the C++ type that PTX calls `type`. Plain bits count as unsigned.
Handler with_integer(std::string_view type, auto choose) {
  if (type == "s16") return choose(s16());
  if (type == "s32") return choose(s32());
  if (type == "s64") return choose(s64());
  if (type == "u16" || type == "b16") return choose(u16());
  if (type == "u32" || type == "b32") return choose(u32());
  if (type == "u64" || type == "b64") return choose(u64());
  return nullptr;
}

Handler with_float(std::string_view type, auto choose) {
  if (type == "f32") return choose(float());
  if (type == "f64") return choose(double());
  return nullptr;
}

Handler with_number(std::string_view type, auto choose) {
  if (type == "s8") return choose(s8());
  if (type == "u8" || type == "b8") return choose(u8());
  return type[0] == 'f' ? with_float(type, choose) : with_integer(type, choose);
}
