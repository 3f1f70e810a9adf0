// From one mode of Ψ4, sampled at equal times, to what a detector would see.
#pragma once

#include <complex>
#include <optional>
#include <vector>

namespace tilewright::bbh {

using Series = std::vector<std::complex<double>>;

// h = h₊ - i h× with ∂_t² h = Ψ4, by fixed-frequency integration (Reisswig and Pollney, CQG 28,
// 195015): the spectrum is divided by -max(ω, cutoff)², so that slow noise cannot grow into a
// drift.
Series integrate_twice(const Series& psi4, double dt, double cutoff);

struct Ringdown {
  double peak_time;  // of |Ψ4|, from the first sample
  double frequency, damping_time;
};

// Straight lines through the phase and the logarithm of the amplitude, from 10 to 35 masses after
// the peak. Nothing if the series ends sooner, or does not decay there.
std::optional<Ringdown> fit_ringdown(const Series& psi4, double dt, double mass);

}  // namespace tilewright::bbh
