// The queues of all streams, by handle, and a fault that nobody could yet be told of.
#pragma once

#include <exception>
#include <map>
#include <utility>

#include "support/emulator/fault.h"
#include "support/emulator/queue.h"

namespace tilewright::emulator {

class Streams {
 public:
  void* create(int device) {
    const auto queue = std::make_shared<Queue>(device);
    created_[queue.get()] = queue;
    return queue.get();
  }

  // Its work still runs.
  void destroy(void* stream) {
    quietly([&] { created_.extract(stream).mapped()->run(); });
  }

  Queue& find(void* stream, int device) {
    if (stream == nullptr) {
      auto& queue = defaults_[device];
      if (!queue) queue = std::make_shared<Queue>(device);
      return *queue;
    }
    const auto found = created_.find(stream);
    if (found == created_.end()) fail(stream, " is not a stream");
    return *found->second;
  }

  void end_capture(const std::shared_ptr<Recording>& recording) {
    for (const auto& [handle, queue] : created_) {
      if (queue->recording == recording) queue->recording = nullptr;
    }
  }

  // For callers that must not throw: the fault is kept for `report`.
  void quietly(const Work& work) noexcept {
    try {
      work();
    } catch (...) {
      if (!unreported_) unreported_ = std::current_exception();
    }
  }

  void finish_quietly() noexcept {
    for (const auto& entry : defaults_) quietly([&] { entry.second->run(); });
    for (const auto& entry : created_) quietly([&] { entry.second->run(); });
  }

  void report() {
    if (unreported_) std::rethrow_exception(std::exchange(unreported_, nullptr));
  }

 private:
  std::map<int, std::shared_ptr<Queue>> defaults_;  // by device
  std::map<void*, std::shared_ptr<Queue>> created_;
  std::exception_ptr unreported_;
};

}  // namespace tilewright::emulator
