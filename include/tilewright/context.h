// Where and with what an operator runs. No field changes its result, except for last bits by level.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "tilewright/isa.h"

namespace tilewright {

// Scratch memory that grows on demand and is kept between calls. It serves one call at a time.
class Workspace {
 public:
  // At least `bytes` bytes, aligned to a cache line. Earlier contents and pointers are lost.
  std::byte* reserve(std::size_t bytes);
  std::size_t capacity() const { return memory_ ? capacity_ : 0; }

 private:
  struct Free {
    void operator()(std::byte* memory) const;
  };
  std::unique_ptr<std::byte, Free> memory_;
  std::size_t capacity_ = 0;
};

struct Context {
  int threads = 0;                  // 0: OpenMP's setting for the calling thread
  Workspace* workspace = nullptr;   // null: one that belongs to the calling thread
  void* stream = nullptr;           // the device's stream; unused on a CPU
  std::optional<Isa> max_isa = {};  // caps the level further than TILEWRIGHT_ISA does
};

}  // namespace tilewright
