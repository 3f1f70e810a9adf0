// The library that computes, as seen by the one that is preloaded.
#pragma once

#include "blas/product.h"

namespace tilewright::blas {

// The last two functions return null on success, and otherwise a message, with c untouched.
// `threads` is as in Context, and 0 moduli are automatic precision.
struct Engine {
  // False, with c untouched, if it failed or would be slower for this data at the level in use.
  bool (*emulate_if_faster)(const Product& product, int threads);
  const char* (*emulate)(const Product& product, int moduli, int threads);
  const char* (*multiply)(const Product& product, int threads);
};

inline constexpr char kEngineFile[] = "libtilewright_blas_engine.so";
inline constexpr char kEngineSymbol[] = "tilewright_blas_engine";

}  // namespace tilewright::blas
