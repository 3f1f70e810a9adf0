#include <cmath>
#include <limits>

#include "core/check.h"
#include "ops/hstu/problem.h"

namespace tilewright::hstu {
namespace {

// Reads host memory, and throws at the first fault.
struct HostReader {
  const Checker& check;

  static int64_t at(const Column& column, int64_t index) {
    return read_integer(column.data, column.dtype, index * column.stride);
  }
  bool holds(bool condition, const auto&... parts) const {
    check.that(condition, parts...);
    return true;
  }
};

Batch locate_batch(const HstuInputs& in, const HstuOptions& options, const Problem& problem) {
  const Checker& check = problem.check;
  const Array offsets = check.integers("seq_offsets", in.seq_offsets, {{"B + 1"}});
  const int64_t size = offsets.shape[0] - 1;
  check.that(size >= 0 && size < std::numeric_limits<int>::max(),
             "seq_offsets must have between 1 and 2^31 - 1 entries, got ", size + 1);
  const auto locate = [&](std::string_view name, const std::optional<ConstTensor>& tensor,
                          Axis axis) {
    return tensor ? column_of(check.integers(name, *tensor, {axis})) : Column{};
  };
  return {
      .size = static_cast<int>(size),
      .key_offsets = column_of(offsets),
      .query_offsets = locate("seq_offsets_q", in.seq_offsets_q, {"len(seq_offsets)", size + 1}),
      .used_keys = locate("seqused_k", in.seqused_k, {"B", size}),
      .used_queries = locate("seqused_q", in.seqused_q, {"B", size}),
      .targets = locate("num_targets", in.num_targets, {"B", size}),
      .contexts = locate("num_contexts", in.num_contexts, {"B", size}),
      .key_rows = problem.k.shape[0],
      .query_rows = problem.q.shape[0],
      .max_length = problem.max_seq_len,
      .max_queries = options.max_seqlen_q.value_or(kMaxLength)};
}

void locate_pages(const PagedCache& paged, Problem& problem) {
  const Checker& check = problem.check;
  const int64_t batch = problem.batch.size;
  const Array cache =
      check.input("kv_cache", paged.kv_cache, {problem.q.dtype},
                  {{"pages"}, {"", 2}, {"page_size"}, {"H", problem.heads}, {"D", problem.qk_dim}});
  check.that(cache.shape[2] >= 1 && cache.shape[2] <= kMaxLength,
             "kv_cache must have a page size in [1, ", kMaxLength, "], got shape ", cache.shape);
  const Array ids = check.integers("page_ids", paged.page_ids, {{"pages in use"}});
  problem.pages = {cache, {}, {}};
  problem.batch.pages = {
      column_of(check.integers("page_offsets", paged.page_offsets, {{"B + 1", batch + 1}})),
      column_of(ids),
      column_of(check.integers("last_page_lens", paged.last_page_lens, {{"B", batch}})),
      ids.shape[0],
      cache.shape[0],
      static_cast<int>(cache.shape[2])};
}

MaskRule read_rule(const Checker& check, const HstuInputs& in, const HstuOptions& options) {
  const auto clamped = [](int64_t value) {
    return static_cast<int>(std::clamp<int64_t>(value, -1, kMaxLength));
  };
  const auto meta_option = [&](std::string_view name, int64_t value, bool fbgemm) {
    check.that(value >= 0, name, " must not be negative, got ", value);
    check.that(value == 0 || !fbgemm, name, " must be 0 when window_size, num_contexts or ",
               "target_group_size selects FBGEMM's masks, got ", value);
    return clamped(value);
  };
  check.that(options.target_group_size >= 1, "target_group_size must be at least 1, got ",
             options.target_group_size);
  const bool fbgemm = options.window_size || in.num_contexts || options.target_group_size > 1;
  MaskRule rule;
  rule.meta = {options.causal, meta_option("max_attn_len", options.max_attn_len, fbgemm),
               meta_option("contextual_seq_len", options.contextual_seq_len, fbgemm),
               meta_option("min_full_attn_seq_len", options.min_full_attn_seq_len, fbgemm)};
  if (fbgemm) {
    const auto [left, right] = options.window_size.value_or(Window{-1, options.causal ? 0 : -1});
    check.that((left < 0 && right == 0) || !(in.num_contexts || in.num_targets),
               in.num_contexts ? "num_contexts" : "num_targets",
               " needs the causal window_size (-1, 0), got (", left, ", ", right, ")");
    rule.fbgemm = {clamped(left), clamped(right), clamped(options.target_group_size)};
  }
  if (in.func) {
    const Array func = check.integers("func", *in.func, {{"", 1}, {"F"}, {"Tq + padding"}});
    check.that(
        func.shape[1] % 2 == 1 && func.shape[1] < kMaxLength && func.shape[2] >= in.q.shape[0],
        "func must have shape [1, an odd F, at least ", in.q.shape[0], "], got ", func.shape);
    rule.func = func;
  }
  return rule;
}

TimeTables read_time_tables(const TimeBias& bias, const Problem& problem) {
  const Checker& check = problem.check;
  const int64_t n = problem.max_seq_len;
  const Checker::Types types = {DType::f32, problem.q.dtype};
  const TimeTables tables{
      check.integers("timestamps", bias.timestamps,
                     {{"B", problem.batch.size}, {"max_seq_len", n}}),
      check.input("ts_w", bias.ts_w, types, {{"buckets + 1"}}, LastAxis::strided),
      check.input("pos_w", bias.pos_w, types,
                  {{"2 max_seq_len - 1", std::max<int64_t>(2 * n - 1, 0)}}, LastAxis::strided)};
  check.that(tables.ts_w.shape[0] >= 1, "ts_w must have at least 1 entry, got none");
  return tables;
}

void read_operands(const HstuInputs& in, Problem& problem) {
  const Checker& check = problem.check;
  const Array q = problem.q = check.input("q", in.q, kFloats, {{"Tq"}, {"H"}, {"D"}});
  const Axis heads{"H", q.shape[1]}, qk_dim{"D", q.shape[2]};
  const Axis rows = in.paged_cache ? Axis{"Tq", q.shape[0]} : Axis{"T"};
  problem.k = check.input("k", in.k, {q.dtype}, {rows, heads, qk_dim});
  problem.v =
      check.input("v", in.v, {q.dtype},
                  {{rows.symbol, problem.k.shape[0]}, heads, in.paged_cache ? qk_dim : Axis{"V"}});
  const auto side = [&](std::string_view name, const Array& array, int axis) {
    check.that(array.shape[axis] >= 1 && array.shape[axis] <= kMaxHeadDim, name,
               " must have a head count and a head size in [1, ", kMaxHeadDim, "], got shape ",
               array.shape);
    return static_cast<int>(array.shape[axis]);
  };
  problem.heads = side("q", q, 1);
  problem.qk_dim = side("q", q, 2);
  problem.v_dim = side("v", problem.v, 2);
}

void read_scalars(const HstuOptions& options, Problem& problem) {
  const Checker& check = problem.check;
  constexpr int64_t kMaxDivisor = int64_t{1} << 60;  // 2 N - 1 must not overflow
  const int64_t divisor =
      options.scaling_seqlen.value_or(std::max<int64_t>(options.max_seq_len, 1));
  check.that(options.max_seq_len >= 0 && options.max_seq_len <= kMaxDivisor,
             "max_seq_len must be in [0, 2^60], got ", options.max_seq_len);
  check.that(divisor >= 1, "scaling_seqlen must be at least 1, got ", divisor);
  check.that(std::fabs(options.alpha) <= std::numeric_limits<float>::max() / 2,
             "alpha must be finite in float32, got ", options.alpha);
  check.that(options.dropout_p >= 0 && options.dropout_p <= 1, "dropout_p must be in [0, 1], got ",
             options.dropout_p);
  check.that(options.scheduler <= Scheduler::dynamic, "scheduler must be a Scheduler, got ",
             static_cast<int>(options.scheduler));
  problem.max_seq_len = options.max_seq_len;
  problem.alpha = options.alpha;
  problem.scale = 1 / static_cast<double>(divisor);
  problem.dropout_p = options.dropout_p;
  problem.dropout_seed = options.dropout_seed;
}

}  // namespace

int Geometry::longest() const {
  return sequences.empty() ? 0 : std::ranges::max(sequences, {}, &Sequence::length).length;
}

void read_batch(Problem& problem) {
  const Batch& batch = problem.batch;
  const HostReader host{problem.check};
  const BatchReader reader(batch, host);
  for (int b = 0; b < batch.size; ++b) reader.check_offsets(b);
  reader.check_ends();
  problem.sequences.resize(batch.size);
  for (int b = 0; b < batch.size; ++b) reader.read_sequence(b, problem.sequences[b]);
  if (!problem.pages) return;
  auto& [cache, offsets, ids] = *problem.pages;
  for (int b = 0; b <= batch.size; ++b) offsets.push_back(HostReader::at(batch.pages.offsets, b));
  for (int64_t i = 0; i < offsets.back(); ++i) {
    reader.check_page_id(i);
    ids.push_back(HostReader::at(batch.pages.ids, i));
  }
}

Problem validate(const HstuInputs& in, const HstuOptions& options) {
  Problem problem{};
  const Checker& check = problem.check =
      problem.check.beside("q", in.q, Accelerators::cuda_and_ascend);
  read_operands(in, problem);
  read_scalars(options, problem);
  problem.batch = locate_batch(in, options, problem);
  if (in.paged_cache) locate_pages(*in.paged_cache, problem);
  if (check.on_cpu()) read_batch(problem);
  problem.rule = read_rule(check, in, options);
  if (const auto& scale = in.attn_scale) {
    const Checker::Types types = {DType::f32, problem.q.dtype};
    problem.attn_scale = scale->shape.size() == 0
                             ? check.input("attn_scale", *scale, types, {})
                             : check.input("attn_scale", *scale, types,
                                           {{"Tq", problem.q.shape[0]}}, LastAxis::strided);
  }
  if (in.rab) {
    const bool shared = in.rab->shape.size() == 4 && in.rab->shape[1] == 1;
    const Axis side{"max_seq_len", problem.max_seq_len};
    problem.rab = check.input(
        "rab", *in.rab, {problem.q.dtype},
        {{"B", problem.batch.size}, {"1 or H", shared ? 1 : problem.heads}, side, side});
  }
  if (in.time_bias) problem.time = read_time_tables(*in.time_bias, problem);
  return problem;
}

MutableArray validate(const Problem& problem, const HstuOutputs& outputs) {
  return problem.check.output(
      "out", outputs.out, {problem.q.dtype},
      {{"Tq", problem.q.shape[0]}, {"H", problem.heads}, {"V", problem.v_dim}});
}

Gradients validate(const Problem& problem, const ConstTensor& dout, const HstuGradients& out) {
  const Checker& check = problem.check;
  if (problem.pages) {
    check.fail(Error::Kind::unsupported, "a paged cache has no backward pass, got kv_cache");
  }
  check.that(!out.drab || problem.rab, "drab needs rab, got none");
  check.that(!(out.d_ts_w || out.d_pos_w) || problem.time,
             "d_ts_w and d_pos_w need time_bias, got none");
  Gradients gradients{
      check.input("dout", dout, {problem.q.dtype},
                  {{"Tq", problem.q.shape[0]}, {"H", problem.heads}, {"V", problem.v_dim}}),
      check.output_like("dq", out.dq, problem.q),
      check.output_like("dk", out.dk, problem.k),
      check.output_like("dv", out.dv, problem.v),
      {},
      {},
      {}};
  if (out.drab) gradients.drab = check.output_like("drab", *out.drab, *problem.rab);
  if (out.d_ts_w) gradients.d_ts_w = check.output_like("d_ts_w", *out.d_ts_w, problem.time->ts_w);
  if (out.d_pos_w)
    gradients.d_pos_w = check.output_like("d_pos_w", *out.d_pos_w, problem.time->pos_w);
  return gradients;
}

}  // namespace tilewright::hstu
