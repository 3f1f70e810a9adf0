// The operator against results that Meta's and FBGEMM's own references gave in FP64.
#include "ops/hstu/case.h"
#include "support/levels.h"
#include "support/vectors.h"

namespace tilewright {
namespace {

using test::Buffer;

test::HstuCase case_from(const test::VectorFile& file, DType dtype) {
  test::HstuCase call;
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

class HstuConformance : public test::OnLevel {};

TEST_P(HstuConformance, MatchesThePeers) {
  static const auto kFiles = test::read_vectors("hstu");
  if (kFiles.empty()) GTEST_SKIP() << "no HSTU vectors; set TILEWRIGHT_VECTORS";
  for (const test::VectorFile& file : kFiles) {
    if (file.text.at("op").ends_with("_layer")) continue;  // layers are Python
    for (const DType dtype : test::kFloatTypes) {
      for (const auto& [name, got] : case_from(file, dtype).run(context())) {
        if (name != "out" && !file.tensors.contains(name)) continue;
        EXPECT_TRUE(is_close(got, file.tensors.at(name).values(), test::tolerance(dtype)))
            << file.name << ": " << name << " in " << tilewright::name(dtype);
      }
    }
  }
}

TILEWRIGHT_TEST_ON(test::kFloatLevels, HstuConformance);

}  // namespace
}  // namespace tilewright
