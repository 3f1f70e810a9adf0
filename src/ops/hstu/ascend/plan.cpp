#include "ops/hstu/ascend/plan.h"

#include <algorithm>
#include <utility>

namespace tilewright::hstu::npu {
namespace {

constexpr int kOperandElementBytes = 2, kSumBytes = 4;

// Two tiles, so that one loads while the other is in use. And at least one block more than the
// steps that may still read L1 when a load starts: the lead, and the turn before.
int slots_for(int tile_blocks) { return std::max(2 * tile_blocks, kLead + 2); }

}  // namespace

Plan plan_pass(Pass pass, const Geometry& geometry, const HstuOptions& options, int groups,
               const Settings& settings) {
  Geometry on_chip = geometry;
  on_chip.qk_dim = round_up(geometry.qk_dim, ascend::kFractalSide);
  on_chip.v_dim = round_up(geometry.v_dim, ascend::kFractalSide);
  const PlanRequest request{Machine::ascend_910b(), kOperandElementBytes, groups, options.scheduler,
                            options.tuning};
  const bool forward = pass == Pass::forward;
  auto [tiling, schedule] = [&]() -> std::pair<Tiling, Schedule> {
    if (forward) {
      ForwardPlan plan = plan_forward(on_chip, request);
      return {plan.tiling, std::move(plan.schedule)};
    }
    BackwardPlan plan = plan_backward(on_chip, request, {.over_heads = pass == Pass::shared_bias});
    return {plan.tiling, std::move(plan.key_tasks)};
  }();

  const auto [rows, columns] = tiling.block;
  const int query_blocks = tiling.queries / rows, key_blocks = tiling.keys / columns;
  const int planes = forward ? 1 : 2;
  const int sums = forward ? rows * on_chip.v_dim : columns * (on_chip.qk_dim + on_chip.v_dim);
  const Layout layout{
      .block_queries = rows,
      .block_keys = columns,
      .query_slots = slots_for(query_blocks),
      .key_slots = slots_for(key_blocks),
      .lead = settings.techniques.ring ? kLead : 0,
      .planes = planes,
      .slot_bytes = planes * rows * columns * (kSumBytes + kOperandElementBytes) + sums * kSumBytes,
      .nz = settings.techniques.nz,
      .reuse = options.tuning.reuse_operands};
  return {
      .pinned = forward ? Pinned::queries : Pinned::keys,
      .pinned_blocks = forward ? query_blocks : key_blocks,
      .streamed_blocks = forward ? key_blocks : query_blocks,
      .most_pinned_blocks = static_cast<int>(request.machine.pinned_sum_bytes / kSumBytes / sums),
      .schedule = std::move(schedule),
      .layout = layout,
      .groups = groups,
      .tuning = forward ? options.tuning : HstuTuning{},
      .settings = settings};
}

}  // namespace tilewright::hstu::npu
