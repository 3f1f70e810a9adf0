// Matrices in the registers of one warp, and their product on tensor cores.
//
// There is one product, C[m][n] += sum over k of A[m][k] B[n][k]: both factors have k along their
// rows. A factor is an Operand or a view of a shared tile, which may be transposed. So, for a warp
// with 16 queries:
//
//   multiply<D>(scores, q, k_tile.view());                          // Q K^T
//   multiply<N>(out, as_operand<T>(scores), v_tile.transposed());   // P V
#pragma once

#include "gpu/shared_tile.cuh"

namespace tilewright::gpu {

// Either factor, as matrices of 8 rows by 16 bytes, of which a lane holds word t of row g.
template <Factor T, int Rows, int Depth>
struct Operand {
  using Element = T;
  static_assert(Rows % 8 == 0 && Depth % (2 * kVector<T>) == 0);

  uint32_t matrices[Rows / 8][Depth / kVector<T>];
};

// One of a lane's elements of an accumulator. The last two members are constants once unrolled.
struct Cell {
  int row, column;
  int slot;   // which of the lane's rows: row / 8
  int place;  // which of the lane's elements in that row
};

template <class S, int Rows, int Columns>
struct Accumulator {
  static_assert(Rows % 16 == 0 && Columns % 8 == 0);

  // Takes the cells of any accumulator of this shape.
  TILEWRIGHT_DEVICE S& operator[](Cell cell) { return at(cell.slot, cell.place); }
  TILEWRIGHT_DEVICE S operator[](Cell cell) const { return at(cell.slot, cell.place); }

  // Calls visit(value, cell) for this lane's elements.
  template <class Visit>
  TILEWRIGHT_DEVICE void for_each(Visit visit) {
    for_cells<1>([&](Cell cell) { visit((*this)[cell], cell); });
  }

  // Calls visit(pair, cell) for its elements of even columns, each with its right-hand neighbour.
  template <class Visit>
  TILEWRIGHT_DEVICE void for_each_pair(Visit visit) const {
    for_cells<2>([&](Cell cell) {
      visit(Vec<S, 2>{at(cell.slot, cell.place), at(cell.slot, cell.place + 1)}, cell);
    });
  }

  // Over a whole row, which four lanes hold and all get.
  template <class Combine>
  TILEWRIGHT_DEVICE S reduce_row(int slot, Combine combine, Site site = {}) const {
    S result = at(slot, 0);
#pragma unroll
    for (int place = 1; place < Columns / 4; ++place) result = combine(result, at(slot, place));
    return reduce_lanes(result, 4, combine, site);
  }

  TILEWRIGHT_DEVICE S& at(int slot, int place) {
    return blocks[slot / 2][place / 2][slot % 2 * 2 + place % 2];
  }
  TILEWRIGHT_DEVICE S at(int slot, int place) const {
    return blocks[slot / 2][place / 2][slot % 2 * 2 + place % 2];
  }

  static TILEWRIGHT_DEVICE Cell cell(int slot, int place) {
    const int g = lane_index() / 4, t = lane_index() % 4;
    return {8 * slot + g, place / 2 * 8 + 2 * t + place % 2, slot, place};
  }

  template <int Step, class Visit>
  static TILEWRIGHT_DEVICE void for_cells(Visit visit) {
#pragma unroll
    for (int slot = 0; slot < Rows / 8; ++slot) {
#pragma unroll
      for (int place = 0; place < Columns / 4; place += Step) visit(cell(slot, place));
    }
  }

