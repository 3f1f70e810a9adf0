// Between a caller's matrix [k, n] and strips [n / Width][k][Width]: see dense_tables.h.
#pragma once

#include "matrix/strided.h"
#include "simd/reals.h"

namespace tilewright::matrix {
inline namespace TILEWRIGHT_LEVEL {

// T is const to pack the matrix, and mutable to unpack into it.
template <class T, int Width>
class Strips {
  static constexpr bool kPacks = std::is_const_v<T>;
  using Real = std::remove_const_t<T>;
  using Packed = std::conditional_t<kPacks, Real, const Real>;

 public:
  static void transfer(Strided<T> matrix, Packed* strips) {
    const int64_t k = matrix.rows;
    int64_t col = 0;
    if (matrix.col_stride == 1) {
      col = round_down(matrix.cols, Width);
      along_rows(matrix.block(0, 0, k, col), strips);
    }
    for (; col < matrix.cols; col += Width) {
      const Strided<T> strip = matrix.block(0, col, k, lesser(matrix.cols - col, Width));
      if (matrix.col_stride == 1) return along_short_rows(strip, strips + col * k);
      const int64_t done = matrix.row_stride == 1 ? down_columns(strip, strips + col * k) : 0;
      by_element(strip.block(done, 0, k - done, strip.cols), strips + col * k + done * Width);
    }
  }

 private:
  static constexpr int kLanes = simd::kLanesOf<Real>;
  static constexpr int kPiece = lesser(Width, kLanes);  // of a strip's row, moved at once
  static constexpr int kPieceBytes = kPiece * sizeof(T);
  static constexpr int kPerLine = kCacheLine / sizeof(T);

  template <int Bytes>
  TILEWRIGHT_INLINE static void move(auto* outside, Packed* packed) {
    if constexpr (kPacks) {
      __builtin_memcpy(packed, outside, Bytes);
    } else {
      __builtin_memcpy(outside, packed, Bytes);
    }
  }

  // A band of rows at a time: that many streams from memory, and whole lines of each strip.
  static void along_rows(Strided<T> matrix, Packed* strips) {
    constexpr int kBand = 8;
    const int64_t k = matrix.rows;
    for (int64_t first = 0; first < k; first += kBand) {
      const int64_t end = lesser(first + kBand, k);
      for (int64_t col = 0; col < matrix.cols; col += Width) {
        for (int64_t row = first; row < end; ++row) {
          T* outside = matrix.data + row * matrix.row_stride + col;
#pragma GCC unroll 4
          for (int j = 0; j < Width; j += kPiece) {
            if (j % kPerLine == 0)
              __builtin_prefetch(outside + kBand * matrix.row_stride + j, 0, 2);
            move<kPieceBytes>(outside + j, strips + col * k + row * Width + j);
          }
        }
      }
    }
  }

  static void along_short_rows(Strided<T> strip, Packed* packed) {
    for (int64_t row = 0; row < strip.rows; ++row, packed += Width) {
      for (int j = 0; j < Width; j += kPiece) {
        const int bytes = greater(lesser<int>(strip.cols - j, kPiece), 0) * sizeof(T);
        simd::Words piece{};
        if constexpr (kPacks) {
          if (bytes > 0) piece = simd::load_first<simd::Words>(&strip(row, j), bytes);
          move<kPieceBytes>(&piece, packed + j);
        } else {
          move<kPieceBytes>(&piece, packed + j);
          if (bytes > 0) simd::store_first(&strip(row, j), piece, bytes);
        }
      }
    }
  }

  // Transposes a vector from each of kPiece columns at a time. Returns the rows done.
  static int64_t down_columns(Strided<T> strip, Packed* packed) {
    const int64_t rows = round_down(strip.rows, kLanes);
    for (int col = 0; col < Width; col += kPiece) {
      const int64_t present = strip.cols - col;
      for (int64_t row = 0; row < rows; row += kLanes) {
        simd::Words squares[kPiece];
        T* const outside = strip.data + col * strip.col_stride + row;
        const auto move_pieces = [&]() __attribute__((always_inline)) {
#pragma GCC unroll 16
          for (int i = 0; i < kLanes; ++i) {
            move<kPieceBytes>(
                reinterpret_cast<char*>(&squares[i % kPiece]) + i / kPiece * kPieceBytes,
                packed + (row + i) * Width + col);
          }
        };
        if constexpr (kPacks) {
#pragma GCC unroll 16
          for (int j = 0; j < kPiece; ++j) {
            __builtin_prefetch(outside + (j + kPiece) * strip.col_stride, 0, 2);
            squares[j] = j < present ? simd::load<simd::Words>(outside + j * strip.col_stride)
                                     : simd::Words{};
          }
          simd::transpose_squares<Real>(squares);
          move_pieces();
        } else {
          move_pieces();
          simd::transpose_squares<Real>(squares);
#pragma GCC unroll 16
          for (int j = 0; j < kPiece; ++j) {
            if (j < present) simd::store(outside + j * strip.col_stride, squares[j]);
          }
        }
      }
    }
    return rows;
  }

  static void by_element(Strided<T> strip, Packed* packed) {
    for (int64_t row = 0; row < strip.rows; ++row, packed += Width) {
      if constexpr (kPacks) __builtin_memset(packed, 0, Width * sizeof(T));
      for (int j = 0; j < strip.cols; ++j) move<sizeof(T)>(&strip(row, j), packed + j);
    }
  }
};

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::matrix
