// Whether arrays share memory. Views that are cut from one buffer interleave without sharing any,
// so comparing their first and last addresses would refuse good calls.
#pragma once

#include "core/array.h"

namespace tilewright {

// Whether any byte belongs to both. Exact.
bool overlap(const Array& a, const Array& b);

// Whether each element of one is the same element of the other, as in a call that works in place.
bool coincide(const Array& a, const Array& b);

// Whether some axis fails to step over all that the axes of smaller stride span. That never happens
// in slices and transposes of a dense array, and always where two elements share an address.
bool folds_onto_itself(const Array& array);

}  // namespace tilewright
