// How much of one device's memory is taken, and by what.
#pragma once

#include <string>

#include "core/integer.h"
#include "tilewright/error.h"

namespace tilewright::emulator {

class Budget {
 public:
  size_t in_use() const { return lasting_ + pool_; }

  // As CUDA's, the pool gives up what it is not lending before an allocation fails.
  void take(size_t bytes, size_t limit) {
    require_room(bytes, limit);
    lasting_ += bytes;
    if (in_use() > limit) trim();
  }
  void release(size_t bytes) { lasting_ -= bytes; }

  // Whether the pool had to grow.
  bool borrow(size_t bytes, size_t limit) {
    require_room(bytes, limit);
    lent_ += bytes;
    const bool grows = lent_ > pool_;
    pool_ = greater(pool_, lent_);
    return grows;
  }
  void give_back(size_t bytes) { lent_ -= bytes; }
  void trim() { pool_ = lent_; }

 private:
  void require_room(size_t bytes, size_t limit) const {
    if (bytes <= limit && lasting_ + lent_ <= limit - bytes) return;
    throw Error(Error::Kind::unsupported, "CUDA cannot allocate device memory (" +
                                              std::to_string(bytes) + " bytes): out of memory");
  }

  size_t lasting_ = 0, pool_ = 0, lent_ = 0;
};

}  // namespace tilewright::emulator
