// A warp and its block, as an instruction's handler sees them. A handler works on all 32 lanes at once.
#pragma once
#include <bit>
#include <cstring>
#include <type_traits>

#include "program.h"

constexpr u32 ALL_LANES = ~0u;

// The cell that holds a T. A type of fewer than 32 bits is extended by its sign.
template <class T>
using Cell = std::conditional_t<sizeof(T) == 8, u64, u32>;

// The numbers of the lanes in a mask, for a range-based loop.
struct LanesOf {
  u32 mask;
  bool backwards = false;
  int operator*() const { return backwards ? 31 - std::countl_zero(mask) : std::countr_zero(mask); }
  void operator++() { mask &= backwards ? ~(1u << **this) : mask - 1; }
  bool operator!=(int) const { return mask; }
  LanesOf begin() const { return *this; }
  int end() const { return 0; }
};

struct Block {
  std::vector<Span> variables;
  bool backwards;
  u32 time;          // Counts the barriers and collectives so far.
  u32 barrier_time;  // Of the last barrier.
};

// A cp.async that has not been waited for.
struct Copy {
  u64 target;
  u32 size, group;
  u8 bytes[16];
};

struct Warp {
  Block* block;
  u8* frame;
  u32 first_thread;
  u32 active;  // The lanes that run this instruction.
  u32 alive;   // Those that have not left the kernel.
  u32 parked;  // Those that wait at a collective for others.
  u32 carries;
  u32 meeting_time;  // Of the last collective.
  u32 next[LANES];   // Each lane's next instruction.
  u32 copy_groups[LANES];
  std::vector<Copy> copies[LANES];

  LanesOf lanes() const { return {active, block->backwards}; }

  template <class T = u32>
  Cell<T>* cells(const Operand& operand) const {
    return (Cell<T>*)(frame + (sizeof(T) == 8 ? operand.wide : operand.narrow));
  }

  // For the instructions that take registers of either width.
  u64 get(const Operand& operand, int lane) const {
    return operand.is_wide ? cells<u64>(operand)[lane] : cells(operand)[lane];
  }
  void set(const Operand& operand, int lane, u64 value) const {
    if (operand.is_wide)
      cells<u64>(operand)[lane] = value;
    else
      cells(operand)[lane] = value;
  }

  // Gives the active lanes their results.
  template <class C>
  void write(const Operand& operand, const C (&results)[LANES]) const {
    if (active == ALL_LANES)
      memcpy(cells<C>(operand), results, sizeof results);
    else
      blend(cells<C>(operand), results, active);
  }

  // The lanes in which a predicate holds.
  u32 where(const Operand& predicate) const {
    const u32* values = cells(predicate);
    u32 mask = 0;
    for (u32 lane = 0; lane < LANES; ++lane) mask |= (values[lane] & 1) << lane;
    return mask;
  }

 private:
  template <class C>
  [[gnu::noinline]] static void blend(C* __restrict target, const C* __restrict results, u32 mask) {
    for (u32 lane = 0; lane < LANES; ++lane) {
      const C chosen = -C(mask >> lane & 1);
      target[lane] = (results[lane] & chosen) | (target[lane] & ~chosen);
    }
  }
};

enum class Use { READ, WRITE, ATOMIC };

// The bytes at an address, which must be aligned and lie within one array. `span` is a guess, and is mended.
u8* locate(Warp&, int lane, u64 address, u32 size, Use, Span& span);
// The array in the card's memory that has this address, or an empty span.
Span find_array(u64 address);

inline u64 address_of(const Warp& warp, const Operand& operand, int lane) {
  const u64 address = warp.get(operand, lane) + operand.offset;
  return operand.is_wide ? address : u32(address);
}

struct Launch {
  Kernel* kernel;
  u32 grid[3], block[3], dynamic_shared;
  std::vector<std::vector<u8>> arguments;
};
void run_grid(const Launch&, bool backwards);
