// The entry points: validate, then run.
#include "tilewright/sampled_softmax.h"

#include <atomic>
#include <limits>

#include "core/check.h"
#include "core/parallel.h"
#include "ops/sampled_softmax/problem.h"

namespace tilewright {
namespace sampled_softmax {
namespace {

constexpr Checker check("sampled_softmax_loss");

// Ids become 32-bit, and a chunk of positions counts its candidates in an int.
constexpr int64_t kMaxItems = std::numeric_limits<int32_t>::max();
constexpr int64_t kMaxNegatives = 1 << 22;
constexpr int64_t kMaxDim = 1 << 16;

// Calls visit(j, id) for one row of negatives, with the type chosen outside the loop.
void for_each_negative(const Array& negatives, int64_t position, const auto& visit) {
  const int64_t count = negatives.shape[1], stride = negatives.strides[1];
  const auto run = [&](const auto* ids) {
    for (int64_t j = 0; j < count; ++j) visit(j, int64_t{ids[j * stride]});
  };
  const void* row = negatives.at(position);
  if (negatives.dtype == DType::i32) return run(static_cast<const int32_t*>(row));
  run(static_cast<const int64_t*>(row));
}

// There are millions of ids, so the threads look for a bad one, and only then is it named.
void check_ids(const Problem& problem, const Context& context) {
  const auto items = static_cast<uint64_t>(problem.items());
  const auto in_table = [items](int64_t id) { return static_cast<uint64_t>(id) < items; };
  const int64_t positions = problem.positions();
  std::atomic<bool> all_in_table = true;
  parallel(threads_for(context, problem.flops()), [&](Team team) {
    bool good = true;
    const auto [first, end] = team.share(positions);
    for (int64_t n = first; n < end; ++n) {
      good &= in_table(problem.positives.integer(n));
      for_each_negative(problem.negatives, n, [&](int64_t, int64_t id) { good &= in_table(id); });
    }
    if (!good) all_in_table = false;
  });
  for (int64_t n = 0; !all_in_table && n < positions; ++n) {
    const auto require = [&](int64_t id, const auto&... name) {
      check.that(in_table(id), name..., "] must be in [0, ", items, "), the rows of table, got ",
                 id);
    };
    require(problem.positives.integer(n), "positives[", n);
    for_each_negative(problem.negatives, n,
                      [&](int64_t j, int64_t id) { require(id, "negatives[", n, ", ", j); });
  }
}

Problem validate(const SampledSoftmaxInputs& in, const SampledSoftmaxOptions& options,
                 const Context& context) {
  const Array h = check.input("h", in.h, kFloats, {{"N"}, {"E"}});
  const Problem problem{h, check.input("table", in.table, kFloats, {{"items"}, {"E", h.shape[1]}}),
                        check.integers("positives", in.positives, {{"N", h.shape[0]}}),
                        check.integers("negatives", in.negatives, {{"N", h.shape[0]}, {"M"}}),
                        options};
  check.that(h.shape[1] >= 1 && h.shape[1] <= kMaxDim, "h must have E in [1, ", kMaxDim,
             "], got shape ", h.shape);
  check.that(problem.items() <= kMaxItems, "table must have at most ", kMaxItems,
             " rows, got shape ", problem.table.shape);
  check.that(problem.negatives.shape[1] <= kMaxNegatives, "negatives must have M of at most ",
             kMaxNegatives, ", got shape ", problem.negatives.shape);
  check.that(options.temperature >= 1e-30 && options.temperature <= 1e30,
             "temperature must be positive and finite, got ", options.temperature);
  check_ids(problem, context);
  return problem;
}

Axis saved_width(const Problem& problem) {
  return {"1 + M + E", problem.candidates() + problem.dim()};
}

}  // namespace

void Problem::read_candidates(int64_t position, int32_t* ids) const {
  ids[0] = static_cast<int32_t>(positives.integer(position));
  for_each_negative(negatives, position,
                    [ids](int64_t j, int64_t id) { ids[1 + j] = static_cast<int32_t>(id); });
}

}  // namespace sampled_softmax

void sampled_softmax_loss(const SampledSoftmaxInputs& inputs, const SampledSoftmaxOutputs& outputs,
                          const SampledSoftmaxOptions& options, const Context& context) {
  using namespace sampled_softmax;
  const Problem problem = validate(inputs, options, context);
  const MutableArray loss = check.output("loss", outputs.loss, {DType::f32}, {});
  std::optional<MutableArray> saved;
  if (outputs.saved) {
    saved = check.output("saved", *outputs.saved, {DType::f32},
                         {{"N", problem.positions()}, saved_width(problem)});
  }
  loss.set(run_forward(problem, saved, context));
}

void sampled_softmax_loss_backward(const SampledSoftmaxBackwardInputs& inputs,
                                   const SampledSoftmaxGradients& gradients,
                                   const SampledSoftmaxOptions& options, const Context& context) {
  using namespace sampled_softmax;
  const Problem problem = validate(inputs.forward, options, context);
  const Array saved = check.input("saved", inputs.saved, {DType::f32},
                                  {{"N", problem.positions()}, saved_width(problem)});
  std::optional<MutableArray> dh, dtable;
  if (gradients.dh) dh = check.output_like("dh", *gradients.dh, problem.h);
  if (gradients.dtable) dtable = check.output_like("dtable", *gradients.dtable, problem.table);
  run_backward(problem, saved, inputs.dloss, dh, dtable, context);
}

}  // namespace tilewright
