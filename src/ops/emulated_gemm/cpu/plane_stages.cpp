// From scaled values straight into packed int8 planes, and from their products into a block's sums.
// Compiled for each level that has an int8 product of its own.
//
// A packed word holds four values along k. Any four will do, if A and B agree, so four vectors are
// packed lane by lane and nothing is shuffled.
#include "core/dispatch.h"
#include "matrix/int8_step.h"
#include "matrix/layout.h"
#include "ops/emulated_gemm/cpu/residue.h"
#include "simd/exact_doubles.h"

namespace tilewright::emulation {
namespace {

using simd::Doubles;
using simd::kDoubleLanes;
using simd::kIntegerShift;
using simd::kLanes;
using simd::Quads;

using Int8Product = matrix::Int8Step;

constexpr bool kBytesOfA = Int8Product::kA == DType::i8;  // or else pairs of bytes
constexpr int kChunk = 4 * kLanes;                        // values along k that are packed together

// Which of a chunk's values is number `place` in word `word` of B. That follows from how A is
// packed: as one vector of bytes, or as two of pairs.
constexpr int position(int word, int place) {
  if constexpr (kBytesOfA) return place * kLanes + word;
  const int pair = 2 * word + place / 2;
  return pair / kLanes * 2 * kLanes + place % 2 * kLanes + pair % kLanes;
}

// The nearest integers to kLanes values, in two's complement, with `bias` added to each word.
template <int Count>
TILEWRIGHT_INLINE void to_words(const double* from, uint32_t bias, Words (&words)[Count]) {
  constexpr double kShifts[] = {kIntegerShift, kIntegerShift * 0x1p32, kIntegerShift * 0x1p64,
                                kIntegerShift * 0x1p96};
  Quads parts[Count][2];
#pragma GCC unroll 2
  for (int half = 0; half < 2; ++half) {
    auto rest = simd::load<Doubles>(from + half * kDoubleLanes);
#pragma GCC unroll 4
    for (int w = Count - 1; w >= 0; --w) {
      const Doubles shifted = rest + kShifts[w];
      rest -= shifted - kShifts[w];
      parts[w][half] = simd::as<Quads>(shifted) - simd::as<uint64_t>(kShifts[w]) + bias;
    }
    // A part is signed, so it may borrow from the next. The offset stands in for an arithmetic
    // shift, which SSE2 and AVX2 lack.
    constexpr uint64_t kOffset = uint64_t{1} << 62;
#pragma GCC unroll 4
    for (int w = 1; w < Count; ++w)
      parts[w][half] += ((parts[w - 1][half] + kOffset) >> 32) - (kOffset >> 32);
  }
#pragma GCC unroll 4
  for (int w = 0; w < Count; ++w) words[w] = simd::low_words(parts[w][0], parts[w][1]);
}

// A splitter takes kLanes values, and then gives their terms in order, sign-extended to a digit.
template <int Count>
class Residues {
 public:
  TILEWRIGHT_INLINE explicit Residues(const double* from) {
    to_words(from, 0, digits_);
    to_digits(digits_);
  }
  TILEWRIGHT_INLINE Words term(const Splitting& how, int index) const {
    return residue(digits_, how.moduli[index]);
  }

 private:
  Words digits_[Count];
};

// Base 256 with digits in [-128, 127], the leading one first. Adding 128 to every digit turns them
// into the integer's plain bytes.
class Slices {
 public:
  TILEWRIGHT_INLINE explicit Slices(const double* from) { to_words(from, 0x80808080, words_); }
  TILEWRIGHT_INLINE Words term(const Splitting& how, int index) const {
    const int byte = how.terms - 1 - index;
    return (words_[byte / 4] >> byte % 4 * 8 & 0xFF) - 128;
  }

 private:
  Words words_[kMaxWords];
};

// Each digit is the nearest multiple of its step to what the others have left.
class Classic {
 public:
  TILEWRIGHT_INLINE explicit Classic(const double* from)
      : rest_{simd::load<Doubles>(from), simd::load<Doubles>(from + kDoubleLanes)} {}
  TILEWRIGHT_INLINE Words term(const Splitting& how, int index) {
    return simd::low_words(take(rest_[0], how.steps[index]), take(rest_[1], how.steps[index]));
  }

 private:
  static Quads take(Doubles& rest, double step) {
    const Doubles shifted = simd::clamp(rest / step, -127, 127) + kIntegerShift;
    rest = simd::fused_multiply_add(kIntegerShift - shifted, simd::splat_double(step), rest);
    return simd::as<Quads>(shifted);
  }

