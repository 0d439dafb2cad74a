// Loads, stores, atomics and asynchronous copies. Each is held to its array's bounds and to its alignment.
#include <algorithm>
#include <cstdio>

#include "lanewise.h"

namespace {
[[noreturn]] void refuse(const Warp& warp, int lane, u64 address, const char* what) {
  char message[160];
  snprintf(message, sizeof message, "%s, by thread %u at address 0x%lx", what, warp.first_thread + lane,
           address);
  throw Fault{message};
}

[[gnu::noinline]] Span find_span(const Warp& warp, int lane, u64 address, u32 size) {
  const u64 variable = (address >> WINDOW_BITS) - 1;
  const auto& variables = warp.block->variables;
  const Span span = variable < variables.size() ? variables[variable] : find_array(address);
  if (!span.holds(address, size)) refuse(warp, lane, address, "an access out of bounds");
  return span;
}

// Lanes run in step here, though a card need not keep them so. Only this shows a missing __syncwarp.
[[gnu::noinline]] void check_race(const Warp& warp, int lane, u64 address, u32 size, Use use,
                                  const Span& span) {
  const History::Access now{warp.first_thread + lane, warp.block->time};
  const auto races = [&](History::Access earlier) {
    const bool same_warp = earlier.thread / LANES == now.thread / LANES;
    return earlier.thread != now.thread && earlier.time >= warp.block->barrier_time &&
           (!same_warp || earlier.time >= warp.meeting_time);
  };
  History* word = span.history + (address - span.begin) / 4;
  for (const History* end = word + size / 4; word < end; ++word) {
    if (races(use == Use::READ ? word->write : word->read))
      refuse(warp, lane, address, "a race between a read and a write of shared memory");
    (use == Use::READ ? word->read : word->write) = now;
  }
}

[[gnu::always_inline]] inline u8* checked(Warp& warp, int lane, u64 address, u32 size, Use use, Span& span) {
  if (!span.holds(address, size)) span = find_span(warp, lane, address, size);
  if (address & (size - 1)) refuse(warp, lane, address, "a misaligned access");
  if (span.history && use != Use::ATOMIC) check_race(warp, lane, address, size, use, span);
  return span.bytes + (address - span.begin) + span.stride * (warp.first_thread + lane);
}

// Finds the bytes of every active lane. The variant of a load or a store is its `Use`.
void locate_all(Warp& warp, const Instruction& instruction, const Operand& address, u32 size,
                u8* (&places)[LANES]) {
  Span span = instruction.span;
  const Use use = Use(instruction.variant);
  for (int lane : LanesOf{warp.active})
    places[lane] = checked(warp, lane, address_of(warp, address, lane), size, use, span);
  instruction.span = span;
}

template <class T>
void run_load(Warp& warp, const Instruction& instruction) {
  const size_t count = instruction.operands.size() - 1;
  u8* places[LANES];
  locate_all(warp, instruction, instruction.operands[count], count * sizeof(T), places);
  for (size_t part = 0; part < count; ++part) {
    const Operand result = instruction.operands[part];
    const auto fill = [&](auto* cells) {
      for (int lane : LanesOf{warp.active}) cells[lane] = ((T*)places[lane])[part];
    };
    result.is_wide ? fill(warp.cells<u64>(result)) : fill(warp.cells(result));
  }
}

template <class T>
void run_store(Warp& warp, const Instruction& instruction) {
  const size_t count = instruction.operands.size() - 1;
  u8* places[LANES];
  locate_all(warp, instruction, instruction.operands[0], count * sizeof(T), places);
  for (size_t part = 0; part < count; ++part) {
    const Operand source = instruction.operands[part + 1];
    for (int lane : warp.lanes()) ((T*)places[lane])[part] = warp.get(source, lane);
  }
}

// The operands are the old value, the address, and one value or (to compare and swap) two.
template <class T, class Update>
void run_atomic(Warp& warp, const Instruction& instruction) {
  const auto& operands = instruction.operands;
  for (int lane : warp.lanes()) {
    const u64 address = address_of(warp, operands[1], lane);
    T& stored = *(T*)checked(warp, lane, address, sizeof(T), Use::ATOMIC, instruction.span);
    const T old = stored;
    const auto value = [&](const Operand& operand) { return from_cell<T>(warp.cells<T>(operand)[lane]); };
    stored = Update()(old, value(operands[2]), value(operands.back()));
    warp.cells<T>(operands[0])[lane] = to_cell(old);
  }
}

template <class T>
Handler atomic(const Instruction& instruction) {
  const auto with = []<class Update>(Update) -> Handler { return run_atomic<T, Update>; };
  if (instruction.has("add")) return with([](T old, T value, T) { return old + value; });
  if constexpr (std::is_integral_v<T>) {
    if (instruction.has("min")) return with([](T old, T value, T) { return std::min(old, value); });
    if (instruction.has("max")) return with([](T old, T value, T) { return std::max(old, value); });
  }
  if constexpr (std::is_unsigned_v<T>) {
    if (instruction.has("and")) return with([](T old, T value, T) { return old & value; });
    if (instruction.has("or")) return with([](T old, T value, T) { return old | value; });
    if (instruction.has("xor")) return with([](T old, T value, T) { return old ^ value; });
    if (instruction.has("exch")) return with([](T, T value, T) { return value; });
    if (instruction.has("inc")) return with([](T old, T limit, T) { return old >= limit ? 0 : old + 1; });
    if (instruction.has("cas"))
      return with([](T old, T expected, T value) { return old == expected ? value : old; });
  }
  return nullptr;
}

// The target is garbage from the start of a copy until the wait for it, as it may be on a card.
void start_copy(Warp& warp, const Instruction& instruction) {
  const auto& operands = instruction.operands;
  Span shared;
  for (int lane : warp.lanes()) {
    Copy copy{address_of(warp, operands[0], lane), warp.cells(operands[2])[lane], warp.copy_groups[lane], {}};
    if (const u32 real = warp.cells(operands.back())[lane]) {
      const u64 source = address_of(warp, operands[1], lane);
      if (source % copy.size) refuse(warp, lane, source, "a misaligned access");
      if (!instruction.span.holds(source, real)) instruction.span = find_span(warp, lane, source, real);
      memcpy(copy.bytes, instruction.span.bytes + (source - instruction.span.begin),
             std::min(real, copy.size));
    }
    memset(checked(warp, lane, copy.target, copy.size, Use::WRITE, shared), GARBAGE, copy.size);
    warp.copies[lane].push_back(copy);
  }
}

void commit_copies(Warp& warp, const Instruction&) {
  for (int lane : warp.lanes()) ++warp.copy_groups[lane];
}

// Lands all groups but the latest few, whose number is the operand. With no operand, all copies.
void await_copies(Warp& warp, const Instruction& instruction) {
  Span shared;
  for (int lane : warp.lanes())
    std::erase_if(warp.copies[lane], [&](const Copy& copy) {
      const bool is_due = instruction.operands.empty() ||
                          copy.group + warp.cells(instruction.operands[0])[lane] < warp.copy_groups[lane];
      if (is_due)
        memcpy(checked(warp, lane, copy.target, copy.size, Use::WRITE, shared), copy.bytes, copy.size);
      return is_due;
    });
}

Handler decode_copy(const Instruction& instruction) {
  if (instruction.has("bulk")) return nullptr;
  if (instruction.has("commit_group")) return commit_copies;
  if (instruction.has("wait_group") || instruction.has("wait_all")) return await_copies;
  return instruction.has("cg") || instruction.has("ca") ? start_copy : nullptr;
}
}  // namespace

u8* locate(Warp& warp, int lane, u64 address, u32 size, Use use, Span& span) {
  return checked(warp, lane, address, size, use, span);
}

Handler decode_memory(Instruction& instruction) {
  const std::string& name = instruction.name;
  if (name == "prefetch" || name == "membar" || name == "fence") return [](Warp&, const Instruction&) {};
  if (name == "cp") return decode_copy(instruction);
  if (name != "atom" && name != "ld" && name != "ldu" && name != "st") return nullptr;
  std::string type = instruction.types.back();
  if (name == "atom")
    return type[0] == 'f' ? with_float(type, [&]<class T>(T) { return atomic<T>(instruction); })
                          : with_integer(type, [&]<class T>(T) { return atomic<T>(instruction); });
  const bool may_race = instruction.has("volatile") || instruction.has("relaxed");
  instruction.variant = int(may_race ? Use::ATOMIC : name == "st" ? Use::WRITE : Use::READ);
  if (type[0] == 'f') type[0] = 'b';
  return with_number(type, [&]<class T>(T) -> Handler {
    if constexpr (std::is_integral_v<T>) return name == "st" ? run_store<T> : run_load<T>;
    return nullptr;
  });
}
