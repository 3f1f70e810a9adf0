// What the three cores of a group share, all of it in GM: tensors, their steps, and the ring.
#pragma once

#include "ascend/cube.h"
#include "ops/hstu/ascend/entry.h"

namespace tilewright::hstu::npu {

using namespace ascend;

template <class T>
__aicore__ inline GlobalTensor<T> at_address(uint64_t address, int64_t offset = 0) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the host has no type for a pointer into GM
  return global<T>(reinterpret_cast<GM_ADDR>(address), offset);
}

template <class T>
__aicore__ inline GlobalTensor<T> row_of(const Strided& tensor, int64_t row, int64_t head,
                                         int64_t sequence = 0) {
  return at_address<T>(tensor.address, row * tensor.row_stride + head * tensor.head_stride +
                                           sequence * tensor.sequence_stride);
}

class Steps {
 public:
  __aicore__ inline Steps(const Arguments& arguments, int64_t group) {
    const GlobalTensor<int32_t> starts = at_address<int32_t>(arguments.starts, group);
    const int first = starts.GetValue(0);
    size_ = starts.GetValue(1) - first;
    words_ = at_address<int64_t>(arguments.steps, static_cast<int64_t>(first) * kWords);
  }

  __aicore__ inline int size() const { return size_; }
  __aicore__ inline bool has(int index) const { return index >= 0 && index < size_; }

  __aicore__ inline Step operator[](int index) const {
    union {
      int64_t words[kWords];
      Step step;
    } read;
    for (int i = 0; i < kWords; ++i) read.words[i] = words_.GetValue(index * kWords + i);
    return read.step;
  }

 private:
  static constexpr int kWords = sizeof(Step) / sizeof(int64_t);

  GlobalTensor<int64_t> words_;
  int size_;
};

// All that one step passes between the cores.
template <class T>
struct RingSlot {
  GlobalTensor<float> z, dp;  // q . k and dout . v
  GlobalTensor<T> p, g;
  GlobalTensor<float> sums;  // row-major, after a last step: out, or dk and then dv
};

// It is small and rewritten all the time, so it stays in L2.
template <class T>
__aicore__ inline RingSlot<T> ring_slot(const Arguments& arguments, int64_t group, int step) {
  const Layout& layout = arguments.layout;
  const int slots = layout.lead + 1, scores = layout.block_queries * layout.block_keys;
  const uint64_t wide = arguments.ring + (group * slots + step % slots) * layout.slot_bytes;
  const uint64_t narrow = wide + sizeof(float) * layout.planes * scores;
  return {at_address<float>(wide), at_address<float>(wide, scores), at_address<T>(narrow),
          at_address<T>(narrow, scores),
          at_address<float>(narrow + sizeof(T) * layout.planes * scores)};
}

// The f32 sums for a step's rows of dq, row-major.
__aicore__ inline GlobalTensor<float> dq_sums_of(const Arguments& arguments, const Step& step) {
  const int64_t block = arguments.layout.block_queries * padded(arguments.qk_dim);
  return at_address<float>(arguments.dq_sums, step.dq_sums * block);
}

}  // namespace tilewright::hstu::npu
