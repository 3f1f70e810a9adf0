// The library that computes, as seen by the one that is preloaded.
#pragma once

#include "blas/product.h"

namespace tilewright::blas {

// The functions return null on success, and otherwise a message, with c untouched. `threads` is as
// in Context, and 0 moduli are automatic precision.
struct Engine {
  bool (*beats_native)(const Product& product);  // at the level in use, which may be capped
  const char* (*emulate)(const Product& product, int moduli, int threads);
  const char* (*multiply)(const Product& product, int threads);
};

inline constexpr char kEngineFile[] = "libtilewright_blas_engine.so";
inline constexpr char kEngineSymbol[] = "tilewright_blas_engine";

}  // namespace tilewright::blas
