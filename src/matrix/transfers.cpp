// Packing A and B, and storing C, with conversion and transposition. Compiled per level.
//
// A source is first seen as a matrix of words, whose k runs either along its rows or down its
// columns. Every operand is then that matrix or its transpose.
#include "core/dispatch.h"
#include "matrix/layout.h"
#include "matrix/tables.h"
#include "simd/convert.h"

namespace tilewright::matrix {
namespace {

using simd::kLanes;
using simd::Words;

// `count` elements of `Stored` type, at most a vector's worth, and zeros after them.
template <DType Stored, class V, bool Whole>
TILEWRIGHT_INLINE V load_elements(const std::byte* from, int count) {
  if constexpr (Whole) return simd::load<V>(from);
  return simd::load_first<V>(from, count * size_of(Stored));
}

// Vectors of words from a source with `rows` x `cols` elements; zero wherever it has none.
// A vector is Whole if its elements all exist, as those left of whole_cols() do in any real row.
template <DType Operand, DType Stored, bool KAlongRows>
struct WordReader {
  static constexpr bool kWordsInRow = Operand != DType::f32 && KAlongRows;
  static constexpr bool kPairsOfRows = Operand == DType::bf16 && !KAlongRows;
  static constexpr int kPerWord =
      kWordsInRow ? 4 / size_of(Operand) : 1;  // elements of one source row

  Source source;
  int rows, cols;

  TILEWRIGHT_INLINE int whole_cols() const { return round_down(cols / kPerWord, kLanes); }

  template <bool Whole>
  TILEWRIGHT_INLINE Words read(int row, int col) const {
    if constexpr (kPairsOfRows) {
      return part<Whole>(2 * row, col) | part<Whole>(2 * row + 1, col) << 16;
    }
    return part<Whole>(row, col);
  }

  template <bool Whole>
  TILEWRIGHT_INLINE Words part(int row, int col) const {
    const int count = lesser(cols - col * kPerWord, kLanes * kPerWord);
    if (row >= rows || (!Whole && count <= 0)) return Words{};
    const std::byte* from = source.row(row) + col * kPerWord * size_of(Stored);
    if constexpr (kWordsInRow && Stored == DType::f32) {
      const auto half = [&](int first) {
        if (first >= count) return simd::Halves{};
        return simd::round_to_bf16(simd::load_floats<Stored>(from, first, count));
      };
      const simd::Halves halves[] = {half(0), half(kLanes)};
      return simd::load<Words>(halves);
    } else if constexpr (kWordsInRow) {
      return load_elements<Stored, Words, Whole>(from, count);
    } else if constexpr (kPairsOfRows) {
      return simd::zero_extend(load_elements<Stored, simd::Halves, Whole>(from, count));
    } else {
      using Element = simd::Element<Stored>;
      return simd::as<Words>(
          Element::widen(load_elements<Stored, typename Element::Stored, Whole>(from, count)));
    }
  }
};

// Calls f.operator()<Whole>(col) for each vector of [0, cols). Those left of `whole` are Whole.
TILEWRIGHT_INLINE void for_each_vector(int whole, int cols, auto f) {
  int col = 0;
  for (; col < whole; col += kLanes) f.template operator()<true>(col);
  for (; col < cols; col += kLanes) f.template operator()<false>(col);
}

// In both, `rows` x `cols` is the size of what the reader gives, in words.
[[gnu::flatten]] void copy_words(const auto reader, int rows, int cols, const auto write) {
  for (int row = 0; row < rows; ++row) {
    for_each_vector(reader.whole_cols(), cols, [&]<bool Whole>(int col) {
      write(row, col, reader.template read<Whole>(row, col));
    });
  }
}

[[gnu::flatten]] void transpose_words(const auto reader, int rows, int cols, const auto write) {
  for (int row = 0; row < rows; row += kLanes) {
    for_each_vector(reader.whole_cols(), cols, [&]<bool Whole>(int col) {
      Words square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) square[i] = reader.template read<Whole>(row + i, col);
      simd::transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        if (Whole || col + i < cols) write(col + i, row, square[i]);
      }
    });
  }
}

