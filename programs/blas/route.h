// Who computes a product.
#pragma once

#include "blas/product.h"

namespace tilewright::blas {

// Emulates the product where that is forced or faster, and multiplies it natively where the program
// has no BLAS. False, with c untouched, if it is the host's to compute.
bool compute_here(const Product& product, bool has_host);

}  // namespace tilewright::blas
