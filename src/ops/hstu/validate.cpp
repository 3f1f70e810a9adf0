#include <cmath>
#include <limits>

#include "core/check.h"
#include "ops/hstu/problem.h"

namespace tilewright::hstu {
namespace {

constexpr Checker check("hstu_attention");

// Offsets that start at 0, never decrease and, if `total` is given, end at it.
std::vector<int64_t> read_offsets(std::string_view name, const ConstTensor& tensor, Axis size,
                                  std::optional<int64_t> total, std::string_view total_is) {
  const Array array = check.integers(name, tensor, {size});
  check.that(array.shape[0] >= 1 && array.shape[0] <= std::numeric_limits<int>::max(), name,
             " must have between 1 and 2^31 - 1 entries, got ", array.shape[0]);
  std::vector<int64_t> offsets(array.shape[0]);
  for (size_t b = 0; b < offsets.size(); ++b) {
    offsets[b] = array.integer(b);
    if (b == 0) continue;
    check.that(offsets[b] >= offsets[b - 1], name, " must not decrease, got ", offsets[b - 1],
               " then ", offsets[b], " at index ", b);
  }
  check.that(offsets[0] == 0, name, " must start at 0, got ", offsets[0]);
  if (total) {
    check.that(offsets.back() == *total, name, " must end at ", *total, ", ", total_is, ", got ",
               offsets.back());
  }
  return offsets;
}

// An optional count per sequence, each at most some limit.
class Counts {
 public:
  Counts(std::string_view name, const std::optional<ConstTensor>& tensor, int64_t batch)
      : name_(name) {
    if (tensor) array_ = check.integers(name, *tensor, {{"B", batch}});
  }

  int64_t read(int64_t b, int64_t limit, int64_t if_absent) const {
    if (!array_) return if_absent;
    const int64_t count = array_->integer(b);
    check.that(count >= 0 && count <= limit, name_, "[", b, "] must be in [0, ", limit,
               "], the rows of its sequence, got ", count);
    return count;
  }