  Doubles rest_[2];
};

// Splits four vectors, and calls write(terms, to) for each plane.
template <class Splitter>
TILEWRIGHT_INLINE void split_four(const Splitting& how, const double* const (&from)[4],
                                  std::byte* to, int64_t plane_bytes, const auto& write) {
  Splitter v[] = {Splitter(from[0]), Splitter(from[1]), Splitter(from[2]), Splitter(from[3])};
  for (int i = 0; i < how.terms; ++i, to += plane_bytes) {
    // With so many streams, the hardware is late to fetch the lines that they will fill.
    __builtin_prefetch(to + 4 * kCacheLine, 1, 2);
    write({v[0].term(how, i), v[1].term(how, i), v[2].term(how, i), v[3].term(how, i)}, to);
  }
}

template <class Splitter>
void split_a(Patch from, Splitting how, Planes to) {
  const auto write = [](const Words(&terms)[4], std::byte* at) {
    if constexpr (kBytesOfA) return simd::store(at, pack_bytes(terms));
    simd::store(at, spliced(terms[0], terms[1] << 16, 0xFFFF));
    simd::store(at + simd::kBytes, spliced(terms[2], terms[3] << 16, 0xFFFF));
  };
  for (int line = 0; line < from.lines; ++line) {
    for (int l = 0; l < from.depth; l += kChunk) {
      const double* at = from.data + line * from.stride + l;
      split_four<Splitter>(how, {at, at + kLanes, at + 2 * kLanes, at + 3 * kLanes},
                           to.data + line * to.stride + l * size_of(Int8Product::kA),
                           to.plane_bytes, write);
    }
  }
}

template <class Splitter>
void split_b(Patch from, Splitting how, Planes to) {
  const auto write = [](const Words(&terms)[4], std::byte* at) {
    simd::store(at, matrix::encoded<Int8Product>(pack_bytes(terms)));
  };
  for (int panel = 0; panel < from.lines; panel += matrix::kPanelCols) {
    const int end = lesser(from.lines, panel + matrix::kPanelCols);
    for (int word = 0; word < from.depth / 4; ++word) {
      const auto row = [&](int place) {
        return from.data + (word / kLanes * kChunk + position(word % kLanes, place)) * from.stride;
      };
      for (int line = panel; line < end; line += kLanes) {
        split_four<Splitter>(how, {row(0) + line, row(1) + line, row(2) + line, row(3) + line},
                             matrix::address(matrix::PanelB{to.data, to.stride}, word, line),
                             to.plane_bytes, write);
      }
    }
  }
}

void split(Patch from, const Splitting& how, Planes to) {
  const auto run = [&]<class Splitter>() {
    (from.is_a ? split_a<Splitter> : split_b<Splitter>)(from, how, to);
  };
  if (how.scheme == EmulationScheme::classic) return run.template operator()<Classic>();
  if (how.scheme == EmulationScheme::slices) return run.template operator()<Slices>();
  if (how.words == 2) return run.template operator()<Residues<2>>();
  if (how.words == 3) return run.template operator()<Residues<3>>();
  run.template operator()<Residues<kMaxWords>>();
}

void reduce(matrix::BlockC from, int rows, int cols, const Modulus& modulus, std::byte* sums,
            bool accumulate) {
  const Modulus own = modulus;  // which the stores cannot change
  for (int row = 0; row < rows; row += 4) {
    for (int col = 0; col < cols; col += kLanes)
      reduce_rows(from.at(row, col), own, sums + row * kBlock + 4 * col, accumulate);
  }
}

void add(matrix::BlockC from, int rows, int cols, std::byte* sums, bool accumulate) {
  for (int row = 0; row < rows; ++row) {
    for (int col = 0; col < cols; col += kLanes) {
      const auto products = simd::load<Words>(from.row(row) + col);
      const Doubles even = simd::to_doubles<32>(products, 0),
                    odd = simd::to_doubles<32>(products, 1);
      const auto add_to = [accumulate](std::byte* at, Doubles x) {
        simd::store(at, accumulate ? simd::load<Doubles>(at) + x : x);
      };
      add_to(sums + 8 * (row * kBlock + col), simd::interleave<0>(even, odd));
      add_to(sums + 8 * (row * kBlock + col + kDoubleLanes), simd::interleave<1>(even, odd));
    }
  }
}

constexpr PlaneStages kStages{kHasVnni ? 8 : 16, split, reduce, add};

}  // namespace
}  // namespace tilewright::emulation

TILEWRIGHT_EXPORT_TABLE(tilewright::emulation::kStages)
