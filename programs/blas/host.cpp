#include "blas/host.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <cstring>
#include <new>

namespace tilewright::blas {
namespace {

struct Library {
  const char* path = nullptr;  // empty for the executable; null if none was found
  uintptr_t begin = 0, end = 0;
};

// The first loaded library that `accepts`. The loader is locked meanwhile, so `accepts` must not
// call it.
template <class Predicate>
Library first_library(Predicate accepts) {
  struct Search {
    Predicate accepts;
    Library found;
  } search{accepts, {}};
  const auto visit = [](dl_phdr_info* info, size_t /*size*/, void* opaque) {
    Library library{info->dlpi_name};
    for (int i = 0; i < info->dlpi_phnum; ++i) {  // segments are in ascending order
      const auto& segment = info->dlpi_phdr[i];
      if (segment.p_type != PT_LOAD) continue;
      if (library.end == 0) library.begin = info->dlpi_addr + segment.p_vaddr;
      library.end = info->dlpi_addr + segment.p_vaddr + segment.p_memsz;
    }
    Search& state = *static_cast<Search*>(opaque);
    if (!state.accepts(library)) return 0;
    state.found = library;
    return 1;
  };
  dl_iterate_phdr(visit, &search);
  return search.found;
}

// Code that was generated at run time is in no library, and gets a range of its own.
Library library_at(const void* pointer) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  const Library found = first_library(
      [=](const Library& library) { return library.begin <= address && address < library.end; });
  return found.path != nullptr ? found : Library{nullptr, address, address + 1};
}

Library nth_library(int n) {
  return first_library([n](const Library&) mutable { return n-- == 0; });
}

// Searches a library and those that it depends on. On success the handle is kept: a remembered
// function must not be unloaded.
void* find_in(const Library& library, const char* name) {
  if (library.path == nullptr || *library.path == '\0') return nullptr;
  void* handle = dlopen(library.path, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return nullptr;
  void* found = dlsym(handle, name);
  if (found == nullptr) dlclose(handle);
  return found;
}

// By file name, so that two copies of this library do not pass a call back and forth.
bool is_foreign(const void* function) {
  return function != nullptr &&
         std::strcmp(basename(library_at(function).path), basename(own_path())) != 0;
}

// RTLD_NEXT sees only the global scope, and Python loads NumPy's BLAS outside it. The last resort
// is for a tail call or a function pointer, which hide the library that named the symbol.
void* find_host(const Library& caller, const char* name) {
  if (void* next = dlsym(RTLD_NEXT, name); is_foreign(next)) return find_in(library_at(next), name);
  if (void* found = find_in(caller, name); is_foreign(found)) return found;
  for (int n = 0;; ++n) {
    const Library library = nth_library(n);
    if (library.path == nullptr) return nullptr;
    if (void* found = find_in(library, name); is_foreign(found)) return found;
  }
}

// Asks the host for the largest of n numbers, where n is negative but its low half, which comes
// first in memory, is 1. Only a BLAS with 64-bit integers finds none.
bool has_wide_integers(const void* host) {
  using Idamax = int32_t (*)(const int64_t*, const double*, const int64_t*);
  const auto idamax = reinterpret_cast<Idamax>(find_in(library_at(host), "idamax_"));
  const int64_t n = 1 - (int64_t{1} << 32), stride = 1;
  const double x = 1;
  return idamax != nullptr && idamax(&n, &x, &stride) == 0;
}

}  // namespace

struct Symbol::Binding {
  Library caller;
  Host host;
  const Binding* next;
};

Host Symbol::host_for(const void* caller) {
  const auto address = reinterpret_cast<uintptr_t>(caller);
  for (const Binding* known = bindings_; known != nullptr; known = known->next) {
    if (known->caller.begin <= address && address < known->caller.end) return known->host;
  }

  const Library library = library_at(caller);
  void* function = find_host(library, name_);
  const Host host{function,
                  width_ == Width::as_host ? has_wide_integers(function) : width_ == Width::bits64};
  dlerror();  // the program must not find our failed searches there
  // Threads that race here each add the same answer.
  if (void* memory = std::malloc(sizeof(Binding))) {
    auto* binding = new (memory) Binding{library, host, bindings_};
    while (!bindings_.compare_exchange_weak(binding->next, binding)) {
    }
  }
  return host;
}

void* find_for(const void* caller, const char* name) {
  void* found = dlsym(RTLD_DEFAULT, name);
  return found != nullptr ? found : find_in(library_at(caller), name);
}

bool in_same_library(const void* first, const void* second) {
  return library_at(first).begin == library_at(second).begin;
}

const char* own_path() { return library_at(reinterpret_cast<const void*>(&own_path)).path; }

}  // namespace tilewright::blas
