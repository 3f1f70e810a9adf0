// Tensors on an NPU, in a program that has no Ascend library.
#include <cstdlib>

#include "llm/gptq/hessian.h"
#include "llm/memory.h"
#include "support/buffer.h"
#include "tilewright/causal_conv1d.h"
#include "tilewright/emulated_gemm.h"
#include "tilewright/gated_delta_rule.h"
#include "tilewright/moe.h"
#include "tilewright/rmsnorm.h"
#include "tilewright/sampled_softmax.h"

namespace tilewright::test {
namespace {

constexpr Device kNpu{Device::Kind::ascend, 1};

// A host that touched its elements would crash.
Tensor on_npu(const Dims& shape, DType dtype = DType::f32) {
  return {reinterpret_cast<void*>(64), dtype, shape, {}, kNpu};
}

void expect_no_kernel(const std::string& subject, const std::function<void()>& call) {
  EXPECT_TRUE(is_refused(call, subject + " must be on the CPU"));
  EXPECT_TRUE(is_refused(call, "since no Ascend kernel takes it, got ascend:1"));
}

TEST(AscendTensors, AreRefusedByEachOperatorWithoutKernels) {
  const Tensor matrix = on_npu({4, 4}), cube = on_npu({4, 4, 4}), heads = on_npu({1, 4, 4, 4});
  const Tensor doubles = on_npu({4, 4}, DType::f64), ids = on_npu({4}, DType::i64);
  expect_no_kernel("gated_delta_rule: q",
                   [&] { gated_delta_rule({heads, heads, heads, {}, {}}, {heads}); });
  expect_no_kernel("causal_conv1d: x", [&] { causal_conv1d({cube, matrix}, {cube}); });
  expect_no_kernel("emulated_gemm: a", [&] { emulated_gemm({doubles, doubles}, {doubles}); });
  expect_no_kernel("rmsnorm: x", [&] { rmsnorm_backward({{matrix}, matrix}, {matrix}); });
  expect_no_kernel("sampled_softmax_loss: h", [&] {
    sampled_softmax_loss({matrix, matrix, ids, on_npu({4, 4}, DType::i64)}, {on_npu({})});
  });
  expect_no_kernel("w_gate", [&] { MoE({{}, cube, cube, cube}, {.top_k = 1}); });
  expect_no_kernel("quantize_int8: w",
                   [&] { quantize_int8({matrix}, {on_npu({4, 4}, DType::i8), on_npu({4})}); });
}

TEST(AscendTensors, AreRefusedByTheEngineAndTheQuantiser) {
  expect_no_kernel("model: it", [] { llm::Constants({1}, kNpu); });
  expect_no_kernel("model: it", [] { gptq::Hessian(16, kNpu); });
}

TEST(AscendTensors, DoNotMixWithOthers) {
  Buffer host(DType::f16, {4, 4});
  const Tensor device = on_npu({4, 4}, DType::f16);
  Tensor other = on_npu({4, 4}, DType::f16);
  other.device.index = 0;
  EXPECT_TRUE(is_refused([&] { rmsnorm({host}, {device}); },
                         "y must be on the CPU, as x is, got ascend:1"));
  EXPECT_TRUE(is_refused([&] { rmsnorm({device}, {host.tensor()}); },
                         "y must be on ascend:1, as x is, got the CPU"));
  EXPECT_TRUE(is_refused([&] { rmsnorm({device}, {other}); },
                         "y must be on ascend:1, as x is, got ascend:0"));
}

TEST(AscendTensors, NeedTheAscendLibrary) {
  setenv("TILEWRIGHT_ASCEND_LIBRARY", "./absent.so", 1);
  const Tensor x = on_npu({4, 4}, DType::f16);
  const auto call = [&] { rmsnorm({x}, {x}); };
  EXPECT_TRUE(is_refused(call, "rmsnorm: the Ascend library cannot be opened (./absent.so"));
  EXPECT_TRUE(is_refused(call, "install Tilewright again with TILEWRIGHT_ASCEND=ON"));
}

}  // namespace
}  // namespace tilewright::test
