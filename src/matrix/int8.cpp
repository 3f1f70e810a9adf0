// int8 block products without VNNI. Compiled per vector width.
#include "core/dispatch.h"
#include "matrix/register_tiles.h"
#include "matrix/widening_dot.h"

namespace tilewright::matrix {
namespace {

constexpr auto kProducts = RegisterTiles<WideningDot>::products();

}  // namespace
}  // namespace tilewright::matrix

TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kProducts)
