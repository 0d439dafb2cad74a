// The tensor cores, and the loads that feed them. The PTX manual lays their fragments out so:
//
// Lane 4g + t holds, in each register of an operand, the t-th word of one row of an 8 x 16-byte matrix, row
// g. A's registers go first down and then along the shared dimension; B, which is stored by columns, has one
// register for each step along it. Of the sums, the lane holds columns 2t and 2t + 1 of rows g and g + 8.
#include <algorithm>

#include "lanewise.h"

namespace {
constexpr int COLUMNS = 8;

void require_whole(const Warp& warp) {
  if (warp.active != ALL_LANES) throw Fault{"a matrix instruction runs without all 32 lanes"};
}

// Lane 8m + r gives the address of row r of matrix m. The variant marks .trans.
void load_matrices(Warp& warp, const Instruction& instruction) {
  require_whole(warp);
  const int count = instruction.operands.size() - 1;
  u16 matrices[4][8][8];
  for (int lane = 0; lane < 8 * count; ++lane) {
    const u64 address = address_of(warp, instruction.operands[count], lane);
    memcpy(matrices[lane / 8][lane % 8], locate(warp, lane, address, 16, Use::READ, instruction.span), 16);
  }
  for (int index = 0; index < count; ++index) {
    auto& matrix = matrices[index];
    if (instruction.variant)
      for (int row = 0; row < 8; ++row)
        for (int column = 0; column < row; ++column) std::swap(matrix[row][column], matrix[column][row]);
    memcpy(warp.cells(instruction.operands[index]), matrix, sizeof matrix);
  }
}

// Calls `take(row, place along the shared dimension, value)` for all of an operand that has `rows` rows.
template <class Stored>
void unpack(const Warp& warp, const Operand* registers, int rows, int depth, auto take) {
  constexpr int WIDTH = 16 / sizeof(Stored);
  for (int start = 0; start < depth; start += WIDTH)
    for (int top = 0; top < rows; top += 8) {
      const Stored* values = (const Stored*)warp.cells(*registers++);
      for (int row = 0; row < 8; ++row)
        for (int place = 0; place < WIDTH; ++place)
          take(top + row, start + place, values[row * WIDTH + place]);
    }
}

// The coarsest tensor core that the bounds allow for: it takes four exact products at a time, cuts them and
// the running sum to the 24 bits of the largest, adds them, and cuts the result toward zero.
inline float add_four(float sum, float first, float second, float third, float fourth) {
  const auto exponent_of = [](float term) { return std::bit_cast<u32>(term) & 0x7f800000; };
  constexpr u32 LEAST = 24 << 23, INFINITE = 0x7f800000;
  const u32 of_products = std::max(std::max(exponent_of(first), exponent_of(second)),
                                   std::max(exponent_of(third), exponent_of(fourth)));
  const u32 exponent = std::max(std::max(LEAST, exponent_of(sum)), of_products);
  const float unit = std::bit_cast<float>(exponent - (23 << 23)), scale = 1 / unit;
  const s32 total =
      s32(sum * scale) + s32(first * scale) + s32(second * scale) + s32(third * scale) + s32(fourth * scale);
  const float nearest = total;
  const u32 grew = std::abs(s32(nearest)) > std::abs(total);
  const float cut = std::bit_cast<float>(std::bit_cast<u32>(nearest) - grew) * unit;
  const float plain = sum + first + second + third + fourth;
  return exponent == INFINITE ? plain : cut;
}

// The same for each of a product's sums, which lie row by row.
template <int SIZE>
void accumulate(float (&sums)[SIZE], const float (&products)[4][SIZE]) {
  for (int i = 0; i < SIZE; ++i)
    sums[i] = add_four(sums[i], products[0][i], products[1][i], products[2][i], products[3][i]);
}

template <int SIZE>
void accumulate(s32 (&sums)[SIZE], const s32 (&products)[4][SIZE]) {
  for (int i = 0; i < SIZE; ++i) sums[i] += products[0][i] + products[1][i] + products[2][i] + products[3][i];
}

// The operands are the registers of D, A, B and C, for D = A B + C.
template <class Sum, class A, class B, int ROWS, int DEPTH>
void multiply_add(Warp& warp, const Instruction& instruction) {
  require_whole(warp);
  constexpr int SUMS = ROWS / 4, STEPS = DEPTH * sizeof(A) / 16;
  const Operand *d = instruction.operands.data(), *a = d + SUMS, *b = a + STEPS * ROWS / 8, *c = b + STEPS;
  alignas(64) Sum left[DEPTH][ROWS], right[DEPTH][COLUMNS], sums[ROWS * COLUMNS], products[4][ROWS * COLUMNS];
  const auto widen = [](auto value) -> Sum {
    if constexpr (std::is_same_v<Sum, float>)
      return from_cell<Half>(value);
    else
      return value;
  };
  unpack<A>(warp, a, ROWS, DEPTH, [&](int row, int place, A value) { left[place][row] = widen(value); });
  unpack<B>(warp, b, COLUMNS, DEPTH,
            [&](int column, int place, B value) { right[place][column] = widen(value); });
  const auto sum_of = [&](int index, int lane) -> Sum& {
    return sums[index / 2 * 64 + 2 * lane + index % 2];
  };
  for (int index = 0; index < SUMS; ++index)
    for (int lane = 0; lane < LANES; ++lane) sum_of(index, lane) = from_cell<Sum>(warp.cells(c[index])[lane]);
  for (int start = 0; start < DEPTH; start += 4) {
    for (int step = 0; step < 4; ++step)
      for (int row = 0; row < ROWS; ++row)
        for (int column = 0; column < COLUMNS; ++column)
          products[step][row * COLUMNS + column] = left[start + step][row] * right[start + step][column];
    accumulate(sums, products);
  }
  for (int index = 0; index < SUMS; ++index)
    for (int lane = 0; lane < LANES; ++lane) warp.cells(d[index])[lane] = to_cell(sum_of(index, lane));
}

template <class A, class B>
Handler byte_product(const Instruction& instruction) {
  if (instruction.has("m8n8k16")) return multiply_add<s32, A, B, 8, 16>;
  if (instruction.has("m16n8k16")) return multiply_add<s32, A, B, 16, 16>;
  if (instruction.has("m16n8k32")) return multiply_add<s32, A, B, 16, 32>;
  return nullptr;
}

Handler choose(Instruction& instruction) {
  const std::string_view text = instruction.text;
  if (instruction.name == "ldmatrix" && instruction.has("m8n8")) {
    instruction.variant = instruction.has("trans");
    return load_matrices;
  }
  if (instruction.name != "mma") return nullptr;
  if (text.ends_with("m16n8k8.row.col.f32.f16.f16.f32")) return multiply_add<float, u16, u16, 16, 8>;
  if (text.ends_with("m16n8k16.row.col.f32.f16.f16.f32")) return multiply_add<float, u16, u16, 16, 16>;
  if (text.ends_with("row.col.s32.s8.s8.s32")) return byte_product<s8, s8>(instruction);
  if (text.ends_with("row.col.s32.u8.s8.s32")) return byte_product<u8, s8>(instruction);
  if (text.ends_with("row.col.s32.u8.u8.s32")) return byte_product<u8, u8>(instruction);
  return nullptr;
}
}  // namespace

Handler decode_tensor(Instruction& instruction) {
  const Handler handler = choose(instruction);
  if (handler) instruction.flow = Flow::COLLECTIVE;
  return handler;
}
