#include "gpu/library.h"

#include "core/side_library.h"

namespace tilewright::gpu {

void* find_entry(const char* name) {
  static SideLibrary library{"CUDA", TILEWRIGHT_CUDA_SONAME, "TILEWRIGHT_CUDA",
                             "TILEWRIGHT_CUDA_LIBRARY"};
  return library.find(name);
}

Runtime& runtime() { return *TILEWRIGHT_FROM_CUDA(tilewright_cuda_runtime)(); }

}  // namespace tilewright::gpu
