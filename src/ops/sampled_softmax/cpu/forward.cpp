// The forward pass: each position reads its candidates' rows once, from where they lie, while the
// next position's are on their way.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/parallel.h"
#include "core/workspace.h"
#include "ops/sampled_softmax/cpu/backend.h"
#include "simd/denormals.h"

namespace tilewright::sampled_softmax {
namespace {

constexpr int64_t kItemsPerTask = 4096;  // about 100 us of streaming

class ForwardWorker {
 public:
  ForwardWorker(Arena& arena, const Problem& problem, const Backend& backend)
      : problem_(problem),
        backend_(backend),
        padded_(round_up(problem.candidates(), kRowPadding)),
        ids_(arena.take<int32_t>(padded_)),
        next_ids_(arena.take<int32_t>(padded_)),
        weights_(arena.take<float>(padded_)),
        query_(arena.take<float>(backend.width)),
        pull_(arena.take<float>(backend.width)) {}

  // Returns the sum of the chunk's losses.
  double run(int64_t chunk, const float* inverse_lengths,
             const std::optional<MutableArray>& saved) {
    const int64_t begin = chunk * kChunk, end = std::min(problem_.positions(), begin + kChunk);
    const auto temperature = static_cast<float>(problem_.options.temperature);
    double sum = 0;
    read_next(begin);
    for (int64_t n = begin; n < end; ++n) {
      std::swap(ids_, next_ids_);
      read_next(std::min(n + 1, end - 1));
      backend_.stages.unit_row(backend_.h, n, query_);
      const auto [gap, negatives, total] = backend_.stages.score(
          backend_.table, inverse_lengths, temperature,
          {query_, ids_, next_ids_, problem_.candidates(), weights_, saved ? pull_ : nullptr});
      sum += gap == 0 ? std::log1p(negatives) : gap + std::log(total);
      if (saved) {
        auto* row = reinterpret_cast<float*>(saved->at(n));
        std::copy_n(pull_, problem_.dim(), std::copy_n(weights_, problem_.candidates(), row));
      }
    }
    return sum;
  }

 private:
  void read_next(int64_t position) {
    problem_.read_candidates(position, next_ids_);
    std::fill(next_ids_ + problem_.candidates(), next_ids_ + padded_, next_ids_[0]);
  }

  const Problem& problem_;
  const Backend& backend_;
  int padded_;
  int32_t* ids_;
  int32_t* next_ids_;
  float* weights_;
  float* query_;
  float* pull_;
};

}  // namespace

double run_forward(const Problem& problem, const std::optional<MutableArray>& saved,
                   const Context& context) {
  const Backend backend(problem, context);
  if (problem.positions() == 0) return 0;
  const int threads = threads_for(context, problem.flops());
  const Scratch scratch(context, problem.items() * sizeof(float),
                        bytes_for<ForwardWorker>(problem, backend), threads);
  auto* inverse_lengths = scratch.shared().take<float>(problem.items());
  std::vector<double> losses(backend.chunks);  // added in order, whoever computed them
  TaskQueue item_runs(ceil_div(problem.items(), kItemsPerTask)), chunks(backend.chunks);
  parallel(threads, [&](Team team) {
    [[maybe_unused]] const simd::FlushToZero flush;
    item_runs.drain([&](int64_t run) {
      const int64_t first = run * kItemsPerTask;
      backend.stages.inverse_lengths(backend.table, first,
                                     std::min(kItemsPerTask, problem.items() - first),
                                     inverse_lengths + first);
    });
    team.barrier();
    Arena arena = scratch.of_worker(team.worker);
    ForwardWorker worker(arena, problem, backend);
    chunks.drain([&](int64_t chunk) { losses[chunk] = worker.run(chunk, inverse_lengths, saved); });
  });
  return std::accumulate(losses.begin(), losses.end(), 0.0) /
         static_cast<double>(problem.positions());
}

}  // namespace tilewright::sampled_softmax