 private:
  std::string_view name_;
  std::optional<Array> array_;
};

std::vector<Sequence> read_sequences(const HstuInputs& in, const Problem& problem) {
  const auto key_rows = in.paged_cache ? std::nullopt : std::optional(problem.k.shape[0]);
  const auto keys =
      read_offsets("seq_offsets", in.seq_offsets, {"B + 1"}, key_rows, "the rows of k");
  const int64_t batch = std::ssize(keys) - 1;
  const auto queries = in.seq_offsets_q
                           ? read_offsets("seq_offsets_q", *in.seq_offsets_q, {"B + 1", batch + 1},
                                          problem.q.shape[0], "the rows of q")
                           : keys;
  check.that(queries.back() == problem.q.shape[0], "q must have the ", queries.back(),
             " rows that seq_offsets ends at, unless seq_offsets_q is given, got ",
             problem.q.shape[0]);
  const Counts used_keys("seqused_k", in.seqused_k, batch);
  const Counts used_queries("seqused_q", in.seqused_q, batch);
  const Counts targets("num_targets", in.num_targets, batch);
  const Counts contexts("num_contexts", in.num_contexts, batch);

  std::vector<Sequence> sequences(batch);
  for (int64_t b = 0; b < batch; ++b) {
    const int64_t key_span = keys[b + 1] - keys[b], query_span = queries[b + 1] - queries[b];
    const int64_t length = used_keys.read(b, key_span, key_span);
    const int64_t rows = used_queries.read(b, query_span, query_span);
    check.that(length <= problem.max_seq_len, "max_seq_len must be at least ", length,
               ", the length that seq_offsets gives sequence ", b, ", got ", problem.max_seq_len);
    check.that(length <= kMaxLength, "seq_offsets must give lengths of at most ", kMaxLength,
               ", got ", length);
    check.that(rows <= length, in.seqused_q || in.seqused_k ? "seqused_q" : "seq_offsets_q",
               " must give sequence ", b, " no more queries than its ", length, " keys, got ",
               rows);
    sequences[b] = {queries[b],
                    keys[b],
                    static_cast<int>(rows),
                    static_cast<int>(length),
                    static_cast<int>(targets.read(b, length, 0)),
                    static_cast<int>(contexts.read(b, length, 0))};
  }
  return sequences;
}

MaskRule read_rule(const HstuInputs& in, const HstuOptions& options) {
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

Pages read_pages(const PagedCache& paged, const Problem& problem) {
  const int64_t batch = std::ssize(problem.sequences);
  const Array cache =
      check.input("kv_cache", paged.kv_cache, {problem.q.dtype},
                  {{"pages"}, {"", 2}, {"page_size"}, {"H", problem.heads}, {"D", problem.qk_dim}});
  const int64_t page_size = cache.shape[2];
  check.that(page_size >= 1 && page_size <= kMaxLength, "kv_cache must have a page size in [1, ",
             kMaxLength, "], got shape ", cache.shape);
  const Array ids = check.integers("page_ids", paged.page_ids, {{"pages in use"}});
  const Array last_lens = check.integers("last_page_lens", paged.last_page_lens, {{"B", batch}});
  Pages pages{
      cache, read_offsets("page_offsets", paged.page_offsets, {"B + 1", batch + 1}, {}, ""), {}};
  check.that(pages.offsets.back() <= ids.shape[0], "page_offsets must end within the ",
             ids.shape[0], " entries of page_ids, got ", pages.offsets.back());
  pages.ids.resize(pages.offsets.back());
  for (size_t i = 0; i < pages.ids.size(); ++i) {
    const int64_t id = pages.ids[i] = ids.integer(i);
    check.that(id >= 0 && id < cache.shape[0], "page_ids[", i, "] must be in [0, ", cache.shape[0],
               "), the pages of kv_cache, got ", id);
  }
  for (int64_t b = 0; b < batch; ++b) {
    const Sequence& sequence = problem.sequences[b];
    const int64_t count = pages.offsets[b + 1] - pages.offsets[b];
    const int64_t last = count > 0 ? last_lens.integer(b) : page_size;
    check.that(last >= 1 && last <= page_size, "last_page_lens[", b, "] must be in [1, ", page_size,
               "], got ", last);
    const int64_t cached = (count - 1) * page_size + last;
    check.that(cached + sequence.targets == sequence.length, "seq_offsets must give sequence ", b,
               " the ", cached, " tokens of its page_offsets and last_page_lens plus its ",
               sequence.targets, " num_targets, got ", sequence.length);
    check.that(sequence.targets <= sequence.queries, "num_targets[", b, "] must be at most ",
               sequence.queries, ", the queries of its sequence, got ", sequence.targets);
  }
  return pages;
}

TimeTables read_time_tables(const TimeBias& bias, const Problem& problem) {
  const int64_t n = problem.max_seq_len;
  const Checker::Types types = {DType::f32, problem.q.dtype};
  const TimeTables tables{
      check.integers("timestamps", bias.timestamps,
                     {{"B", std::ssize(problem.sequences)}, {"max_seq_len", n}}),
      check.input("ts_w", bias.ts_w, types, {{"buckets + 1"}}, LastAxis::strided),
      check.input("pos_w", bias.pos_w, types,
                  {{"2 max_seq_len - 1", std::max<int64_t>(2 * n - 1, 0)}}, LastAxis::strided)};
  check.that(tables.ts_w.shape[0] >= 1, "ts_w must have at least 1 entry, got none");
  return tables;
}

void read_operands(const HstuInputs& in, Problem& problem) {
  const Array q = problem.q = check.input("q", in.q, kFloats, {{"Tq"}, {"H"}, {"D"}});
  const Axis heads{"H", q.shape[1]}, qk_dim{"D", q.shape[2]};
  const Axis rows = in.paged_cache ? Axis{"Tq", q.shape[0]} : Axis{"T"};
  problem.k = check.input("k", in.k, {q.dtype}, {rows, heads, qk_dim});
  problem.v =
      check.input("v", in.v, {q.dtype},
                  {{rows.symbol, problem.k.shape[0]}, heads, in.paged_cache ? qk_dim : Axis{"V"}});
  const auto side = [](std::string_view name, const Array& array, int axis) {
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

Problem validate(const HstuInputs& in, const HstuOptions& options) {
  Problem problem{};
  read_operands(in, problem);
  read_scalars(options, problem);
  problem.sequences = read_sequences(in, problem);
  for (const Sequence& sequence : problem.sequences) {
    const int64_t limit = options.max_seqlen_q.value_or(sequence.queries);
    check.that(sequence.queries <= limit, "max_seqlen_q must be at least ", sequence.queries,
               ", the queries of one sequence, got ", limit);
  }
  problem.rule = read_rule(in, options);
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
        {{"B", std::ssize(problem.sequences)}, {"1 or H", shared ? 1 : problem.heads}, side, side});
  }
  if (in.time_bias) problem.time = read_time_tables(*in.time_bias, problem);
  if (in.paged_cache) problem.pages = read_pages(*in.paged_cache, problem);
  return problem;
}

MutableArray validate(const Problem& problem, const HstuOutputs& outputs) {
  return check.output("out", outputs.out, {problem.q.dtype},
                      {{"Tq", problem.q.shape[0]}, {"H", problem.heads}, {"V", problem.v_dim}});
}

Gradients validate(const Problem& problem, const ConstTensor& dout, const HstuGradients& out) {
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
