#include "ops/moe/plan.h"

#include <algorithm>

#include "ops/moe/layer.h"

namespace tilewright::moe {
namespace {

// Whole register tiles (6 rows) and whole pairs of AMX tiles (32).
constexpr int kMaxRows = 192;
constexpr int kMinRows = 32;

// Enough for the dynamic queue to even out tasks of unequal size.
constexpr int kTasksPerThread = 4;

// With fewer rows, a task would spend longer reading the router than multiplying by it.
constexpr int kMinRoutingTokens = 12;
constexpr int kMaxRoutingTokens = 48;
constexpr int64_t kSplitRouterBytes = 256 << 10;  // 3 us of reading, against 0.5 for a barrier

// Each slab reads all experts' hidden rows again, so wider is better while its sums fit L2.
constexpr int kMaxSlabCols = 512;

}  // namespace

double cost(const Sizes& s) {
  const double tokens = s.tokens, pairs = tokens * s.top_k;
  // A weight costs two operations per row, at a rate that goes by its size, or else the time to
  // read it. At about one flop a byte, waking a second thread pays from 600 KiB.
  const auto product = [&](double weights, double rows, double bytes) {
    return weights * bytes * std::max(rows / 2, 1.0);
  };
  const double used = std::min<double>(s.experts, pairs);
  const double experts =
      product(3.0 * s.dim * s.hidden * used, pairs / std::max(used, 1.0), s.weight_bytes) +
      product(3.0 * s.dim * s.shared_hidden, tokens, s.weight_bytes);
  return (s.routes ? product(1.0 * s.dim * s.experts, tokens, 4) : 0) +
         (s.runs_experts ? experts : 0);
}

bool works_apart(const Sizes& s, const Cpu& cpu, int threads) {
  // Weights of a few times L2 come from L3, fast enough to hide behind two tiles of rows.
  const double bytes =
      3.0 * s.dim * (1.0 * s.hidden * s.experts + s.shared_hidden) * s.weight_bytes;
  return threads > 1 && bytes <= 4.0 * static_cast<double>(cpu.l2_bytes) &&
         int64_t{s.tokens} * s.top_k >= int64_t{12} * s.experts * threads;
}

Plan plan(const Sizes& s, const Cpu& cpu, int threads) {
  Plan plan{};
  plan.min_tasks = threads == 1 ? 1 : kTasksPerThread * threads;

  const int share = round_up(ceil_div(s.tokens, plan.min_tasks), kMinRoutingTokens);
  plan.routing_tokens = std::min(s.tokens, std::min(share, kMaxRoutingTokens));
  plan.splits_router = s.routes && threads > 1 && s.tokens <= kMinRoutingTokens &&
                       int64_t{4} * s.dim * s.experts >= kSplitRouterBytes;

  // The rows are read again for every panel of weights, so they take a quarter of L2 at most.
  const auto fitting = static_cast<int>(round_down(cpu.l2_bytes / 4 / s.row_bytes, kMinRows));
  plan.rows = std::min(std::clamp(fitting, kMinRows, kMaxRows), s.tokens);

  // Cutting the tokens reads the weights again, so it comes last: when the narrowest slab's sums
  // overflow half of L2, or there are fewer slabs than threads.
  const int64_t sums = cpu.l2_bytes / 2 / 4;
  const int runs = ceil_div(s.dim, kRun);
  const int widest =
      static_cast<int>(std::clamp<int64_t>(sums / s.tokens / kRun, 1, kMaxSlabCols / kRun));
  const int slabs = std::min(runs, round_up(ceil_div(runs, widest), threads));
  plan.slab_cols = ceil_div(runs, slabs) * kRun;
  const auto cuts =
      std::max<int64_t>(ceil_div(int64_t{s.tokens} * plan.slab_cols, sums), threads / slabs);
  plan.slab_tokens = static_cast<int>(ceil_div<int64_t>(s.tokens, cuts));
  return plan;
}

}  // namespace tilewright::moe
