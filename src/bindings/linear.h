#pragma once

#include "bindings/arrays.h"
#include "ops/int4_linear/linear.h"

namespace tilewright::bindings {

// Views of `arrays`, which must outlive them.
linear::Weights read_weights(Arrays& arrays, const nb::dict& options);

}  // namespace tilewright::bindings
