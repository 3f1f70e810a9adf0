// Arrays of doubles in a back end's memory.
#pragma once

#include <vector>

#include "bbh/backend.h"

namespace tilewright::bbh {

// It only grows, and starts from zeros when it does.
class Memory {
 public:
  double* reserve(int64_t count, Backend& backend) {
    if (count > capacity_) {
      bytes_.reset();
      bytes_ = backend.allocate(count * sizeof(double));
      capacity_ = count;
      backend.clear(data(), count);
    }
    return data();
  }
  double* data() const { return reinterpret_cast<double*>(bytes_.get()); }

 private:
  std::shared_ptr<std::byte> bytes_;
  int64_t capacity_ = 0;
};

// Numbers that pass between the back end and the host. On a CPU they stay where they are.
class Parcel {
 public:
  explicit Parcel(Backend& backend, int64_t count = 0) : backend_(backend) { resize(count); }

  // The values are arbitrary, but for those of a new parcel, which the back end sees as zeros.
  void resize(int64_t count) {
    memory_.reserve(count, backend_);
    if (!backend_.is_host()) copy_.resize(count);
    count_ = count;
  }

  double* data() const { return memory_.data(); }
  // What the host has written, for send(), or what fetch() has brought.
  std::span<double> host() { return backend_.is_host() ? std::span(data(), count_) : copy_; }

  std::span<double> fetch() {
    if (!copy_.empty()) backend_.ferry(copy_.data(), data(), count_);
    return host();
  }
  void send() {
    if (!copy_.empty()) backend_.ferry(data(), copy_.data(), count_);
  }

 private:
  Backend& backend_;
  Memory memory_;
  std::vector<double> copy_;
  int64_t count_ = 0;
};

}  // namespace tilewright::bbh
