// Restriction and prolongation, a block of one field at a time.
//
// The axes are taken one at a time: z, y, then x. Along x the lanes of a vector want different
// cells, so that pass is a banded matrix times broadcast cells, which needs no shuffles.

#include "bbh/cpu/kernels.h"
#include "core/dispatch.h"
#include "simd/doubles.h"

namespace tilewright::bbh {
namespace {

using Real = simd::Doubles;
constexpr int kLanes = simd::kDoubleLanes;

// Cells along x and y of a block of the target. Its plane of sources then takes 24 KiB at most.
constexpr int kBlockWidth = 32, kBlockHeight = 16;
constexpr int kSourceWidth = 2 * kBlockWidth + kLineCells, kSourceHeight = 2 * kBlockHeight + kTaps;

// Row `i` of the target along y or z, from six rows that are `stride` apart.
template <Transfer Kind>
TILEWRIGHT_INLINE void combine_rows(int i, const double* rows, int64_t stride, int width,
                                    double* out) {
  double w[kTaps];
  for (int tap = 0; tap < kTaps; ++tap) w[tap] = source_weight(Kind, i, tap);
  for (int x = 0; x < width; x += kLanes) {
    Real total{};
    for (int tap = 0; tap < kTaps; ++tap) total += w[tap] * load<Real>(rows + tap * stride + x);
    store(out + x, total);
  }
}

// The weights along x, which are the same for every vector of a row.
template <Transfer Kind>
class Band {
 public:
  explicit Band(int first) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const int shift = first_source(Kind, first + lane) - first_source(Kind, first);
      for (int tap = 0; tap < kTaps; ++tap) {
        columns_[shift + tap][lane] = source_weight(Kind, first + lane, tap);
      }
    }
  }

  TILEWRIGHT_INLINE Real operator*(const double* cells) const {
    Real even{}, odd{};
#pragma GCC unroll 16
    for (int n = 0; n < kColumns; ++n) (n % 2 == 0 ? even : odd) += columns_[n] * cells[n];
    return even + odd;
  }

 private:
  static constexpr int kColumns =
      kTaps + (Kind == Transfer::restriction ? 2 * (kLanes - 1) : kLanes / 2);
  Real columns_[kColumns] = {};
};

template <Transfer Kind>
void resample_block(const Grid& from, const Grid& to, const Box& cells, int field) {
  constexpr int kNewPlanes = Kind == Transfer::restriction ? 2 : 1;  // for each of the target's
  const int x0 = first_source(Kind, cells.lo[0]), y0 = first_source(Kind, cells.lo[1]);
  const int width = first_source(Kind, cells.hi[0] - 1) + kTaps - x0;
  const int height = first_source(Kind, cells.hi[1] - 1) + kTaps - y0;
  const Band<Kind> band(cells.lo[0]);
  alignas(kCacheLine) double plane[kSourceHeight][kSourceWidth];
  alignas(kCacheLine) double rows[kBlockHeight][kSourceWidth];
  // The band's zeros meet cells past `width`, which must then be finite.
  for (int y = 0; y < cells.size(1); ++y) {
    for (int x = 0; x < kSourceWidth; x += kLanes) store(rows[y] + x, Real{});
  }
  for (int k = cells.lo[2]; k < cells.hi[2]; ++k) {
    for (int y = 0; y < height; ++y) {
      const double* sources = from.at(x0, y0 + y, first_source(Kind, k), field);
      // Rows of one field are too short and too far apart for the hardware's prefetchers.
      for (int z = kTaps; z < kTaps + kNewPlanes; ++z) {
        for (int x = 0; x < width + kLineCells - 1; x += kLineCells) {
          __builtin_prefetch(sources + z * from.plane + x, 0, 2);
        }
      }
      combine_rows<Kind>(k, sources, from.plane, width, plane[y]);
    }
    for (int j = cells.lo[1]; j < cells.hi[1]; ++j) {
      const double* sources = plane[first_source(Kind, j) - y0];
      combine_rows<Kind>(j, sources, kSourceWidth, width, rows[j - cells.lo[1]]);
    }
    for (int j = cells.lo[1]; j < cells.hi[1]; ++j) {
      for (int i = cells.lo[0]; i < cells.hi[0]; i += kLanes) {
        const Real result = band * (rows[j - cells.lo[1]] + first_source(Kind, i) - x0);
        __builtin_prefetch(to.at(i, j, k + 1, field), 0, 2);
        const int count = cells.hi[0] - i;
        if (count >= kLanes) {
          store(to.at(i, j, k, field), result);
        } else {
          simd::store_first(to.at(i, j, k, field), result, count * sizeof(double));
        }
      }
    }
  }
}

void resample(Transfer transfer, const Grid& from, const Grid& to, const Box& cells, int field) {
  const auto block = transfer == Transfer::restriction ? resample_block<Transfer::restriction>
                                                       : resample_block<Transfer::prolongation>;
  for (int j = cells.lo[1]; j < cells.hi[1]; j += kBlockHeight) {
    const Box strip = cells.with(1, j, lesser(j + kBlockHeight, cells.hi[1]));
    for (int i = cells.lo[0]; i < cells.hi[0]; i += kBlockWidth) {
      block(from, to, strip.with(0, i, lesser(i + kBlockWidth, cells.hi[0])), field);
    }
  }
}

constexpr TransferKernels kKernels{resample};

}  // namespace
}  // namespace tilewright::bbh

TILEWRIGHT_EXPORT_TABLE(tilewright::bbh::kKernels)