  S blocks[Rows / 16][Columns / 8][4] = {};
};

// mma takes each factor in successive registers, in an order that differs between A and B. An
// Operand serves as either, but costs moves if it was loaded for the other.
enum class Side { a, b };

namespace detail {

// Matrix m of a block of 16 rows by 32 bytes, in the order of mma's registers: its row and column.
template <Side For>
TILEWRIGHT_DEVICE int matrix_row(int m) {
  return For == Side::a ? m % 2 : m / 2;
}

template <Side For>
TILEWRIGHT_DEVICE int matrix_column(int m) {
  return For == Side::a ? m / 2 : m % 2;
}

// The first `Count` matrices of the block at [row][k].
template <Side For, class T, int Pitch, bool Transposed, int Count>
TILEWRIGHT_DEVICE void fetch_block(uint32_t (&to)[Count], TileView<T, Pitch, Transposed> tile,
                                   int first_row, int first_k, Site site) {
  static_assert(!Transposed || sizeof(T) > 1, "bytes must be stored with k along their rows");
  const int lane = lane_index();
  if constexpr (Transposed && sizeof(T) == 4) {  // ldmatrix transposes only 16-bit elements
    const auto view = tile.from(first_row, first_k);
#pragma unroll
    for (int m = 0; m < Count; ++m) {
      const int row = 8 * matrix_row<For>(m) + lane / 4;
      to[m] = bits_as<uint32_t>(load(view.at(row, 4 * matrix_column<For>(m) + lane % 4), site));
    }
  } else {
    const int m = lane / 8 % Count, i = lane % 8;
    const int row = 8 * matrix_row<For>(m), k = kVector<T> * matrix_column<For>(m);
    // The step over stored rows comes last, so that it becomes the instruction's immediate offset.
    const T* from = Transposed ? tile.at(first_row + row, k + i) + first_k * Pitch
                               : tile.at(row + i, first_k + k) + first_row * Pitch;
    load_matrices<Transposed>(to, from, site);
  }
}

template <Side For, class T, int Rows, int Depth, int Count>
TILEWRIGHT_DEVICE void fetch_block(uint32_t (&to)[Count], const Operand<T, Rows, Depth>& operand,
                                   int row, int k, Site /*site*/) {
#pragma unroll
  for (int m = 0; m < Count; ++m) {
    to[m] = operand.matrices[row / 8 + matrix_row<For>(m)][k / kVector<T> + matrix_column<For>(m)];
  }
}

template <class View, int Rows, int Depth>
inline constexpr bool kFits = true;
template <class T, int R, int D, int Rows, int Depth>
inline constexpr bool kFits<Operand<T, R, D>, Rows, Depth> = R == Rows && D == Depth;

}  // namespace detail

// For a factor that many products use.
template <int Rows, int Depth, Side For = Side::a, class T, int Pitch, bool Transposed>
TILEWRIGHT_DEVICE Operand<T, Rows, Depth> load_operand(TileView<T, Pitch, Transposed> view,
                                                       Site site = {}) {
  constexpr int kCount = Rows % 16 == 0 ? 4 : 2;
  static_assert(kCount == 4 || For == Side::b);
  Operand<T, Rows, Depth> operand;
#pragma unroll
  for (int row = 0; row < Rows; row += 4 * kCount) {
#pragma unroll
    for (int k = 0; k < Depth; k += 2 * kVector<T>) {
      uint32_t block[kCount];
      detail::fetch_block<For>(block, view, row, k, site);
#pragma unroll
      for (int m = 0; m < kCount; ++m) {
        operand.matrices[row / 8 + detail::matrix_row<For>(m)]
                        [k / kVector<T> + detail::matrix_column<For>(m)] = block[m];
      }
    }
  }
  return operand;
}

// Rounds sums into a factor of the next product, whose k is their column. No lane needs another's.
template <Half T, int Rows, int Columns>
TILEWRIGHT_DEVICE Operand<T, Rows, Columns> as_operand(const Accumulator<float, Rows, Columns>& c) {
  Operand<T, Rows, Columns> operand;
  c.for_each_pair([&](Vec<float, 2> pair, Cell cell) {
    operand.matrices[cell.slot][cell.place / 2] = pack<T>(pair[0], pair[1]);
  });
  return operand;
}

template <Half T, int Rows, int Depth>
TILEWRIGHT_DEVICE Operand<T, Depth, Rows> transpose(const Operand<T, Rows, Depth>& operand,
                                                    Site site = {}) {
  Operand<T, Depth, Rows> result;
#pragma unroll
  for (int i = 0; i < Rows / 8; ++i) {
#pragma unroll
    for (int j = 0; j < Depth / 8; ++j) {
      result.matrices[j][i] = transpose_matrix(operand.matrices[i][j], site);
    }
  }
  return result;
}

// C += A B^T over `Depth` values of k. Each element of a shared factor is loaded once.
template <int Depth, class S, int Rows, int Columns, class A, class B>
TILEWRIGHT_DEVICE void multiply(Accumulator<S, Rows, Columns>& c, const A& a, const B& b,
                                Site site = {}) {
  using T = typename A::Element;
  constexpr int kStep = 2 * kVector<T>, kBlocks = Columns % 16 == 0 ? 2 : 1;
  static_assert(std::is_same_v<T, typename B::Element> && Depth % kStep == 0);
  static_assert(detail::kFits<A, Rows, Depth> && detail::kFits<B, Columns, Depth>);
#pragma unroll
  for (int k = 0; k < Depth; k += kStep) {
    uint32_t of_a[Rows / 16][4];
#pragma unroll
    for (int i = 0; i < Rows / 16; ++i) detail::fetch_block<Side::a>(of_a[i], a, 16 * i, k, site);
#pragma unroll
    for (int j = 0; j < Columns / 8; j += kBlocks) {
      uint32_t of_b[2 * kBlocks];
      detail::fetch_block<Side::b>(of_b, b, 8 * j, k, site);
#pragma unroll
      for (int i = 0; i < Rows / 16; ++i) {
#pragma unroll
        for (int n = 0; n < kBlocks; ++n) {
          mma<T>(c.blocks[i][j + n], of_a[i], {of_b[2 * n], of_b[2 * n + 1]}, site);
        }
      }
    }
  }
}

// Rounds sums into a shared tile: for other warps to multiply, or on their way to global memory,
// which SharedTile::write then reaches in whole sectors.
template <class T, int Pitch, class S, int Rows, int Columns>
TILEWRIGHT_DEVICE void store_tile(TileView<T, Pitch> view, const Accumulator<S, Rows, Columns>& c,
                                  Site site = {}) {
  c.for_each_pair([&](Vec<S, 2> pair, Cell cell) {
    if constexpr (std::is_same_v<T, S>) {
      store(view.at(cell.row, cell.column), pair, site);
    } else {
      store(view.at(cell.row, cell.column), narrow<T>(pair), site);
    }
  });
}

}  // namespace tilewright::gpu
