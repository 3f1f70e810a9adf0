// int8 block products in vector registers. Compiled for each level that has its own way to them.
#include "core/dispatch.h"
#include "matrix/int8_step.h"
#include "matrix/register_tiles.h"

namespace tilewright::matrix {
namespace {

constexpr auto kProducts = RegisterTiles<Int8Step>::products();

}  // namespace
}  // namespace tilewright::matrix

TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kProducts)
