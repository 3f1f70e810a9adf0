// The work of a stream, which runs as late as it may and then as far as it can.
//
// So a host or a stream that forgets to wait for another stream reads what is not there yet, and a
// stream that forgets to wait before it overwrites something does so too early.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

namespace tilewright::emulator {

using Work = std::function<void()>;
using Recording = std::vector<Work>;

class Queue;

// The point in a queue after all that it had been given.
struct Mark {
  std::shared_ptr<Queue> queue;
  uint64_t position = 0;

  bool is_reached() const;
};

class Queue : public std::enable_shared_from_this<Queue> {
 public:
  explicit Queue(int on_device) : device(on_device) {}

  // Adds to the recording instead, if there is one.
  void push(Work work);
  void push_wait(const Mark& mark);
  Mark mark() { return {shared_from_this(), done_ + steps_.size()}; }

  // Runs all of it, and the queues that it waits for. A fault discards the rest.
  void run();

  const int device;
  std::shared_ptr<Recording> recording;

 private:
  friend Mark;
  struct Step {
    Mark after;
    Work work;
  };

  std::deque<Step> steps_;
  uint64_t done_ = 0;
  bool running_ = false;
};

}  // namespace tilewright::emulator
