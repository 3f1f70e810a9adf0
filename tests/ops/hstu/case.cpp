#include "ops/hstu/case.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "ops/hstu/reference.h"

namespace tilewright::test {
namespace {

std::vector<int64_t> offsets_of(const std::vector<int64_t>& lengths) {
  std::vector<int64_t> offsets(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
  return offsets;
}

}  // namespace

HstuCase::HstuCase(const HstuSizes& sizes, DType type, unsigned seed) : dtype(type), random(seed) {
  const auto keys = offsets_of(sizes.lengths);
  const auto queries = sizes.queries.empty() ? keys : offsets_of(sizes.queries);
  set("seq_offsets", keys);
  if (!sizes.queries.empty()) set("seq_offsets_q", queries);
  tensors["q"] = Buffer::normal(random, dtype, {queries.back(), sizes.heads, sizes.qk_dim}, 1, 3);
  tensors["k"] = Buffer::normal(random, dtype, {keys.back(), sizes.heads, sizes.qk_dim}, 1, 1);
  tensors["v"] = Buffer::normal(random, dtype, {keys.back(), sizes.heads, sizes.v_dim});
  tensors["dout"] = Buffer::normal(random, dtype, {queries.back(), sizes.heads, sizes.v_dim}, 1, 2);
  options.max_seq_len = sizes.lengths.empty() ? 1 : std::ranges::max(sizes.lengths);
  options.alpha = 1 / std::sqrt(sizes.qk_dim);
}

void HstuCase::set(const std::string& name, const std::vector<int64_t>& values) {
  tensors[name] = Buffer::integers(values, random() % 2 == 0 ? DType::i32 : DType::i64);
}

void HstuCase::add_rab(int heads) {
  const int64_t n = options.max_seq_len;
  tensors["rab"] =
      Buffer::normal(random, dtype, {tensors["seq_offsets"].size() - 1, heads, n, n}, 1, 1);
}

void HstuCase::add_time_bias(int buckets, int spread, int unsorted) {
  const int64_t n = options.max_seq_len;
  Buffer& times = tensors["timestamps"] = {DType::i64, {tensors["seq_offsets"].size() - 1, n}};
  int64_t now = 1'600'000'000;
  for (int64_t i = 0; i < times.size(); ++i) {
    const auto gap = static_cast<int64_t>(std::exp(uniform(random, -10, 10 * spread) / 10.0));
    now += unsorted > 0 && random() % unsorted == 0 ? -gap : gap;
    write_integer(times.tensor().data, DType::i64, i, now);
  }
  tensors["ts_w"] = Buffer::normal(random, DType::f32, {buckets + 1});
  tensors["pos_w"] = Buffer::normal(random, dtype, {2 * n - 1});
}

void HstuCase::add_func(int count) {
  const int64_t width = tensors["q"].shape()[0] + 5;
  Buffer& func = tensors["func"] = {DType::i32, {1, count, width}};
  for (int64_t token = 0; token < width; ++token) {
    int edge = -2;
    for (int f = 0; f < count; ++f) {
      func.set(f * width + token,
               edge += uniform(random, -1, static_cast<int>(2 * options.max_seq_len / count)));
    }
  }
}

void HstuCase::move_to_pages(int page_size) {
  const hstu::Problem problem = hstu::validate(inputs(), options);
  std::vector<int64_t> counts, last_lens;
  for (const hstu::Sequence& s : problem.sequences) {
    counts.push_back(ceil_div(s.length - s.targets, page_size));
    last_lens.push_back((s.length - s.targets - 1) % page_size + 1);
  }
  const auto offsets = offsets_of(counts);
  std::vector<int64_t> ids(offsets.back() + 1);  // one page is never used
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::shuffle(ids, random);

  const int64_t width = int64_t{problem.heads} * problem.qk_dim;
  Buffer cache(dtype, {std::ssize(ids), 2, page_size, problem.heads, problem.qk_dim});
  for (const int side : {0, 1}) {
    Buffer& all = tensors[side == 0 ? "k" : "v"];
    Buffer fresh(dtype, problem.q.shape);
    for (size_t b = 0; b < problem.sequences.size(); ++b) {
      const hstu::Sequence& s = problem.sequences[b];
      for (int j = 0; j < s.length; ++j) {
        const bool cached = j < s.length - s.targets;
        const int64_t row =
            cached ? (ids[offsets[b] + j / page_size] * 2 + side) * page_size + j % page_size
                   : s.query_row + j - s.position(0);
        for (int64_t e = 0; e < width; ++e) {
          (cached ? cache : fresh).set(row * width + e, all[(s.key_row + j) * width + e]);
        }
      }
    }
    all = fresh;
  }
  ids.pop_back();
  tensors["kv_cache"] = cache;
  set("page_offsets", offsets);
  set("page_ids", ids);
  set("last_page_lens", last_lens);
  tensors.erase("dout");
}

HstuInputs HstuCase::inputs(const Placement& place) const {
  const auto at = [&](const char* name) { return place.input(tensors.at(name)); };
  const auto maybe = [&](const char* name) {
    return tensors.contains(name) ? std::optional(at(name)) : std::nullopt;
  };
  HstuInputs in{at("q"),
                at("k"),
                at("v"),
                at("seq_offsets"),
                maybe("num_targets"),
                maybe("attn_scale"),
                maybe("rab"),
                {},
                maybe("seq_offsets_q"),
                maybe("seqused_q"),
                maybe("seqused_k"),
                maybe("num_contexts"),
                maybe("func")};
  if (maybe("timestamps")) in.time_bias = {at("timestamps"), at("ts_w"), at("pos_w")};
  if (maybe("kv_cache"))
    in.paged_cache = {at("kv_cache"), at("page_offsets"), at("page_ids"), at("last_page_lens")};
  return in;
}

Tensors HstuCase::run(const Context& context, const Placement& place) const {
  Tensors results;
  const Dims &q = tensors.at("q").shape(), &v = tensors.at("v").shape();
  results["out"] = {dtype, {q[0], q[1], v[2]}, place.gap};
  hstu_attention(inputs(place), {place.output(results["out"].tensor())}, options, context);
  if (!tensors.contains("dout")) return results;

  const auto gradient = [&](const char* name, const char* of) {
    const Array input = tensors.at(of).array();
    return place.output((results[name] = {input.dtype, input.shape, 2 * place.gap}).tensor());
  };
  HstuGradients gradients{gradient("dq", "q"), gradient("dk", "k"), gradient("dv", "v")};
  if (tensors.contains("rab")) gradients.drab = gradient("drab", "rab");
  if (tensors.contains("ts_w")) gradients.d_ts_w = gradient("d_ts_w", "ts_w");
  if (tensors.contains("pos_w")) gradients.d_pos_w = gradient("d_pos_w", "pos_w");
  hstu_attention_backward({inputs(place), place.input(tensors.at("dout"))}, gradients, options,
                          context);
  return results;
}

std::map<std::string, std::vector<double>> HstuCase::expected() const {
  const auto dout =
      tensors.contains("dout") ? std::optional(tensors.at("dout").array()) : std::nullopt;
  const hstu::Reference r = hstu::reference(hstu::validate(inputs(), options), dout);
  return {{"out", r.out},   {"dq", r.dq},         {"dk", r.dk},          {"dv", r.dv},
          {"drab", r.drab}, {"d_ts_w", r.d_ts_w}, {"d_pos_w", r.d_pos_w}};
}

}  // namespace tilewright::test
