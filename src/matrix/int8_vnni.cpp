// int8 block products on vpdpbusd. Compiled at 256 and 512 bits.
#include "core/dispatch.h"
#include "matrix/register_tiles.h"
#include "matrix/unsigned_weights.h"

namespace tilewright::matrix {
namespace {

constexpr auto kProducts = RegisterTiles<UnsignedWeights>::products();

}  // namespace
}  // namespace tilewright::matrix

TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kProducts)
