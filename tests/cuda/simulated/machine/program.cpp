// Reads the listing that assembler.py writes.
#include <algorithm>
#include <cfenv>
#include <sstream>

#include "warp.h"

bool Instruction::has(std::string_view modifier) const {
  return std::find(modifiers.begin(), modifiers.end(), modifier) != modifiers.end();
}

namespace {
std::istream& operator>>(std::istream& words, Operand& operand) {
  return words >> operand.narrow >> operand.wide >> operand.is_wide >> operand.offset;
}

bool is_type(const std::string& word) {
  const size_t digit = word.starts_with("bf") || word.starts_with("tf") ? 2 : 1;
  return word == "pred" || (word.size() > digit && word.find_first_of("bsuft") == 0 && isdigit(word[digit]));
}

void run_rounded(Warp& warp, const Instruction& instruction) {
  fesetround(instruction.rounding);
  instruction.unrounded(warp, instruction);
  fesetround(FE_TONEAREST);
}

void apply_rounding(Instruction& instruction) {
  if (instruction.has("rz")) instruction.rounding = FE_TOWARDZERO;
  if (instruction.has("rm")) instruction.rounding = FE_DOWNWARD;
  if (instruction.has("rp")) instruction.rounding = FE_UPWARD;
  if (!instruction.rounding) return;
  instruction.unrounded = instruction.run;
  instruction.run = run_rounded;
}

bool decode_flow(Instruction& instruction) {
  const std::string& name = instruction.name;
  if (name == "bra") instruction.flow = Flow::BRANCH;
  if (name == "brx") instruction.flow = Flow::SWITCH;
  if (name == "exit") instruction.flow = Flow::EXIT;
  if (name == "trap")
    instruction.run = [](Warp&, const Instruction&) { throw Fault{"a trap or a failed assertion"}; };
  // Barrier 0 of the whole block is the only one that __syncthreads uses.
  if ((name == "bar" || name == "barrier") && instruction.has("sync") && !instruction.has("warp") &&
      instruction.operands.size() == 1)
    instruction.flow = Flow::BARRIER;
  return instruction.flow != Flow::STRAIGHT || instruction.run;
}

void decode(Instruction& instruction) {
  std::istringstream parts(instruction.text);
  getline(parts, instruction.name, '.');
  for (std::string part; getline(parts, part, '.');) {
    instruction.modifiers.push_back(part);
    if (is_type(part)) instruction.types.push_back(part);
  }
  instruction.flushes = instruction.has("ftz");
  if (decode_flow(instruction)) return;
  for (auto family :
       {decode_memory, decode_collective, decode_tensor, decode_move, decode_float, decode_integer})
    if ((instruction.run = family(instruction))) return apply_rounding(instruction);
  throw Fault{"the simulated card lacks the instruction " + instruction.text};
}

Instruction read_instruction(std::istream& words) {
  Instruction instruction;
  words >> instruction.text >> instruction.guarded >> instruction.negated >> instruction.guard;
  for (Operand operand; words >> operand;) instruction.operands.push_back(operand);
  decode(instruction);
  return instruction;
}

Variable read_variable(std::istream& words) {
  int space;
  u64 size;
  words >> space >> size;
  Variable variable{Space(space), size, {}};
  for (int byte; words >> byte;) variable.bytes.push_back(byte);
  variable.bytes.resize(size);
  return variable;
}
}  // namespace

std::vector<Kernel> read_listing(const char* listing) {
  std::vector<Kernel> kernels;
  std::istringstream lines(listing);
  for (std::string line, kind; getline(lines, line);) {
    std::istringstream words(line);
    words >> kind;
    if (kind == "error") throw Fault{line.substr(kind.size() + 1)};
    if (kind == "kernel") kernels.emplace_back();
    Kernel& kernel = kernels.back();
    if (kind == "kernel") words >> kernel.name >> kernel.frame_size >> kernel.max_threads;
    if (kind == "instruction") kernel.code.push_back(read_instruction(words));
    if (kind == "constant") {
      Constant& constant = kernel.constants.emplace_back();
      words >> constant.place >> constant.value;
    }
    if (kind == "variable") {
      const Variable& variable = kernel.variables.emplace_back(read_variable(words));
      if (variable.space == Space::SHARED) kernel.shared_size += variable.size;
    }
  }
  return kernels;
}
