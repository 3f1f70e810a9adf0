#pragma once

#include <stdexcept>
#include <string>

namespace tilewright {

// Thrown before any output is written. The message names the operator, the argument, what was
// expected and what came.
class Error : public std::runtime_error {
 public:
  enum class Kind {
    invalid_value,  // a shape, stride, offset or option
    invalid_type,   // an element type
    unsupported,    // well-formed, but not something that this build can do
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  Kind kind() const noexcept { return kind_; }

 private:
  Kind kind_;
};

}  // namespace tilewright
