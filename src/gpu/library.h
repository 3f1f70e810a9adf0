// Opening the CUDA library, which holds every kernel and a static CUDA runtime. Nothing opens it
// before the first CUDA tensor, so machines without it or without a driver lose nothing else.
#pragma once

#include "gpu/runtime.h"

// A TILEWRIGHT_CUDA_ENTRY function of the library, with the type of its declaration.
#define TILEWRIGHT_FROM_CUDA(entry)                                                          \
  ([] {                                                                                      \
    static const auto found = reinterpret_cast<decltype(&(entry))>(gpu::find_entry(#entry)); \
    return found;                                                                            \
  }())

namespace tilewright::gpu {

// Both throw an Error that says what is missing: the library, a driver or a GPU.
Runtime& runtime();
void* find_entry(const char* name);

}  // namespace tilewright::gpu
