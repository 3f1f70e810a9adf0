#include "blas/route.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "blas/counts.h"
#include "blas/engine.h"
#include "blas/host.h"
#include "blas/settings.h"
#include "core/cpu.h"
#include "ops/emulated_gemm/break_even.h"

namespace tilewright::blas {
namespace {

constinit char own_file[PATH_MAX] = {};
constinit std::atomic<int> threads = 0;

// At load, because the path may be relative, and the program may change its folder.
[[gnu::constructor]] void prepare() {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    if (realpath(own_path(), own_file) == nullptr) *own_file = '\0';
    // OpenMP hangs in a forked child, and an engine that is opened there has not seen the fork.
    pthread_atfork(nullptr, nullptr, [] { threads = 1; });
  });
}

// It joins whichever OpenMP runtime the program has loaded by now. Threads that race here get the
// same library from the loader.
const Engine& engine() {
  static constinit std::atomic<const Engine*> opened = nullptr;
  if (opened != nullptr) return *opened;
  prepare();  // another library's constructor may multiply before ours has run
  char path[PATH_MAX + sizeof kEngineFile];
  const int folder_length = static_cast<int>(basename(own_file) - own_file);
  std::snprintf(path, sizeof path, "%.*s%s", folder_length, own_file, kEngineFile);
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  void* table = library != nullptr ? dlsym(library, kEngineSymbol) : nullptr;
  if (table == nullptr) {
    say("%s must lie beside %s: %s", kEngineFile, own_path(), dlerror());
    end_process(1);
  }
  opened = static_cast<const Engine*>(table);
  return *opened;
}

bool cpu_has_amx() {
  static constinit std::atomic<uint32_t> levels = 0;  // every CPU has at least one
  if (levels == 0) levels = detect_cpu().levels;
  return (levels & bit_of(Isa::amx)) != 0;
}

// The engine has the last word, but is not opened for a product or a CPU that cannot win.
bool emulate_if_faster(const Product& product) {
  return emulation::beats_native(product.c.rows, product.c.cols, product.a.cols, Isa::amx) &&
         cpu_has_amx() && engine().emulate_if_faster(product, threads);
}

bool try_to_emulate(const Product& product) {
  const char* failure = engine().emulate(product, settings().moduli, threads);
  static constinit std::atomic<bool> warned = false;
  if (failure != nullptr && !warned.exchange(true)) {
    say("a call was not emulated, and later ones may not be: %s", failure);
  }
  return failure == nullptr;
}

Route run(const Product& product, bool has_host) {
  if (settings().forced ? try_to_emulate(product) : emulate_if_faster(product)) {
    return Route::emulated;
  }
  if (has_host) return Route::host;
  if (const char* failure = engine().multiply(product, threads)) {
    say("a product failed, and the program has no other BLAS: %s", failure);
    end_process(1);
  }
  return Route::native;
}

}  // namespace

bool compute_here(const Product& product, bool has_host) {
  const Route route = run(product, has_host);
  count(product.routine(), route);
  return route != Route::host;
}

}  // namespace tilewright::blas