// `width` is the operand's other side: m or n.
template <bool KAlongRows, Form F>
void pack(DType operand, Source from, int width, int k, int k_step, auto to) {
  const int words = round_up(k, k_step) * size_of(operand) / 4;
  const auto write = [to](int row, int col, Words v) { simd::store(address(to, row, col), v); };
  const auto run = [&]<DType Operand, DType Stored>() {
    const WordReader<Operand, Stored, KAlongRows> read{from, KAlongRows ? width : k,
                                                       KAlongRows ? k : width};
    const int rows = KAlongRows ? width : words;
    const int cols = KAlongRows ? words : width;
    if constexpr (F == Form::plain) {
      copy_words(read, rows, cols, write);
    } else {
      transpose_words(read, rows, cols, write);
    }
  };
  if constexpr (KAlongRows) {
    if (operand == DType::i8) return run.template operator()<DType::i8, DType::i8>();
  }
  if constexpr (KAlongRows && std::is_same_v<decltype(to), PanelA>) {
    if (operand == DType::bf16 && from.dtype == DType::f32)
      return run.template operator()<DType::bf16, DType::f32>();
  }
  // f16 goes the same way: only bits are moved.
  if (size_of(operand) == 2) return run.template operator()<DType::bf16, DType::bf16>();
  simd::with_float_type(from.dtype,
                        [&]<DType Stored>() { run.template operator()<DType::f32, Stored>(); });
}

void copy_a(DType operand, Source from, Form form, int m, int k, int k_step, PanelA to) {
  if (form == Form::plain) return pack<true, Form::plain>(operand, from, m, k, k_step, to);
  pack<false, Form::transposed>(operand, from, m, k, k_step, to);
}

void pack_b(DType operand, Source from, Form form, int n, int k, int k_step, PanelB to) {
  if (form == Form::plain) return pack<false, Form::plain>(operand, from, n, k, k_step, to);
  pack<true, Form::transposed>(operand, from, n, k, k_step, to);
}

template <DType Stored>
void store_rows(BlockC from, int m, int n, const float* scales, Destination to) {
  for (int row = 0; row < m; ++row) {
    const float scale = scales != nullptr ? scales[row] : 1.0F;
    for_each_vector(round_down(n, kLanes), n, [&]<bool Whole>(int col) {
      simd::store_floats<Stored>(to.data + row * to.stride, col, Whole ? col + kLanes : n,
                                 simd::load(from.row(row) + col) * scale);
    });
  }
}

// Finishes a few of the caller's rows at a time, so that its cache lines are written only once.
template <DType Stored>
void store_columns(BlockC from, int m, int n, Destination to) {
  for (int col = 0; col < n; col += kLanes) {
    const Source strip{from.at(0, col).as_a().data, DType::f32, from.as_a().stride};
    transpose_words(WordReader<DType::f32, DType::f32, true>{strip, m, kLanes}, m, kLanes,
                    [=](int i, int row, Words v) {
                      if (col + i >= n) return;
                      simd::store_floats<Stored>(to.data + (col + i) * to.stride, row, m,
                                                 simd::as<simd::Vec>(v));
                    });
  }
}

void store_c(BlockC from, Form form, int m, int n, const float* scales, Destination to) {
  simd::with_float_type(to.dtype, [&]<DType Stored>() {
    if (form == Form::plain) return store_rows<Stored>(from, m, n, scales, to);
    store_columns<Stored>(from, m, n, to);
  });
}

// Four streams keep more misses in flight than one. `count` is a multiple of 4 vectors.
float stream(const float* from, int64_t count) {
  constexpr int kStreams = 4;
  const int64_t length = count / kStreams;
  simd::Vec sums[kStreams] = {};
  for (int64_t i = 0; i < length; i += kLanes) {
#pragma GCC unroll 4
    for (int s = 0; s < kStreams; ++s) sums[s] += simd::load(from + s * length + i);
  }
  return simd::sum_of_lanes(sums[0] + sums[1] + sums[2] + sums[3]);
}

constexpr Transfers kTransfers{copy_a, pack_b, store_c, stream};

}  // namespace
}  // namespace tilewright::matrix

TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kTransfers)
