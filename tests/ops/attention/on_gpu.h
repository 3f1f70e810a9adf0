// Sequences of the tests, with pages of their own on the GPU.
#pragma once

#include "ops/attention/attention.h"
#include "ops/attention/case.h"
#include "support/mirror.h"

namespace tilewright::attention {

// One layer, after another's bytes in each page.
inline CacheLayer gpu_layer(const Sizes& s) {
  return {DType::bf16, Isa::portable, s.kv_heads, s.dk, s.dv, s.window, 256, {Device::Kind::cuda}};
}

// Fresh pages hold NaN, and those that leave the window are freed.
class GpuPages {
 public:
  explicit GpuPages(const CacheLayer& layer) : layer_(layer) {}

  // Valid until the next, before which the stream must be waited for.
  Segment extend(int row, int count) {
    const int64_t first = layer_.first_visible(length_) / kPageTokens;
    for (int64_t page = 0; page < first; ++page) pages_[page].reset();
    while (std::ssize(pages_) * kPageTokens < length_ + count) {
      const size_t bytes = 256 + layer_.bytes();
      addresses_.push_back(pages_.emplace_back(gpu::runtime().allocate(bytes)).get());
      gpu::runtime().fill(addresses_.back(), 0xFF, bytes, test::gpu_context().stream);
    }
    return {row, count, std::exchange(length_, length_ + count), addresses_.data() + first, first};
  }

 private:
  CacheLayer layer_;
  std::vector<std::shared_ptr<std::byte>> pages_;
  std::vector<std::byte*> addresses_;
  int64_t length_ = 0;
};

// A case's tensors on the GPU. Segments name their rows.
struct GpuCase : Case {
  GpuCase(Sizes of, int tokens)
      : Case(of, tokens),
        out(DType::f32, {tokens, of.heads, of.dv}),
        operands{rows(q), rows(k), rows(v), rows(out), of.heads, of.scale} {}

  matrix::BlockC rows(Buffer& buffer) {
    const Tensor tensor = on_gpu(buffer.tensor());
    return {static_cast<float*>(tensor.data), tensor.strides[0]};
  }

  CacheLayer layer = gpu_layer(sizes);
  Buffer out;
  test::Mirror on_gpu;
  Operands operands;
};

}  // namespace tilewright::attention
