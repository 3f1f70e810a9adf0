// Running an HstuCase on an NPU, real or modelled.
#pragma once

#include "ascend/device.h"
#include "ops/hstu/ascend/driver.h"
#include "ops/hstu/on_gpu.h"

namespace tilewright::test {

// Through the public API, with rows that start anywhere.
inline Tensors run_on_npu(const HstuCase& call) {
  Mirror mirror;
  Tensors results = call.run(npu_context(), placed_by(mirror, 1));
  mirror.fetch();
  return results;
}

// A case on the device, whose passes can run apart and with other settings.
class NpuCase {
 public:
  explicit NpuCase(const HstuCase& call)
      : call_(call), problem_(hstu::validate(call.inputs(placed_by(mirror_, 1)), call.options)) {}

  // Each returns the call to make, with its tensors already on the device.
  std::function<void()> forward(const hstu::npu::Settings& settings) {
    const MutableArray out = hstu::validate(problem_, {result("out", "dout")});
    return [=, this] {
      hstu::npu::run_forward(problem_, out, call_.options, npu_context(), settings);
    };
  }

  std::function<void()> backward(const hstu::npu::Settings& settings) {
    HstuGradients tensors{result("dq", "q"), result("dk", "k"), result("dv", "v")};
    if (problem_.rab) tensors.drab = result("drab", "rab");
    const hstu::Gradients gradients =
        hstu::validate(problem_, mirror_(call_.tensors.at("dout")), tensors);
    return [=, this] {
      hstu::npu::run_backward(problem_, gradients, call_.options, npu_context(), settings);
    };
  }

  const hstu::Problem& problem() const { return problem_; }
  const Tensors& results() {
    mirror_.fetch();
    return results_;
  }

 private:
  Tensor result(const char* name, const char* like) {
    return mirror_((results_[name] = {call_.dtype, call_.tensors.at(like).shape()}).tensor());
  }

  const HstuCase& call_;
  Mirror mirror_;
  hstu::Problem problem_;
  Tensors results_;
};

}  // namespace tilewright::test
