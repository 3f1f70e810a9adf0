// Which core is running, the owner of its buffers and event ids, and all that orders its pipes.
#pragma once

#include "support/ascend/api/tensors.h"

namespace AscendC {

namespace model {
constexpr int event(pipe_t from, pipe_t to) { return from * PIPE_ALL + to; }
}  // namespace model

enum class HardEvent {
  MTE2_V = model::event(PIPE_MTE2, PIPE_V),
  V_MTE2 = model::event(PIPE_V, PIPE_MTE2),
  V_MTE3 = model::event(PIPE_V, PIPE_MTE3),
  MTE3_V = model::event(PIPE_MTE3, PIPE_V),
  MTE3_MTE2 = model::event(PIPE_MTE3, PIPE_MTE2),
  V_S = model::event(PIPE_V, PIPE_S),
  S_V = model::event(PIPE_S, PIPE_V),
  MTE2_S = model::event(PIPE_MTE2, PIPE_S),
  S_MTE2 = model::event(PIPE_S, PIPE_MTE2),
  MTE3_S = model::event(PIPE_MTE3, PIPE_S),
  S_MTE3 = model::event(PIPE_S, PIPE_MTE3),
  MTE2_MTE1 = model::event(PIPE_MTE2, PIPE_MTE1),
  MTE1_MTE2 = model::event(PIPE_MTE1, PIPE_MTE2),
  MTE1_M = model::event(PIPE_MTE1, PIPE_M),
  M_MTE1 = model::event(PIPE_M, PIPE_MTE1),
  M_FIX = model::event(PIPE_M, PIPE_FIX),
  FIX_M = model::event(PIPE_FIX, PIPE_M),
};
using TEventID = int8_t;

namespace model {

enum KernelType { KERNEL_TYPE_AIV_ONLY, KERNEL_TYPE_MIX_AIC_1_2 };

void declare_kernel(KernelType type);
bool on_cube();

Place init_buffer(TPosition position, int64_t bytes, Site site);
TEventID allocate_event(HardEvent event, Site site);
void release_event(HardEvent event, int id, Site site);

void set_flag(HardEvent event, int id, Site site);
void wait_flag(HardEvent event, int id, Site site);
void barrier(pipe_t pipe, Site site);
void set_cross_core_flag(pipe_t pipe, int64_t id, Site site);

}  // namespace model

int64_t GetBlockNum();
int64_t GetBlockIdx();
int64_t GetSubBlockIdx();

void InitSocState(model::Site site = model::Site());

class TPipe {
 public:
  explicit TPipe(model::Site site = model::Site());
  ~TPipe() noexcept(false);  // it waits for flags, which may be a fault
  TPipe(const TPipe&) = delete;
  TPipe& operator=(const TPipe&) = delete;

  template <TPosition kPosition>
  void InitBuffer(TBuf<kPosition>& buffer, model::U32 bytes, model::Site site = model::Site()) {
    buffer.place = model::init_buffer(kPosition, bytes, site);
  }
  template <HardEvent kEvent>
  TEventID AllocEventID(model::Site site = model::Site()) {
    return model::allocate_event(kEvent, site);
  }
  template <HardEvent kEvent>
  void ReleaseEventID(TEventID id, model::Site site = model::Site()) {
    model::release_event(kEvent, id, site);
  }

 private:
  model::Site site_;
};

template <HardEvent kEvent>
void SetFlag(int32_t id, model::Site site = model::Site()) {
  model::set_flag(kEvent, id, site);
}
template <HardEvent kEvent>
void WaitFlag(int32_t id, model::Site site = model::Site()) {
  model::wait_flag(kEvent, id, site);
}
template <pipe_t kPipe>
void PipeBarrier(model::Site site = model::Site()) {
  model::barrier(kPipe, site);
}

template <uint8_t kMode, pipe_t kPipe>
void CrossCoreSetFlag(model::U16 id, model::Site site = model::Site()) {
  static_assert(kMode == 2, "only flags between a cube core and its vector cores are modelled");
  model::set_cross_core_flag(kPipe, id, site);
}
void CrossCoreWaitFlag(model::U16 id, model::Site site = model::Site());

}  // namespace AscendC
