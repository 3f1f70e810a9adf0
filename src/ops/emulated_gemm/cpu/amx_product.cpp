// One modulus' product on AMX tiles, with the vector unit at work beside them.
//
// The tiles are those of matrix/amx.cpp: 32 rows of A stay in L1 while B streams past from L2. What
// this loop adds is overlap. While a 32 x 32 square is multiplied, the one before it is reduced
// mod p, and the next rows of A are fetched into L2. A prototype gained 14-21% and 26-37% from
// those.
#include "core/dispatch.h"
#include "matrix/layout.h"
#include "ops/emulated_gemm/cpu/residue.h"
#include "simd/tile_instructions.h"

namespace tilewright::emulation {
namespace {

using matrix::PanelA;

constexpr int kTile = simd::kTileRows, kSide = 2 * kTile;
constexpr int kGroups = kSide / 4 * 2;  // of four rows by one vector; each makes a line of sums

// More would queue up in front of the tiles' own loads.
constexpr int kMaxFetchesPerStep = 4;

constexpr int64_t offset_of(int group) { return group / 2 * 4 * kBlock + group % 2 * 4 * kTile; }

// A finished square, until all its groups are reduced.
template <bool Accumulate>
class Pending {
 public:
  TILEWRIGHT_INLINE explicit Pending(const Modulus& modulus) : modulus_(modulus) {}

  TILEWRIGHT_INLINE void reduce(int groups) {
    for (const int end = lesser(next_ + groups, kGroups); next_ < end; ++next_) {
      reduce_rows({products_ + next_ / 2 * 4 * kSide + next_ % 2 * kTile, kSide}, modulus_,
                  sums_ + offset_of(next_), Accumulate);
    }
  }

  TILEWRIGHT_INLINE void take_tiles(std::byte* sums) {
    simd::store_tile<0>(products_, 4 * kSide);
    simd::store_tile<1>(products_ + kTile, 4 * kSide);
    simd::store_tile<2>(products_ + kTile * kSide, 4 * kSide);
    simd::store_tile<3>(products_ + kTile * kSide + kTile, 4 * kSide);
    sums_ = sums;
    next_ = 0;
  }

 private:
  alignas(kCacheLine) float products_[kSide * kSide];
  Modulus modulus_;
  std::byte* sums_ = nullptr;
  int next_ = kGroups;
};

// Tiles are not renamed, so each load comes as late as it can, after its tile's last use.
TILEWRIGHT_INLINE void step(PanelA a, const std::byte* b) {
  simd::load_tile<4>(a.data, a.stride);
  simd::stream_tile<6>(b, matrix::kPanelRowBytes);
  simd::dot_byte_tiles<0, 4, 6>();
  simd::stream_tile<7>(b + simd::kTileRowBytes, matrix::kPanelRowBytes);
  simd::dot_byte_tiles<1, 4, 7>();
  simd::load_tile<5>(a.data + kTile * a.stride, a.stride);
  simd::dot_byte_tiles<2, 5, 6>();
  simd::dot_byte_tiles<3, 5, 7>();
}

// Edges are padded: whatever the planes hold there goes to sums that nobody reads.
template <bool Accumulate>
void run(matrix::Shape shape, PanelA a, matrix::PanelB b, const Modulus& modulus, std::byte* sums,
         int64_t stride) {
  const int steps = shape.k / simd::kTileRowBytes;
  const int groups_per_step = ceil_div(kGroups, steps);
  const int strip_lines = static_cast<int>(kSide * a.stride / kCacheLine);
  const int fetches_per_step =
      lesser(ceil_div(strip_lines, steps * ceil_div(shape.n, kSide)), kMaxFetchesPerStep);
  Pending<Accumulate> pending(modulus);
  for (int row = 0; row < shape.m; row += kSide) {
    const std::byte* ahead = matrix::address(a, row + kSide, 0);
    const std::byte* const last = ahead + (strip_lines - 1) * kCacheLine;
    for (int col = 0; col < shape.n; col += kSide) {
      std::byte* own = sums + col / kBlock * stride + row * kBlock + col % kBlock * 4;
      simd::zero_tile<0>();
      simd::zero_tile<1>();
      simd::zero_tile<2>();
      simd::zero_tile<3>();
      for (int s = 0; s < steps; ++s) {
        step({matrix::address(a, row, s * kTile), a.stride}, matrix::address(b, s * kTile, col));
        pending.reduce(groups_per_step);
        for (int g = s * groups_per_step; g < lesser((s + 1) * groups_per_step, kGroups); ++g)
          __builtin_prefetch(own + offset_of(g), 1, 2);
        for (int f = 0; f < fetches_per_step && ahead <= last; ++f, ahead += kCacheLine)
          __builtin_prefetch(ahead, 0, 2);
      }
      pending.take_tiles(own);
    }
  }
  pending.reduce(kGroups);
}

void multiply(matrix::Shape shape, PanelA a, matrix::PanelB b, const Modulus& modulus,
              std::byte* sums, int64_t stride, bool accumulate) {
  (accumulate ? run<true> : run<false>)(shape, a, b, modulus, sums, stride);
}

constexpr ModularProduct kProduct{multiply};

}  // namespace
}  // namespace tilewright::emulation

TILEWRIGHT_EXPORT_TABLE(tilewright::emulation::kProduct)
