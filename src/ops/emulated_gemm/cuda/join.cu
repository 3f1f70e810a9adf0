// From a panel's sums to the entries of C, with alpha and beta, in one pass.
#include "ops/emulated_gemm/cuda/residue.cuh"
#include "ops/emulated_gemm/limbs.h"

namespace tilewright::emulation::cuda {
namespace {

// A thread takes four adjacent sums in each of four rows.
constexpr int kLaneEntries = 4, kAcross = kBlock / kLaneEntries, kRowStep = kThreads / kAcross;

using Entries = Vec<double, kLaneEntries>;

// Finishes this block's square. value_at(offset in the sums) gives entries, which are 0 or at least
// 1 in size and have yet to be scaled by 2^exponent and by their lines.
template <class ValueAt>
TILEWRIGHT_DEVICE void finish_square(const Job& job, const Panel& panel, int exponent,
                                     ValueAt value_at) {
  const Square square(panel);
  if (!job.problem.wants(square.row, square.col, kBlock, kBlock) ||
      load(fp64_flag(job, square.row, square.col)) != 0)
    return;
  const int place = thread_index() % kAcross * kLaneEntries;
  Scaling of_b[kLaneEntries];
#pragma unroll
  for (int j = 0; j < kLaneEntries; ++j)
    of_b[j] = load(job.b.scalings + square.col + column_at(place + j));

#pragma unroll 1
  for (int i = thread_index() / kAcross; i < lesser(job.problem.m() - square.row, kBlock);
       i += kRowStep) {
    const Scaling of_a = load(job.a.scalings + square.row + i);
    const Entries values = value_at(square.offset + i * panel.cols + place);
#pragma unroll
    for (int j = 0; j < kLaneEntries; ++j) {
      const int64_t row = square.row + i, col = square.col + column_at(place + j);
      if (of_a.finite && of_b[j].finite && is_wanted(job.problem, row, col))
        finish(job.problem, row, col,
               Power(exponent - of_a.shift - of_b[j].shift).times(values[j]));
    }
  }
}

// ---- Residues (moduli.h). All is exact up to one last rounding.

// Residues in flight. Each is only four bytes, so it takes this many to fill the memory's pipes.
constexpr int kModuliAtOnce = 16;

// Limbs beyond the basis's own are zeros. Residues in [0, p) suit them as well as balanced ones:
// the moduli add up to less than 2^13.
template <int Limbs>
TILEWRIGHT_DEVICE Entries reconstruct(const std::uint8_t* residues, int64_t stride,
                                      const Basis& basis, int count, double inverse) {
  double z[kLaneEntries][Limbs] = {};
#pragma unroll 1
  for (int first = 0; first < count; first += kModuliAtOnce) {
    uint32_t words[kModuliAtOnce];
#pragma unroll
    for (int p = 0; p < kModuliAtOnce; ++p)
      words[p] = first + p < count
                     ? load(reinterpret_cast<const uint32_t*>(residues + (first + p) * stride))
                     : 0;
#pragma unroll
    for (int p = 0; p < kModuliAtOnce; ++p) {
#pragma unroll
      for (int t = 0; t < Limbs; ++t) {
        const double weight = load(&basis.weights[first + p][t]);
#pragma unroll
        for (int j = 0; j < kLaneEntries; ++j)
          z[j][t] = std::fma(static_cast<double>(byte_of(words[p], j)), weight, z[j][t]);
      }
    }
  }

  Entries entries;
#pragma unroll
  for (int j = 0; j < kLaneEntries; ++j) {
    const double q = std::rint(z[j][0] * inverse);
#pragma unroll
    for (int t = 0; t < Limbs; ++t) z[j][t] = std::fma(-q, load(&basis.product[t]), z[j][t]);
#pragma unroll
    for (int t = Limbs - 1; t > 0; --t) {
      const double carry = std::rint(z[j][t] * (1 / kRadix));
      z[j][t] = std::fma(-carry, kRadix, z[j][t]);
      z[j][t - 1] += carry;
    }
    entries[j] = rounded(z[j]);
  }
  return entries;
}

__global__ void __launch_bounds__(kThreads, 2)
    join_residues(const __grid_constant__ Job job, const Panel panel, const std::uint8_t* sums) {
  const int count = load(&job.decision->terms);
  const Basis* chosen = job.candidates.bases + job.candidates.index_of(count);
  auto& basis = shared_as<Basis>();
  static_assert(sizeof(Basis) <= kThreads * sizeof(Bits));
  if (const int i = thread_index(); i * sizeof(Bits) < sizeof(Basis))
    store(reinterpret_cast<Bits*>(&basis) + i, load(reinterpret_cast<const Bits*>(chosen) + i));
  sync_block();

  const double inverse = 1 / load(&basis.product[0]);
  const int limbs = load(&basis.limbs);
  const auto with = [&]<int Limbs>() {
    finish_square(job, panel, (limbs - Limbs) * kLimbBits - load(&basis.padding), [&](int64_t at) {
      return reconstruct<Limbs>(sums + at, panel.entries(), basis, count, inverse);
    });
  };
  if (limbs <= 3) return with.template operator()<3>();  // up to 15 moduli
  if (limbs == 4) return with.template operator()<4>();  // up to 20
  with.template operator()<kMaxLimbs>();
}

// ---- Digits, by Horner's rule from the last diagonal. Every step rounds as it does on a CPU.

template <class Sum>
__global__ void __launch_bounds__(kThreads)
    join_digits(const __grid_constant__ Job job, const Panel panel, const Method method,
                const Sum* sums) {
  // A leading digit is worth its step, or 256^(S - 1).
  const bool classic = method.scheme == EmulationScheme::classic;
  const double worth =
      classic ? leading_step(widest_of(job.a)) * leading_step(widest_of(job.b)) : 1;
  const double ratio = 1 / method.base(), factor = worth * two_to(kLiftBits);
  const int exponent = (classic ? 0 : 16 * (method.terms - 1)) - kLiftBits;
  finish_square(job, panel, exponent, [&](int64_t at) {
    Entries z{};
#pragma unroll 4
    for (int t = method.sums() - 1; t >= 0; --t) {
      const auto diagonal = load<kLaneEntries>(sums + t * panel.entries() + at);
#pragma unroll
      for (int j = 0; j < kLaneEntries; ++j) z[j] = z[j] * ratio + diagonal[j];
    }
#pragma unroll
    for (double& entry : z.values) entry *= factor;
    return z;
  });
}

__global__ void __launch_bounds__(kThreads) finish_zeros(const Problem problem) {
  const int64_t at = int64_t{block_index()} * kThreads + thread_index();
  const int64_t row = at / problem.n(), col = at % problem.n();
  if (is_wanted(problem, row, col)) finish(problem, row, col, 0);
}

}  // namespace

void join(const Job& job, const Panel& panel, const Method& method, const Sums& sums,
          Stream stream) {
  const auto digits = [&]<class Sum>(const Sum* data) {
    launch(join_digits<Sum>, Square::grid(panel, 0), stream, job, panel, method, data);
  };
  if (sums.type == SumType::int32) return digits(static_cast<const int32_t*>(sums.data));
  if (sums.type == SumType::f64) return digits(static_cast<const double*>(sums.data));
  launch(join_residues, Square::grid(panel, sizeof(Basis)), stream, job, panel,
         static_cast<const std::uint8_t*>(sums.data));
}

void scale_c(const Problem& problem, Stream stream) {
  if (problem.beta == 1) return;
  Problem of_zeros = problem;
  of_zeros.alpha = 0;
  launch(finish_zeros, {ceil_div(problem.m() * problem.n(), kThreads), kThreads}, stream, of_zeros);
}

}  // namespace tilewright::emulation::cuda
