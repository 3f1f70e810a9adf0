// One rank's matrix operations, on its threads and with the products that --gemm chose.
#pragma once

#include <functional>

#include "core/cpu.h"
#include "core/dispatch.h"
#include "core/parallel.h"
#include "linpack/blas.h"
#include "linpack/run.h"
#include "linpack/stages.h"

namespace tilewright::linpack {

// Moves messages along, and says whether any are still under way.
using Poll = std::function<bool()>;

struct Compute {
  Gemm gemm = Gemm::native;
  const Blas* blas = nullptr;  // for Gemm::blas
  int threads = 1;             // in all, whether they are ours or the BLAS's
  Context context = {};
};

template <class T>
class Arithmetic {
 public:
  explicit Arithmetic(const Compute& compute)
      : stages(table_for_width<Stages<T>>(isa_for(compute.context))), compute_(compute) {}

  // c -= a b within a panel, where all three are column-major.
  void subtract(Strided<const T> a, Strided<const T> b, Strided<T> c) const;
  // c -= l u in the trailing matrix, calling `poll` now and then until it returns false.
  void update(Strided<const T> l, Strided<const T> u, Strided<T> c, const Poll& poll) const;
  // b = l^-1 b, for the unit lower triangle of l.
  void solve(Strided<const T> l, Strided<T> b) const;
  // y += a x, for a row-major a.
  void add_product(Strided<const T> a, const T* x, T* y) const;
  // to = from, between a row-major and a column-major matrix.
  void transpose(Strided<const T> from, Strided<T> to) const;

  // Calls visit(range) on each thread, with its share of `count` things that cost `flops` in all.
  // Shares start at multiples of kGrain, so that no sum's order depends on the threads.
  void share(int64_t count, double flops, const auto& visit) const {
    parallel(threads_for(compute_.context, flops), [&](Team team) {
      const auto [first, end] = team.share(ceil_div(count, kGrain));
      if (first < end) visit(Range{first * kGrain, std::min(end * kGrain, count)});
    });
  }

  const Stages<T>& stages;

 private:
  static constexpr int64_t kGrain = 64;  // whole cache lines and register tiles

  Compute compute_;
};

// In the time that it moves one value to or from memory, a core does about this many flops.
inline constexpr double kFlopsPerMove = 32;

}  // namespace tilewright::linpack
