// Restriction and prolongation along one axis, by Lagrange polynomials of degree five:
//
//   coarse cell c       (3, -25, 150, 150, -25, 3) / 256               on fine cells 2c-2 .. 2c+3
//   fine cell 2c + 1    (77, -693, 6930, 2310, -495, 63) / 8192        on coarse cells c-2 .. c+3
//   fine cell 2c        the same reversed                              on coarse cells c-3 .. c+2
#pragma once

#include "core/integer.h"

namespace tilewright::bbh {

enum class Transfer { restriction, prolongation };

inline constexpr int kTaps = 6;

// The first of the source cells that make cell `i`.
TILEWRIGHT_INLINE constexpr int first_source(Transfer transfer, int i) {
  return transfer == Transfer::restriction ? 2 * i - 2 : ((i + 1) >> 1) - 3;
}

TILEWRIGHT_INLINE constexpr double source_weight(Transfer transfer, int i, int tap) {
  constexpr double kRestriction[] = {3, -25, 150, 150, -25, 3};
  constexpr double kProlongation[] = {77, -693, 6930, 2310, -495, 63};
  if (transfer == Transfer::restriction) return kRestriction[tap] / 256;
  return ((i & 1) != 0 ? kProlongation[tap] : kProlongation[kTaps - 1 - tap]) / 8192;
}

}  // namespace tilewright::bbh
