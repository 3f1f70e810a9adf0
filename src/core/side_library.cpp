#include "core/side_library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <string>

#include "tilewright/error.h"

namespace tilewright {

void* SideLibrary::find(const char* entry) {
  // A program may have linked the kernels itself, as the tests do.
  if (void* address = dlsym(RTLD_DEFAULT, entry)) return address;
  const std::string subject = std::string("the ") + title + " library ";
  if (handle == nullptr) {
    const char* chosen = std::getenv(path_variable);
    void* opened = dlopen(chosen != nullptr ? chosen : soname, RTLD_NOW);
    if (opened == nullptr) {
      throw Error(Error::Kind::unsupported, subject + "cannot be opened (" + dlerror() +
                                                "); to build it, install Tilewright again with " +
                                                option + "=ON");
    }
    handle = opened;
  }
  if (void* address = dlsym(handle, entry)) return address;
  throw Error(Error::Kind::unsupported, subject + "is from another build: " + dlerror());
}

}  // namespace tilewright
