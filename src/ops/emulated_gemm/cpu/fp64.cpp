#include "ops/emulated_gemm/cpu/fp64.h"

#include <span>

#include "ops/emulated_gemm/fall_back.h"

namespace tilewright::emulation {

int64_t multiply_in_fp64(const Fp64Stages& stages, const Problem& problem, const Operands& operands,
                         int64_t row, int64_t col, bool all, double* entries) {
  const auto a = std::span(operands.a.lines).subspan(row, lesser(problem.m() - row, kBlock));
  const auto b = std::span(operands.b.lines).subspan(col, lesser(problem.n() - col, kBlock));
  if (!all && std::ranges::all_of(a, &Line::finite) && std::ranges::all_of(b, &Line::finite))
    return 0;

  alignas(kCacheLine) double sums[kBlock * kBlock];
  stages.multiply(problem.a.block(row, 0, std::ssize(a), problem.k()),
                  problem.b.block(col, 0, std::ssize(b), problem.k()), chain_for(problem.k()),
                  sums);
  int64_t count = 0;
  for (int i = 0; i < std::ssize(a); ++i) {
    for (int j = 0; j < std::ssize(b); ++j) {
      const bool finite = a[i].finite && b[j].finite;
      if ((finite && !all) || !problem.wants(row + i, col + j)) continue;
      entries[i * kBlock + j] = settled(sums[i * kBlock + j], a[i], b[j], [&] {
        return dot_at_any_scale([&](int64_t l) { return problem.a(row + i, l); },
                                [&](int64_t l) { return problem.b(col + j, l); }, problem.k());
      });
      ++count;
    }
  }
  return count;
}

}  // namespace tilewright::emulation
