// The host's side of a call on a GPU: refuse, choose a kernel, take scratch, launch.
#include "ops/hstu/cuda/entry.h"
#include "ops/hstu/cuda/kernels.cuh"
#include "ops/hstu/cuda/query_sums.cuh"
#include "ops/hstu/cuda/staging.cuh"
#include "ops/hstu/dropout.h"
#include "ops/hstu/time_buckets.h"

namespace tilewright::hstu::cuda {
namespace {

Variant variant_for(const Problem& problem) {
  const Checker& check = problem.check;
  constexpr auto kUnsupported = Error::Kind::unsupported;
  if (problem.q.dtype == DType::f32) {
    check.fail(kUnsupported, "q must be bfloat16 or float16 on a GPU, got float32");
  }
  const int widest = greater(problem.qk_dim, problem.v_dim);
  if (widest > kWideHead) {
    check.fail(kUnsupported, widest == problem.qk_dim ? "q" : "v",
               " must have a head size of at most ", kWideHead, " on a GPU, got ", widest);
  }
  if (problem.pages && widest % kVector<BFloat16> != 0) {
    check.fail(kUnsupported, "kv_cache must have a head size that is a multiple of ",
               kVector<BFloat16>, " on a GPU, got ", widest);
  }
  return {problem.q.dtype, widest > kNarrowHead ? kWideHead : kNarrowHead,
          problem.rab || problem.time};
}

// The last two axes.
IntegerRows integer_rows(const Array& array) {
  const int axis = array.shape.size() - 2;
  return {column_of(array), array.strides[axis], static_cast<int>(array.shape[axis])};
}

PagedRows locate_pages(const Problem& problem, const Call& call) {
  if (!problem.pages) return {};
  const Array& cache = problem.pages->cache;
  call.require_aligned("kv_cache", cache);
  return {problem.batch.pages,
          {cache.data, cache.strides[2], cache.strides[3], problem.qk_dim},
          cache.strides[0],
          cache.strides[1]};
}

Biases locate_biases(const Problem& problem, Call& call) {
  Biases biases{};
  if (const auto& rab = problem.rab) {
    biases.dense = {rab->data, rab->strides[0], rab->shape[1] == 1 ? 0 : rab->strides[1],
                    rab->strides[2]};
    biases.dense_is_aligned = is_aligned(*rab);
  }
  if (const auto& time = problem.time) {
    static const auto kLastDistances = [] {
      std::vector<uint64_t> distances(kTimeBuckets);
      for (int bucket = 0; bucket < kTimeBuckets; ++bucket)
        distances[bucket] = last_distance(bucket);
      return distances;
    }();
    biases.timestamps = integer_rows(time->timestamps);
    biases.ts_w = column_of(time->ts_w);
    biases.pos_w = column_of(time->pos_w);
    biases.max_seq_len = problem.max_seq_len;
    biases.last_bucket = static_cast<int>(lesser(time->ts_w.shape[0], kTimeBuckets) - 1);
    biases.last_distances = call.upload(kLastDistances);
  }
  return biases;
}

Arguments locate_inputs(const Problem& problem, Staging& staging, Call& call) {
  const hstu::MaskRule& rule = problem.rule;
  const auto least_kept = std::ceil(static_cast<float>(problem.dropout_p * kDropoutDraws));
  return {.q = staging.input("q", problem.q),
          .k = staging.input("k", problem.k),
          .v = staging.input("v", problem.v),
          .pages = locate_pages(problem, call),
          .rule = {rule.meta, rule.fbgemm,
                   rule.func ? std::optional(integer_rows(*rule.func)) : std::nullopt},
          .biases = locate_biases(problem, call),
          .dropout = {problem.dropout_seed, static_cast<uint32_t>(least_kept)},
          .heads = problem.heads,
          .alpha = static_cast<float>(problem.alpha),
          .scale =
              static_cast<float>((problem.attn_scale ? 1 : problem.scale) * problem.dropout_gain()),
          .attn_scale = problem.attn_scale ? column_of(*problem.attn_scale) : Column{}};
}

BiasSums locate_bias_sums(const Problem& problem, const Gradients& out, Staging& staging,
                          Call& call) {
  BiasSums sums{};
  if (const auto& drab = out.drab; drab && drab->shape[1] < problem.heads) {
    const int64_t n = problem.max_seq_len;
    sums.dense = {reinterpret_cast<std::byte*>(staging.sums_for<float>(*drab)), n * n, 0, n};
  } else if (drab) {
    staging.sparse_output(*drab);
    // A single head's stride is arbitrary, and 0 would mean f32 sums.
    sums.dense = {drab->data, drab->strides[0], problem.heads == 1 ? 1 : drab->strides[1],
                  drab->strides[2]};
  }
  if (out.has_time()) {
    const auto table = [&](const std::optional<MutableArray>& wanted, const Array& weights) {
      return wanted ? staging.sums_for<double>(*wanted) : call.zeros<double>(weights.shape[0]);
    };
    sums.by_bucket = table(out.d_ts_w, problem.time->ts_w);
    sums.by_offset = table(out.d_pos_w, problem.time->pos_w);
  }
  return sums;
}

template <class Outputs>
Plan plan_for(const Kernel<Outputs>& kernel, const Problem& problem, const Arguments& in,
              Pinned pinned, Scheduler scheduler, Call& call) {
  const int resident =
      resident_blocks(kernel.entry, kernel.threads(), kernel.shared_bytes, call.facts());
  return make_plan(call, problem.batch, in, kernel.tiling, pinned, scheduler, resident);
}

template <class Outputs>
void start(const Kernel<Outputs>& kernel, const Arguments& in, const Plan& plan, const Outputs& out,
           const Call& call) {
  launch(kernel.entry, {plan.workers, kernel.threads(), kernel.shared_bytes}, call.stream(), in,
         plan, out);
}

void run_forward(const Problem& problem, const MutableArray& result, Scheduler scheduler,
                 Call& call) {
  const auto kernel = forward_kernel(variant_for(problem));
  Staging staging(call, problem);
  const Arguments in = locate_inputs(problem, staging, call);
  const MutableRows out = staging.output("out", result);
  const Plan plan = plan_for(kernel, problem, in, Pinned::queries, scheduler, call);

  staging.before_kernel();
  start(kernel, in, plan, out, call);
  staging.after_kernel(&plan.counters->faults);
}

void run_backward(const Problem& problem, const Gradients& gradients, Scheduler scheduler,
                  Call& call) {
  Variant variant = variant_for(problem);
  const bool scales_queries = problem.attn_scale && column_of(*problem.attn_scale).stride != 0;
  variant.general |=
      scales_queries || backward_kernel(variant).shared_bytes > call.facts().shared_bytes;
  const auto kernel = backward_kernel(variant);
  Staging staging(call, problem);
  const Arguments in = locate_inputs(problem, staging, call);
  const Rows dout = staging.gradient(gradients.dout);
  const MutableRows dq = staging.output("dq", gradients.dq);
  BackwardArguments out{dout, staging.output("dk", gradients.dk),
                        staging.output("dv", gradients.dv), nullptr,
                        locate_bias_sums(problem, gradients, staging, call)};
  const Plan plan = plan_for(kernel, problem, in, Pinned::keys, scheduler, call);
  out.dq_sums = call.zeros<float>(plan.slots * in.heads * plan.tiling.queries * variant.width);

  staging.before_kernel();
  start(kernel, in, plan, out, call);
  launch(variant.dtype == DType::bf16 ? round_sums<BFloat16> : round_sums<Float16>,
         {plan.slots * in.heads, kRoundingThreads}, call.stream(), plan, out.dq_sums, in.heads,
         variant.width, in.alpha * in.scale, dq);
  staging.after_kernel(&plan.counters->faults);
}

}  // namespace
}  // namespace tilewright::hstu::cuda

namespace tilewright {

void tilewright_cuda_hstu(const hstu::Problem& problem, const MutableArray& out,
                          Scheduler scheduler, gpu::Call& call) {
  hstu::cuda::run_forward(problem, out, scheduler, call);
}

void tilewright_cuda_hstu_backward(const hstu::Problem& problem, const hstu::Gradients& gradients,
                                   Scheduler scheduler, gpu::Call& call) {
  hstu::cuda::run_backward(problem, gradients, scheduler, call);
}

}  // namespace tilewright
