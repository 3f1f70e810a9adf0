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

// Vectors of words from a source with `rows` x `cols` elements; zero wherever it has none.
template <DType Operand, DType Stored, bool KAlongRows>
struct WordReader {
  Source source;
  int rows, cols;

  TILEWRIGHT_INLINE Words operator()(int row, int col) const {
    if constexpr (Operand == DType::f32) {
      if (row >= rows || col >= cols) return Words{};
      return simd::as<Words>(simd::load_floats<Stored>(source.row(row), col, cols));
    } else if constexpr (KAlongRows) {
      if (row >= rows || 2 * col >= cols) return Words{};
      return simd::load_up_to<Words>(source.row(row) + 4 * col, 2 * (cols - 2 * col));
    } else {
      return halves(2 * row, col) | halves(2 * row + 1, col) << 16;
    }
  }

  TILEWRIGHT_INLINE Words halves(int row, int col) const {
    if (row >= rows) return Words{};
    return simd::zero_extend(
        simd::load_up_to<simd::Halves>(source.row(row) + 2 * col, 2 * (cols - col)));
  }
};

// In both, `rows` x `cols` is the size of what `read` gives, in words.
void copy_words(auto read, int rows, int cols, auto write) {
  for (int row = 0; row < rows; ++row) {
    for (int col = 0; col < cols; col += kLanes) write(row, col, read(row, col));
  }
}

void transpose_words(auto read, int rows, int cols, auto write) {
  for (int row = 0; row < rows; row += kLanes) {
    for (int col = 0; col < cols; col += kLanes) {
      Words square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) square[i] = read(row + i, col);
      simd::transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        if (col + i < cols) write(col + i, row, square[i]);
      }
    }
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
  if (operand == DType::bf16) return run.template operator()<DType::bf16, DType::bf16>();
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
void store_as(BlockC from, Form form, int m, int n, const float* scales, Destination to) {
  const auto write = [to, size = form == Form::plain ? n : m](int row, int col, auto v) {
    simd::store_floats<Stored>(to.data + row * to.stride, col, size, simd::as<simd::Vec>(v));
  };
  if (form == Form::plain) {
    const auto read = [=](int row, int col) {
      return simd::load(from.row(row) + col) * (scales != nullptr ? scales[row] : 1.0F);
    };
    copy_words(read, m, n, write);
  } else {
    const auto read = [=](int row, int col) {
      return row < m ? simd::load<Words>(from.row(row) + col) : Words{};
    };
    transpose_words(read, m, n, write);
  }
}

void store_c(BlockC from, Form form, int m, int n, const float* scales, Destination to) {
  simd::with_float_type(to.dtype,
                        [&]<DType Stored>() { store_as<Stored>(from, form, m, n, scales, to); });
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
