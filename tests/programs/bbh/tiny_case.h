// A case that the emulator can afford.
#pragma once

namespace tilewright::bbh {

// Two levels of few cells, with holes too light to need more.
inline constexpr const char* kTinyCase = R"(
target_masses = [0.3, 0.2]
separation = 9
P1 = [-0.05, 0, 0]
P2 = [0.05, 0, 0]
S1 = [0, 0, 0.02]
S2 = [0, 0, 0]
spectral_grid = [10, 10, 4]
levels = 2
first_moving_level = 1
last_level_without_subcycling = 0
half_width = 18
static_cells = 18
moving_cells = 8
courant = 0.25
dissipation = 0.15
eta = 2
chi_floor = 1e-5
radii = [9, 7]
sphere_N = 9
l_max = 3
end_time = 1
)";

}  // namespace tilewright::bbh
