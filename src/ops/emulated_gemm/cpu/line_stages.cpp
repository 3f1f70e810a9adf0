// Reading the caller's matrices, whatever their strides. Compiled per vector width.
//
// Each pass follows memory: along a line where k is the closer axis, and otherwise across the
// lines, with one in each lane.
#include "core/dispatch.h"
#include "ops/emulated_gemm/cpu/stages.h"
#include "simd/exact_doubles.h"
#include "simd/reals.h"

namespace tilewright::emulation {
namespace {

using simd::Doubles;
using simd::Quads;
using simd::splat_double;
constexpr int kLanes = simd::kDoubleLanes;
constexpr double kInfinity = __builtin_inf();

[[gnu::noinline]] Doubles load_by_lane(const Lines& from, int64_t row, int64_t col) {
  Doubles v{};
  for (int lane = 0; lane < kLanes && row < from.rows && col + lane < from.cols; ++lane)
    v[lane] = from(row, col + lane);
  return v;
}

// Zero beyond the matrix.
TILEWRIGHT_INLINE Doubles load(const Lines& from, int64_t row, int64_t col) {
  if (from.col_stride == 1 && row < from.rows && col + kLanes <= from.cols) [[likely]]
    return simd::load<Doubles>(from.data + row * from.row_stride + col);
  return load_by_lane(from, row, col);
}

// A property of the lines that a vector holds.
template <bool AlongK>
TILEWRIGHT_INLINE Doubles of_lines(const double* values, int64_t line) {
  return AlongK ? splat_double(values[line]) : simd::load<Doubles>(values + line);
}

template <bool AlongK>
TILEWRIGHT_INLINE Doubles scaled(Doubles x, Scales scales, int64_t line) {
  return x * of_lines<AlongK>(scales.first, line) * of_lines<AlongK>(scales.second, line);
}

struct Pair {
  Doubles first, second;
};

// A fold has a Pair for each vector of values, and an exact way to merge two. Zeros change nothing.
struct Extremes {
  template <bool AlongK>
  TILEWRIGHT_INLINE Pair of(Doubles x, int64_t /*line*/) const {
    constexpr uint64_t kExponent = uint64_t{0x7FF} << 52;
    const Doubles size = simd::smaller(simd::abs(x), splat_double(kInfinity));
    const auto bits = simd::as<Quads>(size);
    const Doubles low = size - simd::as<Doubles>(bits & ((bits - 1) | kExponent));
    const Doubles whole = size == 0 ? splat_double(kInfinity) : size;  // for a power of two
    return {size, low == 0 ? whole : low};
  }
  TILEWRIGHT_INLINE static Pair merge(Pair a, Pair b) {
    return {simd::larger(a.first, b.first), simd::smaller(a.second, b.second)};
  }
};

struct Moments {
  Scales scales;

  template <bool AlongK>
  TILEWRIGHT_INLINE Pair of(Doubles x, int64_t line) const {
    const Doubles y = scaled<AlongK>(simd::abs(x), scales, line);
    const Doubles nearest = simd::nearest_integer(y);
    // At least 1 also where y has underflowed.
    const Doubles v =
        simd::larger(nearest < y ? nearest + 1 : nearest, x == 0 ? Doubles{} : splat_double(1));
    return {v, v * v};
  }
  TILEWRIGHT_INLINE static Pair merge(Pair a, Pair b) {
    return {a.first + b.first, a.second + b.second};
  }
};

template <class Fold>
void fold_along(Lines lines, Fold fold, double* first, double* second) {
  for (int64_t line = 0; line < lines.rows; ++line) {
    Pair lanes = fold.template of<true>(Doubles{}, line);
    for (int64_t l = 0; l < lines.cols; l += kLanes)
      lanes = Fold::merge(lanes, fold.template of<true>(load(lines, line, l), line));
    Pair all = lanes;
    for (int lane = 1; lane < kLanes; ++lane)
      all = Fold::merge(all, {splat_double(lanes.first[lane]), splat_double(lanes.second[lane])});
    first[line] = all.first[0];
    second[line] = all.second[0];
  }
}

template <class Fold>
void fold_across(Lines rows, Fold fold, double* first, double* second) {
  constexpr int kRows = 8;  // streams in flight, and values per visit to the running results
  for (int64_t row = 0; row < rows.rows; row += kRows) {
    for (int64_t line = 0; line < rows.cols; line += kLanes) {
      Pair all = row == 0 ? fold.template of<false>(Doubles{}, line)
                          : Pair{of_lines<false>(first, line), of_lines<false>(second, line)};
      for (int r = 0; r < kRows; ++r) {
        __builtin_prefetch(rows.data + (row + kRows + r) * rows.row_stride + line, 0, 2);
        all = Fold::merge(all, fold.template of<false>(load(rows, row + r, line), line));
      }
      simd::store(first + line, all.first);
      simd::store(second + line, all.second);
    }
  }
}

TILEWRIGHT_INLINE void fold_lines(Lines lines, auto fold, double* first, double* second) {
  if (runs_along_k(lines)) return fold_along(lines, fold, first, second);
  fold_across(lines.transposed(), fold, first, second);
}

void extremes(Lines lines, double* largest, double* finest) {
  fold_lines(lines, Extremes{}, largest, finest);
}

void moments(Lines lines, Scales scales, double* sums, double* squares) {
  fold_lines(lines, Moments{scales}, sums, squares);
}

// Only lines of less than 2^15 are truncated.
TILEWRIGHT_INLINE Doubles truncated(Doubles y) {
  const Doubles size = simd::abs(y), nearest = simd::nearest_integer(size);
  const Doubles below = nearest > size ? nearest - 1 : nearest;
  return y < 0 ? -below : below;
}

// `from` is the lines or their transpose, whichever has its rows along memory.
template <bool AlongK>
void gather_squares(Lines from, Scales scales, Patch to) {
  const int lines = round_up(to.lines, simd::kLanes);
  const int rows = AlongK ? lines : to.depth, cols = AlongK ? to.depth : lines;
  const bool flips = AlongK != to.is_a;
  for (int row = 0; row < rows; row += kLanes) {
    for (int col = 0; col < cols; col += kLanes) {
      simd::Words square[kLanes];
#pragma GCC unroll 8
      for (int r = 0; r < kLanes; ++r) {
        __builtin_prefetch(from.data + (row + kLanes + r) * from.row_stride + col, 0, 2);
        const int line = AlongK ? row + r : col;
        Doubles y = scaled<AlongK>(load(from, row + r, col), scales, line);
        if (scales.truncates != nullptr) [[unlikely]]
          y = of_lines<AlongK>(scales.truncates, line) != 0 ? truncated(y) : y;
        square[r] = simd::as<simd::Words>(y);
      }
      if (flips) simd::transpose_squares<double>(square);
      double* corner = to.data + (flips ? col * to.stride + row : row * to.stride + col);
#pragma GCC unroll 8
      for (int r = 0; r < kLanes; ++r) simd::store(corner + r * to.stride, square[r]);
    }
  }
}

void gather(Lines lines, Scales scales, Patch to) {
  if (runs_along_k(lines)) return gather_squares<true>(lines, scales, to);
  gather_squares<false>(lines.transposed(), scales, to);
}

constexpr LineStages kStages{extremes, moments, gather};

}  // namespace
}  // namespace tilewright::emulation

TILEWRIGHT_EXPORT_TABLE(tilewright::emulation::kStages)
