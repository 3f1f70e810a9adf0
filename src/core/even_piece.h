#pragma once

#include "core/integer.h"

namespace tilewright {

// The size, in whole steps, of the fewest equal pieces that cover `total` and keep to `limit`.
constexpr int64_t even_piece(int64_t total, int64_t limit, int64_t step) {
  if (total <= limit) return round_up(total, step);
  const int64_t pieces = ceil_div(total, greater(round_down(limit, step), step));
  return round_up(ceil_div(total, pieces), step);
}

}  // namespace tilewright
