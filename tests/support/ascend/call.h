// One call of the API, on the running core. All memory is reached through it.
#pragma once

#include "support/ascend/chip.h"

namespace AscendC::model {

// A line of a kernel, for calls that touch no memory.
class Statement {
 public:
  Statement(const char* name, Site site) : core(this_core()), name_(name), site_(site) {}

  void require(bool holds, const auto&... parts) const {
    if (!holds) fail(where(), ": ", parts...);
  }
  void require_pipe(pipe_t pipe) const;
  std::string where() const;

  Core& core;

 protected:
  const char* name_;
  Site site_;
};

class Call : public Statement {
 public:
  // See Access for `in_order`.
  Call(const char* name, pipe_t pipe, Site site, bool in_order = false);

  // That `role` lies in `memory`, and starts on a multiple of `alignment` bytes.
  void require_place(const char* role, const Place& place, Memory memory,
                     int alignment = kBlock) const;
  void require_at_most(const char* field, int64_t value, int64_t most) const;

  // Checks and records an access to `bytes` bytes from `offset` on, and returns them.
  std::span<std::byte> touch(Use use, const Place& place, int64_t offset, int64_t bytes) const;
  // Writes GM, or adds to it if the core is in atomic mode.
  void store(const Place& place, int64_t offset, std::span<const std::byte> bytes) const;

 private:
  pipe_t pipe_;
  Access access_;
  const Clock* known_;
};

// Between floats and elements of a floating-point type, which round to nearest even.
void widen(std::span<const std::byte> from, Type type, float* to);
void narrow(const float* from, Type type, std::span<std::byte> to);

}  // namespace AscendC::model
