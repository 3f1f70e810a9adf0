// The f64 and f32 kernels behind dense.h. Compiled per vector width.
#include "core/dispatch.h"
#include "matrix/dense_packing.h"
#include "matrix/dense_tiles.h"

namespace tilewright::matrix {
namespace {

template <class T>
constexpr DenseKernels<T> kernels() {
  using Tiles = DenseTiles<T>;
  return {Tiles::kRows,
          Tiles::kCols,
          [](Strided<const T> a, T* to) {
            Strips<const T, Tiles::kRows>::transfer(a.transposed(), to);
          },
          Strips<const T, Tiles::kCols>::transfer,
          Strips<T, Tiles::kCols>::transfer,
          Tiles::template multiply<true>,
          Tiles::template multiply<false>,
          Tiles::solve,
          Tiles::spin};
}

constexpr auto kDoubles = kernels<double>();
constexpr auto kSingles = kernels<float>();

}  // namespace
}  // namespace tilewright::matrix

TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kDoubles)
TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kSingles)
