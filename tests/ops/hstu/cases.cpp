#include "ops/hstu/cases.h"

#include <cmath>

#include "support/vectors.h"

namespace tilewright::test {
namespace {

HstuCase case_from(const VectorFile& file, DType dtype) {
  HstuCase call;
  call.dtype = dtype;
  for (const auto& [name, tensor] : file.tensors) {
    const bool is_input = tensor.array().dtype == DType::f32;
    call.tensors[name] = is_input ? Buffer::of(dtype, tensor.shape(), tensor.values()) : tensor;
  }
  const auto integer = [&](const char* key, double if_absent = 0) {
    return static_cast<int64_t>(file.number(key, if_absent));
  };
  call.options = {integer("max_seq_len"),        file.number("alpha", 1),
                  integer("causal", 1) != 0,     integer("max_attn_len"),
                  integer("contextual_seq_len"), integer("min_full_attn_seq_len")};
  if (file.text.at("op") == "hstu_attn_varlen_func") {
    call.options.window_size = {integer("window_size[0]", -1), integer("window_size[1]", -1)};
    call.options.target_group_size = integer("target_group_size", 1);
    call.options.scaling_seqlen =
        integer(integer("scaling_seqlen") > 0 ? "scaling_seqlen" : "max_seqlen_q");
  }
  if (file.text.at("op") == "delta_hstu_mha") {
    std::vector<int64_t> offsets(call.tensors["seq_offsets"].size());
    const int64_t batch = std::ssize(offsets) - 1;
    for (int64_t b = 0; b <= batch; ++b) offsets[b] = b * call.tensors["q"].shape()[0] / batch;
    call.set("seq_offsets_q", offsets);
  }
  return call;
}

}  // namespace

std::map<std::string, HstuCase> hstu_edge_cases(DType dtype) {
  std::map<std::string, HstuCase> cases;
  const auto add = [&](const std::string& name, const HstuSizes& sizes) -> HstuCase& {
    return cases[name] = HstuCase(sizes, dtype);
  };
  add("lengths either side of each edge", {{0, 1, 15, 16, 17, 0, 33, 65}, 1, 5, 3});
  for (const int dim : {1, 17, 33, 65}) {
    add("head size " + std::to_string(dim), {{18}, 2, dim, 66 - dim});
  }
  add("no sequences", {{}});
  add("no tokens", {{0, 0}});
  add("no queries", {{7, 3}, 1, 8, 8, {0, 0}});
  add("every token a target", {{70, 1}}).set("num_targets", {70, 1});
  add("one negative scale", {{20, 3}}).tensors["attn_scale"] =
      Buffer::of(DType::f32, {}, std::array{-0.25});

  HstuCase& both_ways = add("not causal", {{40, 9}});
  both_ways.options.causal = false;
  both_ways.options.max_attn_len = 11;
  both_ways.set("num_targets", {5, 1});

  HstuCase& spare = add("spare rows are not read, and get 0", {{30, 20, 5}, 2, 8, 8, {12, 20, 5}});
  spare.set("seqused_k", {25, 20, 0});
  spare.set("seqused_q", {7, 3, 0});
  for (const char* name : {"k", "v"}) spare.tensors[name].set(25 * 16, NAN);
  for (const char* name : {"q", "dout"}) spare.tensors[name].set(7 * 16, NAN);

  HstuCase& hidden = add("hidden bias cells may hold NaN", {{21, 10}, 3});
  hidden.add_rab(1);
  for (int cell = 0; cell < 2 * 21 * 21; ++cell) {
    if (cell % 21 > cell / 21 % 21 || cell >= 31 * 21) hidden.tensors["rab"].set(cell, NAN);
  }
  return cases;
}

HstuCase random_hstu_case(unsigned seed, DType dtype, int longest, HeadSizes heads) {
  std::mt19937 random(seed);
  const auto chance = [&](int one_in) { return uniform(random, 1, one_in) == 1; };
  const auto some = [&](int most) { return chance(2) ? 0 : uniform(random, 0, most); };
  const auto head_size = [&] { return heads.step * uniform(random, 1, heads.most / heads.step); };
  HstuSizes sizes{{}, uniform(random, 1, 2), head_size(), head_size()};
  sizes.lengths = {uniform(random, 0, 9), uniform(random, longest / 2, longest),
                   uniform(random, 0, longest / 2)};
  const bool delta = chance(3);
  std::vector<int64_t> targets, contexts;
  for (const int64_t length : sizes.lengths) {
    const int most = static_cast<int>(length);
    if (delta) sizes.queries.push_back(uniform(random, most / 4, most));
    targets.push_back(some(most));
    contexts.push_back(some(most));
  }
  HstuCase call(sizes, dtype, seed);
  HstuOptions& options = call.options;
  if (chance(5)) {
    options.window_size = {some(longest) - 1, some(longest) - 1};
  } else if (chance(3)) {
    call.set("num_targets", targets);
    call.set("num_contexts", contexts);
    options.target_group_size = 1 + some(longest / 3);
  } else {
    call.set("num_targets", targets);
    options.causal = !chance(3);
    options.max_attn_len = some(longest / 2);
    options.contextual_seq_len = some(longest / 3);
    options.min_full_attn_seq_len = some(longest / 2);
  }
  if (chance(5)) call.add_func(1 + 2 * some(2));
  if (chance(4)) call.add_rab(chance(2) ? 1 : sizes.heads);
  if (chance(4)) call.add_time_bias(uniform(random, 20, 150), uniform(random, 5, 35), some(5));
  if (chance(4))
    call.tensors["attn_scale"] = Buffer::normal(random, DType::f32, {call.tensors["q"].shape()[0]});
  if (chance(5)) options.dropout_p = 0.3, options.dropout_seed = seed;
  if (chance(4)) options.alpha = -options.alpha;
  options.scheduler = static_cast<Scheduler>(uniform(random, 0, 3));
  options.tuning = {chance(4), chance(4), !chance(4)};
  return call;
}

void expect_formula(const HstuCase& call, const Tensors& results, double slack) {
  const auto expected = call.expected();
  for (const auto& [name, got] : results) {
    EXPECT_TRUE(is_close(got, expected.at(name), slack * tolerance(call.dtype)))
        << name << " in " << tilewright::name(call.dtype);
  }
}

void expect_peers(std::span<const DType> dtypes,
                  const std::function<Tensors(const HstuCase&)>& run) {
  static const auto kFiles = read_vectors("hstu");
  if (kFiles.empty()) GTEST_SKIP() << "no HSTU vectors; set TILEWRIGHT_VECTORS";
  for (const VectorFile& file : kFiles) {
    if (file.text.at("op").ends_with("_layer")) continue;  // layers are Python
    for (const DType dtype : dtypes) {
      for (const auto& [name, got] : run(case_from(file, dtype))) {
        if (name != "out" && !file.tensors.contains(name)) continue;
        EXPECT_TRUE(is_close(got, file.tensors.at(name).values(), tolerance(dtype)))
            << file.name << ": " << name << " in " << tilewright::name(dtype);
      }
    }
  }
}

}  // namespace tilewright::test
