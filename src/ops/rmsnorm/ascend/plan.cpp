#include "ops/rmsnorm/ascend/plan.h"

#include <algorithm>

#include "core/even_piece.h"

namespace tilewright::norm::npu {
namespace {

constexpr int kBlockElements = ascend::kBlockBytes / 2;

// The kernel's buffer. A tile's element is in two slots of x and of the residual, and in two arrays
// of floats. A column has the weight as it came and as a float. Sums come in two arrays.
constexpr int kHeldBytes = 4 * 2 + 2 * 4, kColumnBytes = 2 + 4;
constexpr int kTileBytes = ascend::kUnifiedBufferBytes - 2 * kMaxSums * 4;
static_assert(kMaxHeldWidth * (kHeldBytes + kColumnBytes) <= kTileBytes);
static_assert(ascend::kMaxRepeats <= kMaxSums);

// Each core adds about 40 ns to a launch. The best published kernel for 256 x 1024 gives a core
// this many elements, and so leaves 8 of the 40 idle.
constexpr int64_t kElementsPerCore = 8192;

}  // namespace

Plan plan(int64_t rows, int width, int vector_cores, const Techniques& techniques) {
  const int64_t cores =
      std::min({ceil_div(rows * width, kElementsPerCore), rows, int64_t{vector_cores}});
  const int64_t most_rows = ceil_div(rows, cores);
  const int widest =
      techniques.hold_rows ? kMaxHeldWidth : std::min(kMaxHeldWidth, ceil_div(width, 2));
  const int64_t pitch = even_piece(width, widest, kBlockElements);
  const int64_t room = (kTileBytes - pitch * kColumnBytes) / (pitch * kHeldBytes);
  const int64_t tile_rows = techniques.several_rows && pitch >= width
                                ? even_piece(most_rows, lesser(room, ascend::kMaxRepeats), 1)
                                : 1;
  return {static_cast<int>(techniques.balance ? cores : ceil_div(rows, most_rows)),
          {.core_rows = techniques.balance ? rows / cores : most_rows,
           .longer_cores = techniques.balance ? static_cast<int32_t>(rows % cores) : 0,
           .tile_rows = static_cast<int32_t>(tile_rows),
           .pitch = static_cast<int32_t>(pitch),
           .overlap = techniques.overlap,
           .keep_weight = techniques.keep_weight}};
}

}  // namespace tilewright::norm::npu
