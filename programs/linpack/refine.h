// Refining an FP32 solution to FP64 accuracy, under HPL-MxP's limit of 50 iterations.
//
// The method is GMRES, preconditioned with the FP32 factors, in its GCR form (Eisenstat, Elman and
// Schultz). That form has the residual at hand for the stopping test, and allows a preconditioner
// which rounding makes slightly nonlinear. Each iteration does
//
//   z = (L U)^-1 r,   w = A z,   w and z made orthonormal in w,   x += (w.r) z,   r -= (w.r) w.
#pragma once

#include "linpack/lu.h"
#include "linpack/system.h"

namespace tilewright::linpack {

// The vectors of length n that refine() holds at most.
inline constexpr int kRefinementVectors = 20;

// Improves x until its scaled residual, computed afresh, is below `threshold`. Collective.
Refinement refine(Vector& x, const System& system, const Lu<float>& factors, double threshold,
                  const Grid& grid);

}  // namespace tilewright::linpack
