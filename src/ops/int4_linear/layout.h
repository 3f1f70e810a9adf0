// Where things lie in a GPU's blob: the tiles of each band in turn, the bias, and the inputs'
// order.
//
// A band is the 32 outputs of one warp, and a slab is 32 inputs. Weights are the A factor of mma,
// so that its narrow side, of 8, is left for the rows of x. A slab of a band is four fragments:
// number 2 s + h is step s along k for half h of the outputs. In it, element e of register r of
// lane 4 g + t is the weight of
//
//   output 4 g + 2 h + r % 2   and   input 16 s + 4 t + 2 (r / 2) + e.
//
// So a lane reads four successive inputs and writes four successive outputs. Each half of a 32-bit
// word holds element e of as many registers as fit, and one shift and one mask free a pair.
//
// A tile is 2 KiB of codes, in four quarters with 16 bytes for each lane. After them, each of its
// runs of slabs has 32 scales, and then perhaps 32 zero points. A longer group repeats its own.
#pragma once

#include "ops/int4_linear/packed.h"

namespace tilewright::linear {

inline constexpr int kBand = 32, kSlab = 32;
inline constexpr int kQuarterBytes = 512, kCodeBytes = 4 * kQuarterBytes;
inline constexpr int kRowGroup = 8;  // of x

constexpr int slabs_of_tile(int bits) { return 8 * kCodeBytes / (kBand * kSlab * bits); }

// Layers that agree in this can share a launch.
struct TileLayout {
  int bits;       // 4, 8 or 16
  int run_slabs;  // that share a scale
  DType scale_type;
  bool has_zeros;
  int run_bytes;  // of scales and zero points
  int bytes;
  int count;  // in a band

  bool operator==(const TileLayout&) const = default;
};

struct Layout {
  explicit Layout(const Format& format);

  TileLayout tile;
  int bands;
  int depth;      // the inputs, padded to whole tiles
  bool ordered;   // whether they are rearranged, to bring each group into runs of its own
  int64_t bias;   // offset of f32 [32 bands], if there is one
  int64_t order;  // offset of i32 [depth]: the input at each place, or -1
  int64_t bytes;
};

}  // namespace tilewright::linear
