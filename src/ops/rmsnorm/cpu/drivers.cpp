// Both passes: each worker makes its own factors, which costs a third of a row and saves a barrier,
// and then takes a share of the rows.
#include <algorithm>

#include "core/cpu.h"
#include "core/dispatch.h"
#include "core/parallel.h"
#include "core/workspace.h"
#include "ops/rmsnorm/cpu/stages.h"
#include "ops/rmsnorm/problem.h"
#include "ops/rmsnorm/runs.h"

namespace tilewright::norm {
namespace {

// An element of the forward pass takes as long as this many flops of a matrix product.
constexpr double kFlopsPerElement = 8;

// dweight is summed by parts that depend on the shape alone. A part has enough rows that its sums
// add little traffic, and there are enough parts for a large machine.
constexpr int64_t kMinPartRows = 32;
constexpr int64_t kMaxParts = 256;

// Of dweight, per task: whole cache lines of any type.
constexpr int kColumnsPerTask = 256;

// A usual last-level cache. After a smaller call, the next operator finds y in it.
constexpr int64_t kCacheBytes = int64_t{32} << 20;

// One worker's memory.
struct Buffers {
  Buffers(Arena& arena, int width, int scratch_floats)
      : factors(arena.take<float>(width)), scratch(arena.take<float>(scratch_floats)) {}

  float* factors;
  float* scratch;
};

Norm prepare(const Problem& problem, const ForwardStages& stages, float* factors) {
  const auto& [x, residual, weight, gate, options] = problem;
  stages.make_factors(weight ? weight->data : nullptr, weight ? weight->dtype : x.dtype,
                      problem.width(), static_cast<float>(options.weight_offset), factors);
  const bool llama = options.rounding == RmsNormRounding::llama;
  return {.width = problem.width(),
          .eps = static_cast<float>(options.eps),
          .factors = factors,
          .dtype = x.dtype,
          .gate_dtype = gate ? gate->dtype : x.dtype,
          .round_steps = llama,
          .round_product = llama && weight && weight->dtype == x.dtype};
}

// A plain store first reads its line from memory, which is wasted unless y is an input anyway.
bool should_bypass_cache(const Problem& problem, const Outputs& out, int64_t rows) {
  const auto is_y = [&](const std::optional<Array>& a) { return a && a->data == out.y.data; };
  const int tensors = problem.residual ? 4 : problem.gate ? 3 : 2;
  return rows * problem.width() * size_of(out.y.dtype) * tensors > kCacheBytes &&
         !is_y(problem.x) && !is_y(problem.residual) && !is_y(problem.gate);
}

int threads_for_rows(const Context& context, int64_t rows, int width, int64_t tasks) {
  const int wanted = threads_for(context, kFlopsPerElement * static_cast<double>(rows) * width);
  return static_cast<int>(std::clamp<int64_t>(tasks, 1, wanted));
}

}  // namespace

void run_forward(const Problem& problem, const Outputs& out, const Context& context) {
  const auto& stages = table_for_bf16<ForwardStages>(isa_for(context));
  const Runs runs(problem.x, problem.residual, problem.gate, out.y, out.residual_out);
  const int64_t rows = runs.rows();
  const int width = problem.width(), floats = forward_scratch_floats(width);
  const int threads = threads_for_rows(context, rows, width, rows);
  if (rows == 0) return;
  const Scratch scratch(context, 0, bytes_for<Buffers>(width, floats), threads);
  parallel(threads, [&](Team team) {
    Arena arena = scratch.of_worker(team.worker);
    const Buffers buffers(arena, width, floats);
    Norm norm = prepare(problem, stages, buffers.factors);
    norm.bypass_cache = should_bypass_cache(problem, out, rows);
    // Equal shares, as torch cuts its element-wise operators: rows are then in this core's cache.
    const auto [first, end] = team.share(rows);
    runs.for_each(first, end, [&](const Run& run) {
      stages.normalize(norm,
                       {run.count, run.of(problem.x), run.of(out.y), run.of(problem.residual),
                        run.of(out.residual_out), run.of(problem.gate)},
                       buffers.scratch);
    });
  });
}

void run_backward(const Problem& problem, const Gradients& d, const Context& context) {
  const Isa isa = isa_for(context);
  const auto& stages = table_for_bf16<BackwardStages>(isa);
  const Runs runs(problem.x, problem.residual, problem.gate, d.dy, d.dresidual_out, d.dx, d.dgate);
  const int width = problem.width(), floats = backward_scratch_floats(width);
  const int64_t rows = runs.rows(), pitch = padded(width);
  const int64_t part_rows = std::max(kMinPartRows, ceil_div(rows, kMaxParts));
  const int64_t parts = ceil_div(rows, part_rows);
  const int threads = threads_for_rows(context, rows, width, parts);
  const Scratch scratch(context, parts * pitch * sizeof(float), bytes_for<Buffers>(width, floats),
                        threads);
  auto* sums = scratch.shared().take<float>(parts * pitch);
  TaskQueue columns(d.dweight ? ceil_div(width, kColumnsPerTask) : 0);
  parallel(threads, [&](Team team) {
    Arena arena = scratch.of_worker(team.worker);
    const Buffers buffers(arena, width, floats);
    const Norm norm = prepare(problem, table_for_bf16<ForwardStages>(isa), buffers.factors);
    const auto [begin, end] = team.share(parts);
    for (int64_t part = begin; part < end; ++part) {
      float* sum = sums + part * pitch;
      std::fill_n(sum, pitch, 0.0F);
      runs.for_each(part * part_rows, std::min(rows, (part + 1) * part_rows), [&](const Run& run) {
        stages.differentiate(
            norm,
            {run.count, run.of(problem.x), run.of(problem.residual), run.of(problem.gate),
             run.of(d.dy), run.of(d.dresidual_out), run.of(d.dx), run.of(d.dgate)},
            sum, buffers.scratch);
      });
    }
    team.barrier();
    columns.drain([&](int64_t task) {
      const int first = static_cast<int>(task) * kColumnsPerTask;
      const Rows from{reinterpret_cast<std::byte*>(sums + first), pitch * size_of(DType::f32)};
      stages.add_up(from, parts, std::min(kColumnsPerTask, width - first), d.dweight->dtype,
                    d.dweight->at(first));
    });
  });
}

}  // namespace tilewright::norm
