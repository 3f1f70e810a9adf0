#include "support/other_library.h"

#include "simd/tile_instructions.h"

namespace tilewright::test {

void reconfigure_tiles() {
  static constexpr simd::TileConfig kSmall{
      1, 0, {}, {8, 8, 8, 8, 8, 8, 8, 8}, {2, 2, 2, 2, 2, 2, 2, 2}};
  simd::configure_tiles(kSmall);
}

}  // namespace tilewright::test
