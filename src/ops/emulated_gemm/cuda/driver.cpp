// The launches of an emulated product (plan.h):
//
//   measure the lines, and apply the free bound
//   if that was not enough, for each panel: make G, and judge its squares
//   for each panel:
//     for each slice of k: split A and B, and multiply their planes
//     join the sums
//   compute in FP64 what is left
#include "ops/emulated_gemm/cuda/driver.h"

#include <vector>

#include "core/workspace.h"
#include "ops/emulated_gemm/cuda/stages.h"
#include "ops/emulated_gemm/fall_back.h"

namespace tilewright::emulation::cuda {
namespace {

Side take_side(Arena& arena, const Lines& values) {
  const int64_t lines = round_up(values.rows, kBlock);
  return {values,
          arena.take<Extremes>(lines),
          arena.take<Line>(lines),
          arena.take<Scaling>(lines),
          arena.take<unsigned>(lines / kBlock),
          arena.take<double>(1),
          arena.take<Worst>(kMaxAutomaticModuli)};
}

Job take_job(Arena& arena, const Problem& problem, const Candidates& candidates) {
  return {problem,
          take_side(arena, problem.a),
          take_side(arena, problem.b),
          candidates,
          arena.take<Decision>(1),
          arena.take<std::uint8_t>(ceil_div(problem.m(), kBlock) * ceil_div(problem.n(), kBlock))};
}

// With any number of terms from `fewest` to the method's.
Job start_job(const Problem& problem, const Method& method, int fewest, gpu::Call& call) {
  std::vector<ErrorModel> models;
  std::vector<Basis> bases;
  for (int terms = fewest; terms <= method.terms; ++terms) {
    models.emplace_back(Method{method.scheme, terms, method.prune}, problem.k());
    if (method.scheme == EmulationScheme::crt) bases.push_back(basis_of(terms));
  }
  const Candidates candidates{call.upload(models), call.upload(bases),
                              static_cast<int>(models.size())};
  Arena counter;
  take_job(counter, problem, candidates);
  Arena arena(call.zeros<std::byte>(counter.used()));
  const Job job = take_job(arena, problem, candidates);
  if (candidates.count == 1) {
    call.runtime().put(reinterpret_cast<std::byte*>(job.decision),
                       std::as_bytes(std::span(&method.terms, 1)), call.stream());
  }
  return job;
}

class Driver {
 public:
  Driver(const Problem& problem, const EmulatedGemmOptions& options, const Overrides& overrides,
         bool wants_bound, gpu::Call& call)
      : call_(call),
        stream_(call.stream()),
        problem_(problem),
        method_{options.scheme, options.terms.value_or(kMaxAutomaticModuli), options.prune},
        automatic_(!options.terms),
        judges_(automatic_ || wants_bound),
        plan_(make_plan(problem, method_, judges_, call.facts(), overrides)),
        job_(start_job(problem, method_, automatic_ ? 1 : method_.terms, call)),
        a_(call.scratch<std::int8_t>(plan_.rows * plan_.line_bytes)),
        b_(call.scratch<std::int8_t>(plan_.cols * plan_.line_bytes)),
        sums_(call.scratch<std::byte>(plan_.entry_bytes * plan_.rows * plan_.cols)) {
    // Without cuBLAS our kernel gives the same bits.
    std::string why_not;
    if (plan_.cublas) blas_ = gpu::tilewright_cuda_blas(stream_, why_not);
    if (blas_ == nullptr) return;
    constexpr size_t kBytes = gpu::Blas::kWorkspaceBytes;
    queue_ = {stream_, {call.scratch<std::byte>(kBytes), kBytes}};
    if (sum_type() != SumType::int32)
      results_ = call.scratch<int32_t>(int64_t{plan_.rows} * plan_.cols);
  }

  void run() const {
    for (const Side& side : {job_.a, job_.b}) measure(side, is_crt() || judges_, stream_);
    if (judges_) {
      apply_free_bound(job_, stream_);
      for_each_panel([&](const Panel& panel) { judge(panel); });
    }
    scale(job_, stream_);
    int64_t col_in_planes = -1;
    for_each_panel([&](const Panel& panel) {
      emulate(panel, is_sliced() || panel.col != col_in_planes);
      col_in_planes = panel.col;
    });
    fall_back(job_, stream_);
  }

  EmulatedGemmInfo wait_for_info() const {
    Decision decision{};
    call_.runtime().copy(&decision, job_.decision, sizeof decision, stream_);
    call_.runtime().synchronize(stream_);
    const Method chosen{method_.scheme, decision.terms, method_.prune};
    const ErrorModel model(chosen, problem_.k());
    const double bound =
        model.bound(automatic_ && decision.needs_g != 0 ? model.tolerance() : decision.ratio);
    return {chosen.terms, chosen.products(), static_cast<int64_t>(decision.fp64_entries),
            decision.falls_back != 0 ? greater(bound, fp64_error_bound(problem_.k())) : bound};
  }

