// How far a level is from satisfying the constraints.
#pragma once

#include "bbh/equations/constraints.h"
#include "bbh/mesh/level.h"

namespace tilewright::bbh {

// sqrt(h³ Σ f²) of H, M_i and G^i, over every cell of the level's first patch: its buffers, the
// punctures and the cells under finer levels too. As in the reference, level 0 reports the state
// that its last step started from. Collective.
std::array<double, kConstraints> constraint_norms(const Level& level, State& scratch,
                                                  const Workers& workers);

}  // namespace tilewright::bbh
