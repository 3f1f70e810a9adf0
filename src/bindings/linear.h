#pragma once

#include "bindings/arrays.h"
#include "ops/int4_linear/linear.h"

namespace tilewright::bindings {

// Where a model's parts are to lie. -1 is the CPU.
inline Device device_numbered(int index) {
  return index < 0 ? Device{} : Device{Device::Kind::cuda, index};
}

// Views of `arrays`, which must outlive them.
linear::Weights read_weights(Arrays& arrays, const nb::dict& options);

}  // namespace tilewright::bindings