 private:
  bool is_crt() const { return method_.scheme == EmulationScheme::crt; }
  bool is_sliced() const { return plan_.depth < problem_.k(); }
  SumType sum_type() const {
    return is_crt() ? SumType::residue : is_sliced() ? SumType::f64 : SumType::int32;
  }

  static int piece(int64_t first, int64_t end, int most, int step) {
    return static_cast<int>(round_up(lesser(end - first, most), step));
  }

  // Down the columns, so that B's planes can stay.
  void for_each_panel(const std::function<void(const Panel&)>& visit) const {
    for (int64_t col = 0; col < problem_.n(); col += plan_.cols) {
      for (int64_t row = 0; row < problem_.m(); row += plan_.rows) {
        const Panel panel{row, col, piece(row, problem_.m(), plan_.rows, kBlock),
                          piece(col, problem_.n(), plan_.cols, kBlock)};
        if (problem_.wants(row, col, panel.rows, panel.cols)) visit(panel);
      }
    }
  }

  void judge(const Panel& panel) const {
    const int most = lesser(plan_.depth, kMagnitudeDepth);
    for (int64_t start = 0; start < problem_.k(); start += most) {
      const int depth = piece(start, problem_.k(), most, kRun);
      const Planes a{a_, 2 * depth, depth}, b{b_, 2 * depth, depth};
      split_magnitudes(job_.a, {panel.row, start, panel.rows, depth, false}, job_.decision, a,
                       stream_);
      split_magnitudes(job_.b, {panel.col, start, panel.cols, depth, true}, job_.decision, b,
                       stream_);
      multiply_magnitudes(problem_, panel, {a, b, 2 * depth, 0, 0, 1, &job_.decision->needs_g},
                          {sums_, SumType::f64, start > 0}, stream_);
    }
    apply_g(job_, panel, reinterpret_cast<const double*>(sums_), stream_);
  }

  Products products_of(const Panel& panel, int depth) const {
    const int64_t length = depth, all = method_.terms * length;
    if (is_crt()) {
      return {{a_, length, panel.rows * length},
              {b_, length, panel.cols * length},
              depth,
              0,
              0,
              method_.sums(),
              &job_.decision->terms};
    }
    return {{a_, all, length},
            {b_ + all - length, all, -length},
            depth,
            method_.terms,
            0,
            method_.sums(),
            nullptr};
  }

  void emulate(const Panel& panel, bool splits_b) const {
    for (int64_t start = 0; start < problem_.k(); start += plan_.depth) {
      const int depth = piece(start, problem_.k(), plan_.depth, kRun);
      const Sums sums{sums_, sum_type(), start > 0};
      Products products = products_of(panel, depth);
      split(job_.a, {panel.row, start, panel.rows, depth, false}, method_, job_.decision,
            products.a, stream_);
      if (splits_b)
        split(job_.b, {panel.col, start, panel.cols, depth, true}, method_, job_.decision,
              products.b, stream_);
      // cuBLAS cannot read the decision, so of automatic precision it takes the usual moduli.
      const int for_cublas = blas_ == nullptr ? 0 : automatic_ ? kUsualModuli : products.end;
      for (; products.first < for_cublas; ++products.first)
        multiply_by_cublas(panel, products, sums);
      multiply(problem_, panel, products, sums, stream_);
    }
    join(job_, panel, method_, {sums_, sum_type(), false}, stream_);
  }

  // The first of the products.
  void multiply_by_cublas(const Panel& panel, const Products& products, const Sums& sums) const {
    const auto [a, b, bytes] = products.factors(products.first);
    const auto stride = static_cast<int>(products.a.line_stride);
    int32_t* to = results_ != nullptr
                      ? results_
                      : static_cast<int32_t*>(sums.data) + products.first * panel.entries();
    blas_->gemm(queue_, {panel.rows, panel.cols, bytes}, {a, stride}, {b, stride, true},
                {to, panel.cols});
    if (results_ != nullptr) drain(panel, results_, products.first, sums, stream_);
  }

  gpu::Call& call_;
  gpu::Stream stream_;
  const Problem& problem_;
  Method method_;  // with the most terms that may be chosen
  bool automatic_, judges_;
  Plan plan_;
  Job job_;
  std::int8_t *a_, *b_;  // the planes
  std::byte* sums_;
  gpu::Blas* blas_ = nullptr;
  gpu::Blas::Queue queue_{};
  int32_t* results_ = nullptr;  // of cuBLAS, unless they are the sums themselves
};

}  // namespace

void tilewright_cuda_emulated_gemm(const Problem& problem, const EmulatedGemmOptions& options,
                                   const Overrides& overrides, EmulatedGemmInfo* info,
                                   gpu::Call& call) {
  if (problem.k() == 0 || problem.alpha == 0) return scale_c(problem, call.stream());
  call.check().that(info == nullptr || !call.runtime().is_capturing(call.stream()),
                    "info must not be asked for while a graph is captured: it waits for the GPU");
  const Driver driver(problem, options, overrides, info != nullptr, call);
  driver.run();
  if (info != nullptr) *info = driver.wait_for_info();
}

}  // namespace tilewright::emulation::cuda
