// The NPU that a test program runs on: a card, CANN's CPU mode, or the model.
#pragma once

#include <functional>
#include <string>

#include "support/device_memory.h"
#include "tilewright/context.h"

namespace tilewright::test {

// Makes device 0 current, and returns its name. Like the rest, it throws if ACL fails.
std::string open_npu();
bool is_card();

// It has a stream of the tests' own, so work that is queued on another goes unfinished.
Context npu_context();

// The device's time from the start of the work that `queue` queues to its end. NaN but on a card.
double device_seconds(const std::function<void()>& queue);

}  // namespace tilewright::test
