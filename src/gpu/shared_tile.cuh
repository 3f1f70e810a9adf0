// A matrix in shared memory, and its ways in from global memory and out again.
//
// Rows are cut into chunks of 16 bytes, and a chunk's place in its row is XORed with a function of
// the row. The same chunk of 8 successive rows then covers all 32 banks, as do 8 successive chunks:
// neither ldmatrix nor a copy of rows has a bank conflict, and nothing is padded.
#pragma once

#include "gpu/kernel.cuh"

namespace tilewright::gpu {

// A tile from some row and column on. Whoever uses it knows how far it goes.
template <class T, int Pitch, bool Transposed = false>
struct TileView {
  using Element = T;
  static constexpr bool kTransposed = Transposed;

  // The address of an element. Those in the rest of its chunk follow it in memory.
  TILEWRIGHT_DEVICE T* at(int row, int column) const {
    const unsigned r = Transposed ? column : row;
    const unsigned c = first_column + (Transposed ? row : column);
    // Columns 128 bytes apart differ by a constant, which then costs no register.
    constexpr unsigned kLine = 8 * kVector<T>;
    const unsigned line = c / kLine * kLine;
    return first_row + (r * Pitch + ((c - line) ^ swizzle(r) * kVector<T>)) + line;
  }

  // Along the stored rows the step is a multiple of 8, the swizzle's period; along the stored
  // columns it is whole chunks.
  TILEWRIGHT_DEVICE TileView from(int row, int column) const {
    return {first_row + (Transposed ? column : row) * Pitch,
            first_column + (Transposed ? row : column)};
  }

  TILEWRIGHT_DEVICE TileView<T, Pitch, !Transposed> transposed() const {
    return {first_row, first_column};
  }

  static TILEWRIGHT_DEVICE unsigned swizzle(unsigned row) {
    // Rows of fewer chunks than 8, or of an odd number, spread over the banks partly by themselves.
    constexpr unsigned kChunks = Pitch / kVector<T>, kGroup = lesser(kChunks & -kChunks, 8);
    const unsigned step = row / (8 / kGroup) % kGroup;
    // Fragments of 32-bit elements touch two chunks in each of four rows: those get even steps.
    if constexpr (sizeof(T) == 4 && kGroup >= 4)
      return step % (kGroup / 2) * 2 + step / (kGroup / 2);
    return step;
  }

  T* first_row;
  int first_column;
};

// A member of the struct that a kernel gives to shared_as. All of a block's `Threads` call a copy
// together. It moves the first `rows` x `columns`, either of which may exceed the tile's; a load
// fills the rest with zeros. Global rows start on multiples of 16 bytes unless it says otherwise.
template <class T, int Rows, int Columns>
class alignas(128) SharedTile {
 public:
  static_assert(Rows % 8 == 0 && Columns % kVector<T> == 0);

  TILEWRIGHT_DEVICE TileView<T, Columns> view() { return {elements_, 0}; }
  TILEWRIGHT_DEVICE T* at(int row, int column) { return view().at(row, column); }
  TILEWRIGHT_DEVICE auto from(int row, int column) { return view().from(row, column); }
  TILEWRIGHT_DEVICE auto transposed() { return view().transposed(); }

  // The caller commits, waits and synchronises.
  template <int Threads>
  TILEWRIGHT_DEVICE void load_async(const T* source, int64_t stride, int rows,
                                    int columns = Columns, Site site = {}) {
    // A whole tile, the usual case in a main loop, costs one addition for each copy.
    if constexpr (Threads % kPerRow == 0) {
      if (rows >= Rows && columns >= Columns) {
        const unsigned thread = thread_index(), first_row = thread / kPerRow % (Threads / kPerRow);
        const T* from = source + first_row * stride + thread % kPerRow * kVector<T>;
        return for_chunks<Threads>([&](int row, int column) {
          copy_async(at(row, column), from, kVectorBytes, site);
          from += Threads / kPerRow * stride;
        });
      }
    }
    for_chunks<Threads, Loop::rolled>([&](int row, int column) {
      copy_async(at(row, column), source + row * stride + column,
                 row < rows ? valid_bytes(column, columns) : 0, site);
    });
  }

  // For pages and other gathers: address_of(row) is called only for row < rows.
  template <int Threads, class AddressOf>
  TILEWRIGHT_DEVICE void gather_async(AddressOf address_of, int rows, int columns = Columns,
                                      Site site = {}) {
    for_chunks<Threads>([&](int row, int column) {
      const T* source = row < rows ? address_of(row) + column : nullptr;
      copy_async(at(row, column), source, row < rows ? valid_bytes(column, columns) : 0, site);
    });
  }

  // Element by element, for any alignment: element_at(row, column) gives a T.
  template <int Threads, class ElementAt>
  TILEWRIGHT_DEVICE void fill(ElementAt element_at, int rows, int columns = Columns,
                              Site site = {}) {
    for (int i = thread_index(); i < Rows * Columns; i += Threads) {
      const int row = i / Columns, column = i % Columns;
      store(at(row, column), row < rows && column < columns ? element_at(row, column) : T{}, site);
    }
  }

  template <int Threads>
  TILEWRIGHT_DEVICE void write(T* target, int64_t stride, int rows, int columns = Columns,
                               Site site = {}) {
    for_chunks<Threads, Loop::rolled>([&](int row, int column) {
      if (row >= rows) return;
      T* to = target + row * stride;
      if (column + kVector<T> <= columns) {
        return store(to + column, load<kVector<T>>(at(row, column), site), site);
      }
#pragma unroll 1
      for (int c = column; c < columns; ++c) store(to + c, load(at(row, c), site), site);
    });
  }

 private:
  static constexpr unsigned kPerRow = Columns / kVector<T>, kChunks = Rows * kPerRow;

  // The compiler hoists the addresses of an unrolled loop, and they then hold registers throughout.
  enum class Loop { unrolled, rolled };

  static TILEWRIGHT_DEVICE int valid_bytes(int column, int columns) {
    return greater(lesser(columns - column, kVector<T>), 0) * static_cast<int>(sizeof(T));
  }

  // Successive threads take successive chunks. Where they take whole rows, a thread keeps its
  // column, and its addresses differ by constants.
  template <int Threads, Loop Kind = Loop::unrolled, class Visit>
  static TILEWRIGHT_DEVICE void for_chunks(Visit visit) {
    const unsigned thread = static_cast<unsigned>(thread_index()) % Threads;
#pragma unroll(Kind == Loop::rolled ? 1 : kChunks)
    for (unsigned first = 0; first < kChunks; first += Threads) {
      if (first + Threads > kChunks && first + thread >= kChunks) break;
      if constexpr (Threads % kPerRow == 0) {
        visit(first / kPerRow + thread / kPerRow, thread % kPerRow * kVector<T>);
      } else {
        visit((first + thread) / kPerRow, (first + thread) % kPerRow * kVector<T>);
      }
    }
  }

  T elements_[Rows * Columns];
};

}  // namespace tilewright::gpu
