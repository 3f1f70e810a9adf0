#include "support/emulator/fibre.h"

#include <sys/mman.h>

#include <new>

#ifdef TILEWRIGHT_SANITIZED
#include <sanitizer/asan_interface.h>
#endif

namespace tilewright::emulator {
namespace {

// Below each stack, so that an overflow faults. It is a whole page on every host.
constexpr size_t kGuardBytes = 64 << 10;

std::byte* map_stack(size_t bytes) {
  void* memory = mmap(nullptr, kGuardBytes + bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED || mprotect(memory, kGuardBytes, PROT_NONE) != 0) throw std::bad_alloc();
  return static_cast<std::byte*>(memory) + kGuardBytes;
}

}  // namespace

Fibre::~Fibre() {
  if (stack_ != nullptr) munmap(stack_ - kGuardBytes, kGuardBytes + kStackBytes);
}

#ifdef TILEWRIGHT_OWN_SWITCH

extern "C" void tilewright_switch_stacks(void** save, void* restore);
asm(R"(
  .pushsection .text
  .globl tilewright_switch_stacks
  .hidden tilewright_switch_stacks
  .type tilewright_switch_stacks, @function
tilewright_switch_stacks:
  .irp r, rbx, rbp, r12, r13, r14, r15
  push %\r
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp r, r15, r14, r13, r12, rbp, rbx
  pop %\r
  .endr
  ret
  .size tilewright_switch_stacks, . - tilewright_switch_stacks
  .popsection
)");

void Fibre::start(void (*entry)()) {
  if (stack_ == nullptr) stack_ = map_stack(kStackBytes);
  // Lanes run the same frames, which at one offset in every stack would share a few cache sets.
  const size_t stagger = reinterpret_cast<uintptr_t>(stack_) / (kGuardBytes + kStackBytes) % 32;
  auto* top = reinterpret_cast<uintptr_t*>(stack_ + kStackBytes - stagger * 1152);
  // As if `entry` had been called from address 0, and then six registers had been pushed.
  top[-1] = 0;
  top[-2] = reinterpret_cast<uintptr_t>(entry);
  saved_ = top - 8;
}

void Fibre::switch_to(Fibre& next) { tilewright_switch_stacks(&saved_, next.saved_); }

#else

namespace {

Fibre* leaving = nullptr;
Fibre* entering = nullptr;

}  // namespace

void Fibre::start(void (*entry)()) {
  if (stack_ == nullptr) stack_ = map_stack(kStackBytes);
#ifdef TILEWRIGHT_SANITIZED
  ASAN_UNPOISON_MEMORY_REGION(stack_, kStackBytes);  // the abandoned frames' red zones
#endif
  entry_ = entry;
  bottom_ = stack_;
  size_ = kStackBytes;
  getcontext(&saved_);
  saved_.uc_stack.ss_sp = stack_;
  saved_.uc_stack.ss_size = kStackBytes;
  makecontext(&saved_, begin, 0);
  saved_.uc_stack = {};  // or AddressSanitizer clears all of the stack's shadow at each switch
}

void Fibre::switch_to(Fibre& next) {
  leaving = this;
  entering = &next;
#ifdef TILEWRIGHT_SANITIZED
  __sanitizer_start_switch_fiber(nullptr, next.bottom_, next.size_);
#endif
  swapcontext(&saved_, &next.saved_);
  arrive();
}

void Fibre::begin() {
  arrive();
  entering->entry_();
}

void Fibre::arrive() {
#ifdef TILEWRIGHT_SANITIZED
  __sanitizer_finish_switch_fiber(nullptr, &leaving->bottom_, &leaving->size_);
#endif
}

#endif

}  // namespace tilewright::emulator
