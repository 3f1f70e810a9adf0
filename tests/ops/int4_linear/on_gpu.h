// Layers of the tests, packed and copied to the GPU.
#pragma once

#include <list>

#include "ops/int4_linear/case.h"
#include "ops/int4_linear/packed.h"
#include "support/mirror.h"

namespace tilewright::linear {

class GpuLayers {
 public:
  explicit GpuLayers(const std::vector<Case>& cases) {
    for (const Case& setup : cases) {
      const Problem problem = validate(setup.weights());
      const Format format = format_of(problem);
      Buffer& blob = blobs_.emplace_back(DType::i8, Dims{packed_bytes(format)});
      pack(problem, blob.mutable_array().data);
      parts.push_back({format, static_cast<const std::byte*>(on_gpu_(ConstTensor(blob)).data)});
      outputs += format.outputs;
    }
  }

  // Both are on the GPU.
  void queue(const Tensor& x, const Tensor& y) const {
    const auto block = [](const Tensor& t) {
      return matrix::BlockC{static_cast<float*>(t.data), t.strides[0]};
    };
    forward(parts, block(x), static_cast<int>(x.shape[0]), block(y), x.device, test::gpu_context());
  }

  // `gap` floats lie between the result's rows.
  Buffer operator()(Buffer x, int gap = 0) const {
    Buffer y(DType::f32, {x.shape()[0], outputs}, gap);
    test::Mirror on_gpu;
    queue(on_gpu(x.tensor()), on_gpu(y.tensor()));
    on_gpu.fetch();
    return y;
  }

  std::vector<Packed> parts;
  int outputs = 0;

 private:
  std::list<Buffer> blobs_;
  test::Mirror on_gpu_;
};

}  // namespace tilewright::linear
