#include "gpu/library.h"

#include <dlfcn.h>

#include <cstdlib>

#include "tilewright/error.h"

namespace tilewright::gpu {
namespace {

// The name carries the version, since the two libraries share the layouts of private structs. It is
// found as any library is: already loaded, or by the run path that the Python module and the CMake
// package set.
void* open_library() {
  const char* chosen = std::getenv("TILEWRIGHT_CUDA_LIBRARY");
  if (void* library = dlopen(chosen != nullptr ? chosen : TILEWRIGHT_CUDA_SONAME, RTLD_NOW)) {
    return library;
  }
  throw Error(Error::Kind::unsupported,
              std::string("the CUDA library cannot be opened (") + dlerror() +
                  "); to build it, install Tilewright again with TILEWRIGHT_CUDA=ON");
}

}  // namespace

void* find_entry(const char* name) {
  // A program may have linked the kernels itself, as the tests do.
  if (void* entry = dlsym(RTLD_DEFAULT, name)) return entry;
  static void* const library = open_library();
  if (void* entry = dlsym(library, name)) return entry;
  throw Error(Error::Kind::unsupported,
              std::string("the CUDA library is from another build: ") + dlerror());
}

Runtime& runtime() { return *TILEWRIGHT_FROM_CUDA(tilewright_cuda_runtime)(); }

}  // namespace tilewright::gpu
