// IEEE 754's defaults for the life of an object, on the calling thread: rounding to nearest,
// subnormals kept, and no traps. A library built with -ffast-math, or torch.set_flush_denormal, may
// have left others. The caller's exception flags come back unchanged too.
#pragma once

#include <cfenv>

namespace tilewright::simd {

class StandardArithmetic {
 public:
  StandardArithmetic() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~StandardArithmetic() { std::fesetenv(&saved_); }
  StandardArithmetic(const StandardArithmetic&) = delete;
  StandardArithmetic& operator=(const StandardArithmetic&) = delete;

 private:
  std::fenv_t saved_{};
};

}  // namespace tilewright::simd
