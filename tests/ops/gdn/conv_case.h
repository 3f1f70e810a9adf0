// A call of the convolution, with its data by the names of the arguments.
#pragma once

#include "ops/gdn/back_end.h"
#include "ops/gdn/reference.h"
#include "support/strides.h"

namespace tilewright::test {

struct ConvCase {
  ConvCase() = default;
  ConvCase(DType dtype, int64_t channels, int64_t width, int64_t kept,
           const std::vector<int64_t>& offsets) {
    std::mt19937 random(3);
    const int64_t n = std::ssize(offsets) - 1;
    tensors = {{"x", Buffer::normal(random, dtype, {1, channels, offsets.back()})},
               {"weight", Buffer::normal(random, DType::bf16, {channels, width}, 0.5)},
               {"bias", Buffer::normal(random, DType::f32, {channels})},
               {"initial_states", Buffer::normal(random, dtype, {n, channels, kept})},
               {"cu_seqlens", Buffer::integers(offsets)}};
    states = {dtype, {n, channels, kept}};
  }

  // y and the states.
  std::array<Buffer, 2> run(const BackEnd& back_end, Layout layout = Layout::dense) const {
    std::map<std::string, LaidOut> given;
    for (const auto& [name, values] : tensors) given.try_emplace(name, values, layout);
    const auto optional = [&](const char* name) -> std::optional<ConstTensor> {
      if (!given.contains(name)) return std::nullopt;
      return given.at(name).tensor();
    };
    const Array x = tensors.at("x").array();
    LaidOut y({x.dtype, x.shape}, layout), fresh(states, layout);
    LaidOut& final_states = given.contains("state_indices") ? given.at("initial_states") : fresh;
    const CausalConvInputs inputs{*optional("x"),         *optional("weight"),
                                  optional("bias"),       optional("initial_states"),
                                  optional("cu_seqlens"), optional("state_indices")};
    const CausalConvOutputs outputs{y.tensor(), final_states.tensor()};
    back_end.conv(inputs, outputs, options);
    return {y.dense(), final_states.dense()};
  }

  std::array<Buffer, 2> expected() const {
    return run({{}, [](const auto&... arguments) { gdn::reference(gdn::validate(arguments...)); }});
  }

  std::map<std::string, Buffer> tensors;
  Buffer states;
  CausalConvOptions options{.silu = true};
};

}  // namespace tilewright::test
