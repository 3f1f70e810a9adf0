// FP64 matrix products from exact INT8 products:  C = alpha A B + beta C.
//
// The result has the same bits on every level, on a GPU, and for any number of threads. Tensors are
// f64 with any strides, so a transposition is a swap of strides. C must not overlap A or B. As in
// BLAS, beta = 0 does not read C, and alpha = 0 reads neither A nor B.
#pragma once

#include <optional>

#include "tilewright/context.h"
#include "tilewright/error.h"
#include "tilewright/tensor.h"

namespace tilewright {

struct EmulatedGemmInputs {
  ConstTensor a;  // [m, k], with k < 2^32
  ConstTensor b;  // [k, n]
};

// What a call chose. All is 0 if there was nothing to multiply.
struct EmulatedGemmInfo {
  int terms = 0;     // moduli or splits; 0 if every entry went to FP64
  int products = 0;  // INT8 products of the full size
  // Entries computed in FP64: in lines with NaN or infinities, or beyond 24 moduli.
  std::int64_t fp64_entries = 0;
  // Each finite entry of A B is within error_bound (|A| |B|) + 2^-1074 of the exact one, before
  // alpha and beta. It may be infinite where `terms` was given.
  double error_bound = 0;
};

struct EmulatedGemmOutputs {
  Tensor c;  // [m, n]
  // On the host, so a call on a GPU waits for its stream to fill it. Where `terms` is given, its
  // bound may cost one more product.
  EmulatedGemmInfo* info = nullptr;
};

enum class EmulationScheme : std::uint8_t {
  crt,      // one product per modulus, joined by the Chinese remainder theorem; up to 32 moduli
  slices,   // S digits with a scale per row of A and column of B: S (S + 1) / 2 products; S <= 16
  classic,  // S digits with a scale per matrix: S^2 products, or as `slices` if pruned; S <= 16
};

struct EmulatedGemmOptions {
  EmulationScheme scheme = EmulationScheme::crt;
  // Moduli or splits. Absent, for `crt` only: as many as keep the error within
  // (sqrt(k) + 2) 2^-53 |A| |B|, and FP64 where no number does.
  std::optional<int> terms = {};
  bool prune = false;  // for `classic` only
  double alpha = 1;
  double beta = 0;
  Triangle triangle = Triangle::both;  // what is read and written of C; one alone needs m = n
};

void emulated_gemm(const EmulatedGemmInputs& inputs, const EmulatedGemmOutputs& outputs,
                   const EmulatedGemmOptions& options = {}, const Context& context = {});

}  // namespace tilewright
