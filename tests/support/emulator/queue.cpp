#include "support/emulator/queue.h"

namespace tilewright::emulator {

bool Mark::is_reached() const { return !queue || queue->done_ >= position; }

void Queue::push(Work work) {
  if (recording) return recording->push_back(std::move(work));
  steps_.push_back({{}, std::move(work)});
}

void Queue::push_wait(const Mark& mark) { steps_.push_back({mark, nullptr}); }

// A queue that was started for another's sake stops where it must wait for that one in turn. The
// outermost never does, since a mark is always older than the wait for it.
void Queue::run() {
  if (running_) return;
  running_ = true;
  try {
    for (; !steps_.empty(); steps_.pop_front(), ++done_) {
      const Step& step = steps_.front();
      if (!step.after.is_reached()) step.after.queue->run();
      if (!step.after.is_reached()) break;
      if (step.work) step.work();
    }
  } catch (...) {
    done_ += steps_.size();
    steps_.clear();
    running_ = false;
    throw;
  }
  running_ = false;
}

}  // namespace tilewright::emulator
