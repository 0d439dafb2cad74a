// A kernel as the machine runs it: what assembler.py lists, with a handler chosen for each instruction.
#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s8 = int8_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = int64_t;

constexpr int LANES = 32;
constexpr u8 GARBAGE = 0xfb;  // What fresh memory holds: huge as a half, a float, a double or an index.

// What a card would punish with a crash, a hang or a wrong result.
struct Fault {
  std::string message;
};

// A register holds one cell for each lane, of 64 bits or of 32. A constant is a register in both forms.
struct Operand {
  u32 narrow, wide;  // Where the cells of each form lie in a warp's frame.
  bool is_wide;
  s64 offset;  // What an address adds to the register. For a label, the number of its instruction.
};

// The last write and the last read of a word of shared memory.
struct History {
  struct Access {
    u32 thread, time;
  } write, read;
};

// One array or variable: its addresses, and where its bytes are kept.
struct Span {
  u64 begin = 0, size = 0;
  u8* bytes = nullptr;
  u64 stride = 0;              // From one thread's copy to the next, for local memory.
  History* history = nullptr;  // For shared memory, while races are looked for.
  bool holds(u64 address, u64 count) const {
    return address - begin < size && count <= size - (address - begin);
  }
};

struct Warp;
struct Instruction;
using Handler = void (*)(Warp&, const Instruction&);
enum class Flow { STRAIGHT, BRANCH, SWITCH, EXIT, COLLECTIVE, BARRIER };

struct Instruction {
  Handler run = nullptr;
  Flow flow = Flow::STRAIGHT;
  bool guarded = false, negated = false;
  bool flushes = false;      // .ftz: subnormal floats count as zero.
  bool names_lanes = false;  // Of a collective: its last operand says which lanes take part.
  int variant = 0;           // A handler's own digest of the modifiers.
  Operand guard;
  std::vector<Operand> operands;  // Results first, and the registers in braces one by one.
  mutable Span span;              // The array that it touched last, which is most likely the next.
  int rounding = 0;               // Under a directed rounding, `run` sets this mode and calls `unrounded`.
  Handler unrounded = nullptr;

  std::string text;  // Such as "add.rn.f32", which has the name "add", two modifiers and one type.
  std::string name;
  std::vector<std::string> modifiers, types;
  bool has(std::string_view modifier) const;
};

enum class Space { PARAMETER, SHARED, DYNAMIC_SHARED, LOCAL, CONSTANT };

// Variable i has the addresses from (i + 1) << WINDOW_BITS on, so an overrun never reaches a neighbour.
constexpr int WINDOW_BITS = 20;
struct Variable {
  Space space;
  u64 size;
  std::vector<u8> bytes;
};

struct Constant {
  Operand place;
  u64 value;
};

// A warp's frame starts with these registers, each with x, y and z, and then the lane's number.
enum Special { THREAD = 0, BLOCK_SIZE = 3, BLOCK = 6, GRID_SIZE = 9, LANE = 12 };

struct Kernel {
  std::string name;
  u32 frame_size, max_threads;
  u32 shared_size = 0, max_dynamic_shared = 0;
  std::vector<Variable> variables;  // The parameters come first, in their order.
  std::vector<Constant> constants;
  std::vector<Instruction> code;
};

std::vector<Kernel> read_listing(const char* listing);

// Each gives the handler for an instruction of its family, or null. It may fill in the instruction's fields.
Handler decode_integer(Instruction&);
Handler decode_float(Instruction&);
Handler decode_move(Instruction&);
Handler decode_memory(Instruction&);
Handler decode_collective(Instruction&);
Handler decode_tensor(Instruction&);
