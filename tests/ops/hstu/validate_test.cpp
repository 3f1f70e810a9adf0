// Bad arguments are named, and nothing is read or written through them.
#include <cmath>

#include "ops/hstu/case.h"

namespace tilewright {
namespace {

using test::HstuCase;

HstuCase good_case() {
  HstuCase call({{6, 3}, 2, 4, 4, {4, 3}}, DType::f32);
  call.set("num_targets", {2, 1});
  return call;
}

testing::AssertionResult refuses(const HstuCase& call, std::string_view text) {
  return test::is_refused([&] { call.run({}); }, text);
}

struct BadIntegers {
  const char* name;
  std::vector<int64_t> values;
  const char* message;
};

void expect_refused(const HstuCase& good, std::initializer_list<BadIntegers> list) {
  for (const BadIntegers& bad : list) {
    HstuCase call = good;
    call.set(bad.name, bad.values);
    EXPECT_TRUE(refuses(call, bad.message));
  }
}

TEST(HstuValidate, OffsetsAndCounts) {
  expect_refused(good_case(),
                 {
                     {"seq_offsets", {}, "seq_offsets must have between 1"},
                     {"seq_offsets", {1, 6, 9}, "seq_offsets must start at 0"},
                     {"seq_offsets", {0, 10, 9}, "seq_offsets must not decrease"},
                     {"seq_offsets", {0, 6, 8}, "seq_offsets must end at 9, the rows of k, got 8"},
                     {"seq_offsets", {0, 7, 9}, "max_seq_len must be at least 7"},
                     {"seq_offsets_q", {0, 3, 7}, "no more queries than its 3 keys"},
                     {"num_targets", {7, 0}, "num_targets[0] must be in [0, 6]"},
                     {"num_targets", {1}, "num_targets must have shape [B = 2]"},
                     {"num_contexts", {0, -1}, "num_contexts[1] must be in [0, 3]"},
                     {"seqused_k", {6, 4}, "seqused_k[1] must be in [0, 3]"},
                 });
}

TEST(HstuValidate, Pages) {
  HstuCase paged = good_case();
  paged.move_to_pages(3);
  expect_refused(paged,
                 {
                     {"page_ids", {0, 1, 4}, "page_ids[2] must be in [0, 4)"},
                     {"page_ids", {-1, 1, 2}, "page_ids[0] must be in [0, 4)"},
                     {"page_ids", {0, 1}, "page_offsets must end within the 2 entries"},
                     {"last_page_lens", {4, 2}, "last_page_lens[0] must be in [1, 3]"},
                     {"last_page_lens", {1, 0}, "last_page_lens[1] must be in [1, 3]"},
                     {"last_page_lens", {2, 2}, "seq_offsets must give sequence 0 the 5 tokens"},
                 });
  paged.tensors["dout"] = paged.tensors["q"];
  EXPECT_TRUE(refuses(paged, "a paged cache has no backward pass"));
}

TEST(HstuValidate, Tensors) {
  const auto with = [](const char* name, DType dtype, const Dims& shape) {
    HstuCase call = good_case();
    call.add_time_bias(4, 1);
    call.tensors[name] = {dtype, shape};
    return call;
  };
  EXPECT_TRUE(
      refuses(with("q", DType::f64, {7, 2, 4}), "q must be float32 or bfloat16 or float16"));
  EXPECT_TRUE(refuses(with("k", DType::f32, {9, 2, 5}), "k must have shape [T, H = 2, D = 4]"));
  EXPECT_TRUE(refuses(with("v", DType::f16, {9, 2, 4}), "v must be float32, got float16"));
  EXPECT_TRUE(
      refuses(with("v", DType::f32, {9, 2, 0}), "v must have a head count and a head size"));
  EXPECT_TRUE(refuses(with("dout", DType::f32, {9, 2, 4}), "dout must have shape [Tq = 7"));
  EXPECT_TRUE(refuses(with("rab", DType::f32, {2, 2, 5, 5}), "rab must have shape"));
  EXPECT_TRUE(refuses(with("attn_scale", DType::f32, {9}), "attn_scale must have shape [Tq = 7]"));
  EXPECT_TRUE(refuses(with("func", DType::i32, {1, 2, 7}), "func must have shape [1, an odd F"));
  EXPECT_TRUE(refuses(with("timestamps", DType::f32, {2, 6}), "timestamps must be int32 or int64"));
  EXPECT_TRUE(refuses(with("pos_w", DType::f32, {12}), "pos_w must have shape"));
  EXPECT_TRUE(refuses(with("ts_w", DType::f32, {0}), "ts_w must have at least 1 entry"));
}

TEST(HstuValidate, Options) {
  const auto with = [](const HstuOptions& options) {
    HstuCase call = good_case();
    call.options = options;
    call.options.max_seq_len = 6;
    return call;
  };
  EXPECT_TRUE(refuses(with({.alpha = NAN}), "alpha must be finite"));
  EXPECT_TRUE(refuses(with({.max_attn_len = -1}), "max_attn_len must not be negative"));
  EXPECT_TRUE(
      refuses(with({.window_size = Window{2, 2}}), "num_targets needs the causal window_size"));
  EXPECT_TRUE(refuses(with({.max_attn_len = 2, .target_group_size = 2}), "max_attn_len must be 0"));
  EXPECT_TRUE(refuses(with({.target_group_size = 0}), "target_group_size must be at least 1"));
  EXPECT_TRUE(refuses(with({.scaling_seqlen = 0}), "scaling_seqlen must be at least 1"));
  EXPECT_TRUE(refuses(with({.max_seqlen_q = 3}), "max_seqlen_q must be at least 4"));
  EXPECT_TRUE(refuses(with({.dropout_p = 1.5}), "dropout_p must be in [0, 1]"));
}

}  // namespace
}  // namespace tilewright
