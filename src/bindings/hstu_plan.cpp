// The forward planner, for `tilewright hstu plan`. The Python side has checked the numbers.
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/arrays.h"
#include "matrix/kernel.h"
#include "ops/hstu/plan.h"

namespace tilewright::bindings {
namespace {

hstu::Geometry read_geometry(const nb::dict& given) {
  hstu::Geometry geometry;
  std::vector<int> lengths, targets;
  read_option(given, "lengths", lengths);
  read_option(given, "targets", targets);
  for (size_t b = 0; b < lengths.size(); ++b) {
    geometry.sequences.push_back(
        {.queries = lengths[b], .length = lengths[b], .targets = targets.at(b)});
  }
  read_option(given, "heads", geometry.heads);
  read_option(given, "head_dim", geometry.qk_dim);
  read_option(given, "head_dim", geometry.v_dim);
  read_option(given, "causal", geometry.rule.meta.causal);
  read_option(given, "max_attn_len", geometry.rule.meta.window);
  return geometry;
}

hstu::PlanRequest read_plan_request(const nb::dict& given) {
  const int workers = nb::cast<int>(given["workers"]);
  if (nb::cast<bool>(given["ascend"])) return {hstu::Machine::ascend_910b(), 2, workers};
  const matrix::Kernel kernel(dtype_named(nb::cast<std::string_view>(given["dtype"])),
                              active_isa());
  return {hstu::Machine::of(this_cpu()), size_of(kernel.operand()), workers};
}

nb::dict plan(const nb::dict& given) {
  const hstu::Geometry geometry = read_geometry(given);
  hstu::PlanRequest request = read_plan_request(given);
  nb::dict result;
  nb::list candidates, schedules;
  const auto footprint =
      hstu::Footprint::forward(geometry.qk_dim, geometry.v_dim, request.element_bytes);
  for (const hstu::Tile& tile : hstu::rank_tiles(request.machine, footprint)) {
    candidates.append(nb::make_tuple(tile.pinned, tile.streamed, tile.bytes, tile.intensity));
  }
  for (const Scheduler scheduler :
       {Scheduler::per_head, Scheduler::even_split, Scheduler::round_robin, Scheduler::dynamic}) {
    request.scheduler = scheduler;
    const hstu::ForwardPlan forward = hstu::plan_forward(geometry, request);
    std::vector<int64_t> loads(request.workers);
    int largest = 0;
    for (const hstu::Task& task : forward.schedule.tasks()) {
      loads[task.worker] += task.cost;
      largest = std::max(largest, task.cost);
    }
    schedules.append(loads);
    // The tiles and tasks are the same for every scheduler.
    result["tile"] = nb::make_tuple(forward.tiling.queries, forward.tiling.keys);
    result["block"] = nb::make_tuple(forward.tiling.block.rows, forward.tiling.block.cols);
    result["tasks"] = forward.schedule.tasks().size();
    result["largest_task"] = largest;
  }
  result["candidates"] = candidates;
  result["loads"] = schedules;
  return result;
}

}  // namespace

void bind_hstu_plan(nb::module_& module) { module.def("hstu_plan", plan); }

}  // namespace tilewright::bindings
