// The initial data and the waveform tools, against published and exact values.

#include <gtest/gtest.h>

#include <numbers>

#include "bbh/case.h"
#include "bbh/diagnostics/harmonics.h"
#include "bbh/diagnostics/waveform.h"
#include "bbh/initial_data/punctures.h"
#include "common/program.h"
#include "support/vectors.h"

namespace tilewright::bbh {
namespace {

using std::numbers::pi;

Binary binary_of(const std::string& name) { return parse_case(*preset(name), name).binary; }

Binary spinning(double spin) {
  return {{0.5, 0.5}, 8, {}, {Point{0, 0, spin / 4}, Point{0, 0, spin / 4}}, {20, 20, 8}};
}

TEST(Punctures, MatchTheReference) {
  for (const std::string name : {"reduced", "full"}) {
    const auto files = test::read_vectors("bbh/" + name);
    if (files.empty()) GTEST_SKIP() << "no bbh vectors; set TILEWRIGHT_VECTORS";
    const auto& expected = files.at(0).tensors;
    const Punctures data(binary_of(name), {});
    for (size_t n = 0; n < data.v.size(); ++n) ASSERT_NEAR(data.v[n], expected.at("v")[n], 1e-9);
    EXPECT_NEAR(data.adm_mass, expected.at("adm_mass")[0], 1e-8);
    for (int hole = 0; hole < 2; ++hole) {
      EXPECT_NEAR(data.bare_masses[hole], expected.at("bare_masses")[hole], 1e-8);
      EXPECT_NEAR(data.masses[hole], expected.at("puncture_masses")[hole], 1e-8);
      EXPECT_EQ(initial_positions(binary_of(name))[hole](1),
                expected.at("positions")[3 * hole + 1]);
    }
    for (int n = 0; n < expected.at("u_local").size(); ++n) {
      const Point at =
          data.coordinates(vector([&](int i) { return expected.at("points")[3 * n + i]; }));
      EXPECT_NEAR((at(0) - 1) * data.grid.local_sum(data.v, at), expected.at("u_local")[n], 1e-9);
      EXPECT_NEAR((at(0) - 1) * data.grid.spectral_sum(data.v, at), expected.at("u_spectral")[n],
                  1e-9);
    }
  }
}

// Each tolerance is a unit in the last digit that was published.
TEST(Punctures, HaveThePublishedMassesOfQc0) {
  const Punctures data(binary_of("qc0"), {});
  EXPECT_NEAR(data.bare_masses[0], 0.453, 1e-6);
  EXPECT_NEAR(data.bare_masses[1], 0.453, 1e-6);
  EXPECT_NEAR(data.adm_mass, 1.00788, 1e-5);
}

TEST(Punctures, HaveThePublishedMassesOfGw150914) {
  const Punctures gallery(binary_of("gw150914"), {});
  EXPECT_NEAR(gallery.bare_masses[0], 0.5184193725, 1e-8);
  EXPECT_NEAR(gallery.bare_masses[1], 0.3919238772, 1e-8);
  EXPECT_NEAR(gallery.adm_mass, 0.9899367, 1e-7);

  // Lovelace et al., CQG 33, 244002. The masses and spins that go in are rounded too.
  const Punctures rit({{0.54945, 0.45055},
                       12.25,
                       {Point{-0.083116, -0.00049, 0}, Point{0.083116, 0.00049, 0}},
                       {Point{0, 0, 0.09963}, Point{0, 0, -0.08932}},
                       {30, 30, 16}},
                      {});
  EXPECT_NEAR(rit.bare_masses[0], 0.51363, 2e-5);
  EXPECT_NEAR(rit.bare_masses[1], 0.40207, 2e-5);
}

TEST(Punctures, AtRestAreBrillAndLindquists) {
  const Punctures data(spinning(0), {});
  const auto [m1, m2] = data.bare_masses;
  EXPECT_EQ(std::abs(data.v).max(), 0);
  EXPECT_EQ(data.adm_mass, m1 + m2);
  EXPECT_NEAR(m1 + m1 * m2 / 16, 0.5, 1e-14);
}

TEST(Punctures, ReachHighSpins) {
  const Punctures data(spinning(0.9), {});
  EXPECT_NEAR(data.masses[0], 0.5, 1e-10);
  EXPECT_LT(data.bare_masses[0], 0.2);  // most of the mass is now in the spin
}

TEST(Punctures, ReportDivergence) {
  Binary binary = spinning(0);
  binary.momenta[0] = {1e200, 0, 0};
  EXPECT_THROW(Punctures(binary, {}), program::Failure);
}

TEST(QuasiCircular, MomentaAreNearThoseOfGw150914) {
  const Binary binary = binary_of("gw150914");
  const Point P = quasi_circular_momentum(binary);
  EXPECT_NEAR(P(0) / binary.momenta[0](0), 1, 1e-3);
  EXPECT_NEAR(P(1) / binary.momenta[0](1), 1, 0.1);
}

TEST(Harmonics, AreOrthonormalUnderTheQuadrature) {
  EXPECT_NEAR(spin_weighted_harmonic(2, 2, 0.3), std::sqrt(5 / (64 * pi)) * 1.3 * 1.3, 1e-15);
  for (const int m : {-2, 0, 1}) {
    for (const int l : {2, 3, 16}) {
      for (const int other : {2, 3, 16}) {
        double overlap = 0;
        for (const auto& [c, weight] : northern_latitudes(9)) {
          for (const double cosine : {c, -c}) {
            overlap += 2 * pi * weight * spin_weighted_harmonic(l, m, cosine) *
                       spin_weighted_harmonic(other, m, cosine);
          }
        }
        EXPECT_NEAR(overlap, l == other ? 1 : 0, 1e-10);
      }
    }
  }
}

TEST(Strain, IsAWavePacketAgainAndIgnoresAnOffset) {
  constexpr double kStep = 0.5, kOffset = 1e-5;
  Series h, psi4;
  for (int n = 0; n < 400; ++n) {
    const double t = n * kStep - 100;
    const std::complex<double> rate(-t / 200, -0.5);  // of the exponent
    h.push_back(std::exp(std::complex(-t * t / 400, -0.5 * t)));
    psi4.push_back((rate * rate - 1.0 / 200) * h.back() + kOffset);
  }
  // Plain integration would turn the offset into an error of 0.2.
  const Series strain = integrate_twice(psi4, kStep, 0.15);
  for (size_t n = 0; n < h.size(); ++n) ASSERT_LT(std::abs(strain[n] - h[n]), 1e-3);
}

TEST(Ringdown, IsFittedAfterThePeakIfTheSeriesLasts) {
  Series psi4;
  for (int t = 0; t < 80; ++t) {
    psi4.push_back(std::exp(std::complex(-std::abs(t - 30) / 12.0, t < 30 ? -0.2 * t : -0.55 * t)));
  }
  const Ringdown fit = fit_ringdown(psi4, 1, 1).value();
  EXPECT_EQ(fit.peak_time, 30);
  EXPECT_NEAR(fit.frequency, 0.55, 1e-12);
  EXPECT_NEAR(fit.damping_time, 12, 1e-10);
  psi4.resize(60);
  EXPECT_FALSE(fit_ringdown(psi4, 1, 1));
}

}  // namespace
}  // namespace tilewright::bbh
