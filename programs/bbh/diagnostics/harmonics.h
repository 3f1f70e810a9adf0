// Quadrature on the sphere, and the harmonics of spin weight -2.
#pragma once

#include <vector>

namespace tilewright::bbh {

struct Latitude {
  double cosine, weight;
};

// The n positive roots of the Gauss-Legendre rule with 2n points.
std::vector<Latitude> northern_latitudes(int n);

// ₋₂Y_lm at φ = 0 (Goldberg et al., J. Math. Phys. 8, 2155).
double spin_weighted_harmonic(int l, int m, double cosine);

// Modes are ordered by l from 2, then by m from -l.
inline int mode_index(int l, int m) { return l * l + l + m - 4; }
inline int mode_count(int l_max) { return mode_index(l_max, l_max) + 1; }

}  // namespace tilewright::bbh
