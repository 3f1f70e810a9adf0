// The back end on a GPU, which lives in the CUDA library.
#pragma once

#include "bbh/backend.h"
#include "gpu/library.h"

namespace tilewright::bbh {

// The device is the calling thread's current one for as long as `backend` lives.
TILEWRIGHT_CUDA_ENTRY void tilewright_cuda_bbh(int device, std::shared_ptr<Backend>& backend);

}  // namespace tilewright::bbh
