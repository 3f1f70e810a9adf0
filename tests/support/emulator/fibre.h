// Threads of a block as coroutines with stacks of their own.
#pragma once

#include <cstddef>
#include <cstdint>

// ucontext makes a system call at each switch, which slows a kernel tenfold. It serves other hosts,
// and sanitizer builds, which must be told of every switch anyway.
#if defined(__x86_64__) && !defined(TILEWRIGHT_SANITIZED)
#define TILEWRIGHT_OWN_SWITCH
#else
#include <ucontext.h>
#endif

namespace tilewright::emulator {

// Until it is started, a fibre is a place to keep whatever code switches away from it.
class Fibre {
 public:
  Fibre() = default;
  ~Fibre();
  Fibre(const Fibre&) = delete;
  Fibre& operator=(const Fibre&) = delete;

  // The next switch to it calls `entry`, which must not return. What it was doing is abandoned.
  void start(void (*entry)());
  void switch_to(Fibre& next);

  bool has_on_stack(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(stack_) < kStackBytes;
  }

 private:
  // Room for a few copies of 32 kB of arguments. Only the pages that are touched exist.
  static constexpr size_t kStackBytes = 256 << 10;

  std::byte* stack_ = nullptr;
#ifdef TILEWRIGHT_OWN_SWITCH
  void* saved_ = nullptr;  // the stack pointer, at the callee-saved registers
#else
  static void begin();
  static void arrive();

  ucontext_t saved_{};
  void (*entry_)() = nullptr;
  const void* bottom_ = nullptr;  // its stack as AddressSanitizer knows it, a host thread's too
  size_t size_ = 0;
#endif
};

}  // namespace tilewright::emulator
