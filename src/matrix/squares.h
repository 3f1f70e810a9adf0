// Register tiles for instructions that multiply a few rows by as many columns, 8 bytes deep: Arm's
// smmla and bfmmla, and SpacemiT's vmadot. Their sums are squares, stored row by row.
//
// A is read where it lies. B wants each column's 8 bytes together, so a stretch of it is first
// interleaved into L1, for all the tiles that pass over it. That keeps one layout of B for every
// level, and for the stages that write it. `Op` supplies the arithmetic:
//
//   static constexpr DType kType;
//   static constexpr int kTurnBytes;                     of each row of A: 8 or 16
//   static constexpr int kMinRows;                       that repay interleaving B
//   static void turn(Square (&sums)[Strips][kSquaresAcross], PanelA a, const Words* b);
//   static void spin(Square (&strip)[kSquaresAcross], Words operand);
#pragma once

#include "matrix/layout.h"

namespace tilewright::matrix {
inline namespace TILEWRIGHT_LEVEL {

inline constexpr int kSquareSide = simd::kBytes / 8;
using Square = uint32_t __attribute__((vector_size(4 * kSquareSide * kSquareSide)));

// A tile is three strips of squares, 16 columns wide: 24 registers at either side.
inline constexpr int kMaxStrips = 3, kTileCols = 16;
inline constexpr int kTileRows = kMaxStrips * kSquareSide;
inline constexpr int kSquaresAcross = kTileCols / kSquareSide;
inline constexpr int kTileVectors = kTileCols / simd::kLanes;

namespace detail {

template <int Half, int... Lane>
TILEWRIGHT_INLINE simd::Words zip(simd::Words a, simd::Words b,
                                  std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(a, b,
                                 (Half * kSquareSide + Lane / 2 + Lane % 2 * simd::kLanes)...);
}

// Piece `Index` of a and then of b, where a piece is as long as a square's row.
template <int Index, class V, int... Lane>
TILEWRIGHT_INLINE simd::Words pieces(V a, V b, std::integer_sequence<int, Lane...> /*lanes*/) {
  constexpr int kLength = sizeof(V) / 4;
  return __builtin_shufflevector(
      a, b, (Index * kSquareSide + Lane % kSquareSide + Lane / kSquareSide * kLength)...);
}

}  // namespace detail

// Two consecutive words of kLanes columns, as the operands of two squares.
TILEWRIGHT_INLINE void interleave(simd::Words first, simd::Words second, simd::Words* to) {
  to[0] = detail::zip<0>(first, second, simd::detail::Lanes{});
  to[1] = detail::zip<1>(first, second, simd::detail::Lanes{});
}

// Two squares side by side are a vector of each of their rows. These convert between the two.
TILEWRIGHT_INLINE void to_rows(const Square* pair, simd::Words (&rows)[kSquareSide]) {
  simd::unroll<kSquareSide>(
      [&]<int R>() { rows[R] = detail::pieces<R>(pair[0], pair[1], simd::detail::Lanes{}); });
}

TILEWRIGHT_INLINE void from_rows(const simd::Words (&rows)[kSquareSide], Square* pair) {
  simd::unroll<2>([&]<int Half>() {
    struct {
      simd::Words of[kSquareSide / 2];
    } square;
#pragma GCC unroll 2
    for (int i = 0; i < kSquareSide / 2; ++i)
      square.of[i] = detail::pieces<Half>(rows[2 * i], rows[2 * i + 1], simd::detail::Lanes{});
    pair[Half] = simd::as<Square>(square);
  });
}

// Calls f(pair of squares, their first row, their vector) for all of a tile.
template <int Strips>
TILEWRIGHT_INLINE void for_each_pair(Square (&sums)[Strips][kSquaresAcross], const auto& f) {
#pragma GCC unroll 3
  for (int strip = 0; strip < Strips; ++strip) {
#pragma GCC unroll 4
    for (int v = 0; v < kTileVectors; ++v) f(&sums[strip][2 * v], strip * kSquareSide, v);
  }
}

// `bytes` of each row, a positive multiple of a turn's.
template <class Op, int Strips>
TILEWRIGHT_INLINE void add_squares(Square (&sums)[Strips][kSquaresAcross], PanelA a,
                                   const simd::Words* b, int bytes) {
  const simd::Words* const end = b + bytes / 8 * kSquaresAcross;
  do {
    Op::turn(sums, a, b);
    a.data += Op::kTurnBytes;
    b += Op::kTurnBytes / 8 * kSquaresAcross;
  } while (b != end);
}

// Calls f.operator()<Strips>() with the fewest strips that cover `rows`, or a tile's.
TILEWRIGHT_INLINE void with_strips(int rows, const auto& f) {
  if (rows > 2 * kSquareSide) return f.template operator()<3>();
  if (rows > kSquareSide) return f.template operator()<2>();
  f.template operator()<1>();
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::matrix
