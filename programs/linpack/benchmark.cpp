#include "linpack/benchmark.h"

#include <cmath>

#include "common/node.h"
#include "common/program.h"
#include "linpack/refine.h"

namespace tilewright::linpack {
namespace {

// The program, MPI's buffers, and the products' packed operands.
constexpr double kOverheadBytes = 64 << 20;

class Attempt {
 public:
  Attempt(const Run& run, const Method& method, const Compute& compute, const Communicator& ranks,
          std::byte* memory, const Progress& progress)
      : method_(method),
        compute_(compute),
        grid_(run, ranks),
        system_(grid_, compute),
        memory_(memory),
        progress_(progress),
        outcome_{run} {}

  Result perform() {
    if (method_.mixed) {
      const Storage<float> singles = lay_out<float>();
      time([&] {
        if (!solve_mixed(singles)) solve(filled(lay_out<double>()));
      });
    } else {
      const Storage<double> doubles = filled(lay_out<double>());
      time([&] { solve(doubles); });
    }
    check();
    outcome_.threads = grid_.all.reduced(compute_.threads, MPI_MIN);
    outcome_.peak_bytes = grid_.all.reduced(program::peak_memory(), MPI_MAX);
    return {outcome_, x_};
  }

 private:
  // Touches all of it: page faults are not part of the benchmark. The threads touch the rows that
  // they will fill, which spreads the matrix over their NUMA nodes.
  template <class T>
  Storage<T> lay_out() const {
    Arena arena(memory_);
    const Storage<T> storage(arena, grid_, outcome_.run.variant.depth);
    std::fill_n(storage.panels, storage.slots * Panel<T>::capacity(grid_), 0);
    std::fill_n(storage.swaps, RowSwapper<T>::capacity(grid_), 0);
    const Strided<T> a = storage.matrix;
    Arithmetic<T>(compute_).share(a.rows, kFlopsPerMove * a.rows * a.cols, [&](Range rows) {
      std::fill_n(&a(rows.first, 0), rows.size() * a.row_stride, 0);
    });
    return storage;
  }

  template <class T>
  Storage<T> filled(const Storage<T>& storage) const {
    system_.fill(storage.matrix);
    return storage;
  }

  void time(const auto& work) {
    MPI_Barrier(grid_.all);
    outcome_.start = std::time(nullptr);
    const double start = MPI_Wtime();
    work();
    outcome_.seconds = grid_.all.reduced(MPI_Wtime() - start, MPI_MAX);
    outcome_.end = std::time(nullptr);
    auto& [panel, wait, swap, solve, update, substitute] = outcome_.phases;
    for (double* phase : {&panel, &wait, &swap, &solve, &update, &substitute}) {
      *phase = grid_.all.reduced(*phase, MPI_SUM) / grid_.all.size();
    }
  }

  void solve(const Storage<double>& storage) {
    Lu<double> lu(grid_, outcome_.run.variant, compute_, storage, false, outcome_.phases);
    outcome_.singular = !lu.factor(progress_);
    x_ = outcome_.singular ? Vector(grid_.n, std::nan("")) : lu.solution();
  }

  // Making the FP32 matrix is timed, since it stands for rounding a given FP64 one.
  bool solve_mixed(const Storage<float>& storage) {
    Lu<float> lu(grid_, outcome_.run.variant, compute_, filled(storage), true, outcome_.phases);
    outcome_.refinement = Refinement{};
    if (!lu.factor(progress_)) return false;
    const std::vector<float> rough = lu.solution();
    x_.assign(rough.begin(), rough.end());
    const double goal =
        method_.checks() ? std::min(method_.threshold, kUsualThreshold) : kUsualThreshold;
    outcome_.refinement = refine(x_, system_, lu, goal, grid_);
    return outcome_.refinement->converged;
  }

  void check() {
    outcome_.verdict = outcome_.singular ? Verdict::failed : Verdict::unchecked;
    if (!method_.checks()) return;
    Norms& norms = outcome_.norms;
    norms = {.residual_max = max_norm(system_.residual(x_)),
             .a_max = system_.max_row_sum(),
             .a_one = system_.max_column_sum(),
             .x_max = max_norm(x_),
             .b_max = max_norm(system_.b())};
    for (const double value : x_) norms.x_one += std::abs(value);
    outcome_.residual = scaled_residual(norms, grid_.n);
    outcome_.verdict = outcome_.residual < method_.threshold ? Verdict::passed : Verdict::failed;
  }

  const Method& method_;
  const Compute& compute_;
  Grid grid_;
  System system_;
  std::byte* memory_;
  const Progress& progress_;
  Outcome outcome_;
  Vector x_;
};

size_t storage_bytes(const Run& run, int rank) {
  const Layout layout = layout_of(run, rank);
  // With a tiny matrix, padding can make the FP32 arrays the larger.
  return std::max(bytes_for<Storage<double>>(layout, run.variant.depth),
                  bytes_for<Storage<float>>(layout, run.variant.depth));
}

}  // namespace

double footprint(const Run& run, int rank) {
  const double n = static_cast<double>(run.n);
  // Beyond this, counting in integers could overflow, and no machine has the memory anyway.
  if (n > 1e8) return sizeof(double) * n * n / static_cast<double>(run.grid.size());
  return static_cast<double>(storage_bytes(run, rank)) + kRefinementVectors * sizeof(double) * n +
         kOverheadBytes;
}

Result perform(const Run& run, const Method& method, const Compute& compute,
               const Communicator& ranks, const Progress& progress) {
  Workspace workspace;
  std::byte* memory = nullptr;
  try {
    program::together(ranks, [&] { memory = workspace.reserve(storage_bytes(run, ranks.rank())); });
  } catch (const program::Failure&) {
    return {{run}, {}};
  }
  return Attempt(run, method, compute, ranks, memory, progress).perform();
}

}  // namespace tilewright::linpack
