#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

namespace tilewright::test {

// Whether `call` throws a Fault whose message contains `text`.
template <class Fault>
testing::AssertionResult throws_with(const std::function<void()>& call, std::string_view text) {
  try {
    call();
  } catch (const Fault& fault) {
    const bool found = std::string_view(fault.what()).find(text) != std::string_view::npos;
    return testing::AssertionResult(found) << "the fault is: " << fault.what();
  }
  return testing::AssertionFailure() << "there is no fault";
}

}  // namespace tilewright::test
