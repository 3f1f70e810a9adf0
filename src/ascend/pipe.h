// Buffers and events for kernels that have a TPipe.
#pragma once

#include "ascend/kernel.h"

namespace tilewright::ascend {

using AscendC::TPipe;

template <TPosition kPosition, class T>
__aicore__ inline LocalTensor<T> buffer(TPipe& pipe, int count) {
  AscendC::TBuf<kPosition> memory;
  pipe.InitBuffer(memory, count * sizeof(T));
  return memory.template Get<T>();
}

// Flags of one event P_Q. Each is one bit, so P may set it again only once P follows its wait.
template <HardEvent kEvent, int kCount = 1>
class Flags {
 public:
  __aicore__ inline explicit Flags(TPipe& pipe) {
    for (AscendC::TEventID& id : ids_) id = pipe.AllocEventID<kEvent>();
  }

  __aicore__ inline void set(int flag = 0) const { AscendC::SetFlag<kEvent>(ids_[flag]); }
  __aicore__ inline void wait(int flag = 0) const { AscendC::WaitFlag<kEvent>(ids_[flag]); }
  __aicore__ inline void order(int flag = 0) const { ascend::order<kEvent>(ids_[flag]); }

  // Flags that say "free" are set before a loop, and awaited after it.
  __aicore__ inline void prime() const {
    for (int flag = 0; flag < kCount; ++flag) set(flag);
  }
  __aicore__ inline void drain() const {
    for (int flag = 0; flag < kCount; ++flag) wait(flag);
  }

 private:
  AscendC::TEventID ids_[kCount];
};

}  // namespace tilewright::ascend
