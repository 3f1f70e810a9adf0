#include "ops/emulated_gemm/cpu/scheme.h"

#include "matrix/int8_levels.h"

namespace tilewright::emulation {
namespace {

// The packed B of the levels with VNNI holds b + 128. The fused product takes those bytes as they
// are, so it is given the residues of x - 128.
constexpr int kUnsignedOffset = -128;

const ModularProduct* fused_product(const Method& method, Isa isa) {
  if (method.scheme != EmulationScheme::crt) return nullptr;
  return find_table<ModularProduct, Isa::amx>(isa);
}

// For the residue of x + offset, where x has `words` words and has been through to_digits().
Modulus make_modulus(int p, int words, int digit_bits, int offset) {
  const auto balanced = [p](int value) { return (value % p + p + p / 2) % p - p / 2; };
  const uint32_t mask = (1U << digit_bits) - 1;
  const int half_digit = 1 << (digit_bits - 1);
  Modulus modulus{.weights = {}, .start = 0, .negated = -p & mask, .inverse = 1.0F / p};
  int weight = 1, start = offset;
  for (int bit = 0; bit < 32 * words; bit += digit_bits) {
    modulus.weights[bit / 32] |= (weight & mask) << bit % 32;
    if (digit_bits == 16) start += weight * half_digit;                // it was made signed
    if (bit + digit_bits == 32 * words) start -= weight * half_digit;  // the sign bit was flipped
    weight = balanced(weight * 2 * half_digit);
  }
  modulus.start = balanced(start);
  return modulus;
}

}  // namespace

Scheme::Side::Side(const Method& method, const Operand& operand, int digit_bits, int offset)
    : values(operand.values),
      shifts(round_up(values.rows, kBlock)),
      first(shifts.size()),
      second(shifts.size()) {
  const Scaler scaler(method);
  for (int64_t i = 0; i < values.rows; ++i) {
    const Line& line = operand.lines[i];
    const Scale scale = scaler.of(line, operand.widest);
    const Power power(scale.shift);
    shifts[i] = scale.shift;
    first[i] = power.first;
    second[i] = power.second;
    if (scale.truncates) {
      truncates.resize(shifts.size());
      truncates[i] = 1;
    }
    // With a sign bit. Integers of 53 bits or more are not rounded, so stay below their power of
    // two.
    words = std::max(words, ceil_div(scale.shift + line.exponent + 1, 32));
  }
  if (method.scheme == EmulationScheme::crt) {
    for (int i = 0; i < method.terms; ++i)
      moduli[i] = make_modulus(basis_of(method.terms).moduli[i], words, digit_bits, offset);
  } else if (method.scheme == EmulationScheme::classic) {
    steps[0] = leading_step(operand.widest);
    for (int i = 1; i < method.terms; ++i) steps[i] = steps[i - 1] / method.base();
  }
}

Scheme::Scheme(const Method& method, const Operands& operands, Isa isa)
    : method_(method),
      kernel_(DType::i8, isa),
      lines_(table_for_width<LineStages>(isa)),
      planes_(matrix::table_for_int8<PlaneStages>(isa)),
      joins_(table_for_width<JoinStages>(isa)),
      fp64_(table_for_width<Fp64Stages>(isa)),
      fused_(fused_product(method, isa)),
      a_(method, operands.a, planes_.digit_bits, 0),
      b_(method, operands.b, planes_.digit_bits, fused_ != nullptr ? kUnsignedOffset : 0) {
  for (int i = 0; i < method.terms && method.scheme == EmulationScheme::crt; ++i)
    of_products_[i] = make_modulus(basis_of(method.terms).moduli[i], 1, planes_.digit_bits, 0);
}

void Scheme::split(int64_t line, int64_t start, int length, Patch patch, Planes to) const {
  const Side& side = patch.is_a ? a_ : b_;
  const Scales scales{&side.first[line], &side.second[line],
                      side.truncates.empty() ? nullptr : &side.truncates[line]};
  lines_.gather(side.values.block(line, start, patch.lines, length), scales, patch);
  planes_.split(patch,
                {method_.scheme, method_.terms, side.words, side.moduli.data(), side.steps.data()},
                to);
}

void Scheme::multiply(int index, const Strip& strip, matrix::BlockC buffer) const {
  const auto a = [&](int plane) {
    return matrix::PanelA{strip.a.data + plane * strip.a.plane_bytes, strip.a.stride};
  };
  const auto b = [&](int plane, int col) {
    return kernel_.part(matrix::PanelB{strip.b.data + plane * strip.b.plane_bytes, strip.b.stride},
                        0, col);
  };
  if (fused_ != nullptr) {
    return fused_->multiply(strip.shape, a(index), b(index, 0), of_products_[index], strip.sums,
                            strip.block_bytes, strip.accumulate);
  }
  const auto [m, n, k] = strip.shape;
  const bool crt = method_.scheme == EmulationScheme::crt;
  for (int col = 0; col < n; col += kProductCols) {
    const int cols = std::min(kProductCols, n - col);
    if (crt) {
      kernel_.multiply({m, cols, k}, a(index), b(index, col), buffer);
    } else {
      // The pairs of digits on one diagonal have one weight, so they are summed as integers.
      const int first = std::max(0, index - method_.terms + 1);
      for (int i = first; i <= index - first; ++i)
        kernel_.multiply({m, cols, k}, a(i), b(index - i, col), buffer, i > first);
    }
    for (int j = 0; j < cols; j += kBlock) {
      std::byte* sums = strip.sums + (col + j) / kBlock * strip.block_bytes;
      const int width = std::min(kBlock, cols - j);
      if (crt) {
        planes_.reduce(buffer.at(0, j), m, width, of_products_[index], sums, strip.accumulate);
      } else {
        planes_.add(buffer.at(0, j), m, width, sums, strip.accumulate);
      }
    }
  }
}

void Scheme::join(int64_t row, int64_t col, const std::byte* sums, int64_t stride,
                  double* entries) const {
  const BlockSums block{sums,
                        stride,
                        static_cast<int>(lesser(a_.values.rows - row, kBlock)),
                        static_cast<int>(lesser(b_.values.rows - col, kBlock)),
                        &a_.shifts[row],
                        &b_.shifts[col]};
  if (method_.scheme == EmulationScheme::crt)
    return joins_.join_residues(block, basis_of(method_.terms), entries);
  // A leading digit is worth its step, or 256^(S - 1).
  const bool classic = method_.scheme == EmulationScheme::classic;
  fp64_.join_digits(block,
                    {method_.sums(), 1 / method_.base(), classic ? a_.steps[0] * b_.steps[0] : 1,
                     classic ? 0 : 16.0 * (method_.terms - 1)},
                    entries);
}

}  // namespace tilewright::emulation
