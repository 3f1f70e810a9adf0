// What every Ascend C kernel includes. Device code is C++17, with no standard library.
#pragma once

#include "ascend/launch.h"
#include "kernel_operator.h"

namespace tilewright::ascend {

using AscendC::GlobalTensor;
using AscendC::HardEvent;
using AscendC::LocalTensor;
using AscendC::TPosition;

// core/integer.h has these for the host, whose functions a kernel may not call.
template <class T>
__aicore__ inline T smaller(T a, T b) {
  return b < a ? b : a;
}
__aicore__ inline int steps_in(int value, int step) { return (value + step - 1) / step; }

// For a launch: kernels take all global memory as writable bytes.
inline uint8_t* address(const void* data) { return static_cast<uint8_t*>(const_cast<void*>(data)); }

// The offset counts elements, and may be negative.
template <class T>
__aicore__ inline GlobalTensor<T> global(GM_ADDR memory, int64_t offset = 0) {
  GlobalTensor<T> tensor;
  tensor.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(memory) + offset);
  return tensor;
}

// Lays out one local memory from its start, for kernels without a TPipe.
class LocalArena {
 public:
  __aicore__ inline explicit LocalArena(TPosition position) : position_(position) {}

  template <class T>
  __aicore__ inline LocalTensor<T> take(int count) {
    const int start = used_;
    used_ += steps_in(count * static_cast<int>(sizeof(T)), kBlockBytes) * kBlockBytes;
    return LocalTensor<T>(position_, start, (used_ - start) / sizeof(T));
  }

 private:
  TPosition position_;
  int used_ = 0;
};

// For the event P_Q: what Q is given from now on waits for all that P has been given so far.
template <HardEvent kEvent>
__aicore__ inline void order(int id = 0) {
  AscendC::SetFlag<kEvent>(id);
  AscendC::WaitFlag<kEvent>(id);
}

// Between vector calls of which the later needs the earlier.
__aicore__ inline void vector_barrier() { AscendC::PipeBarrier<PIPE_V>(); }

}  // namespace tilewright::ascend
