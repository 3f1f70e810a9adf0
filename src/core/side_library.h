// A shared library with an accelerator's kernels and runtime. Nothing opens it before the first
// tensor on such a device, so machines without it or without a driver lose nothing else.
#pragma once

#include <atomic>

namespace tilewright {

struct SideLibrary {
  const char* title;  // "CUDA"
  // It carries the version, since the two libraries share the layouts of private structs. It is
  // found as any library is: already loaded, or by the run path that the Python module and the
  // CMake package set.
  const char* soname;
  const char* option;         // the one that builds it
  const char* path_variable;  // of the environment: another library to open
  std::atomic<void*> handle = nullptr;

  // Throws an Error that says what is missing.
  void* find(const char* entry);
};

}  // namespace tilewright
