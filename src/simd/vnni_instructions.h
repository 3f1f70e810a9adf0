// VNNI, at 256 or 512 bits. Tests put a software model in this file's place.
#pragma once

#include "simd/types.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {

// vpdpbusd: adds each word's four products of an unsigned and a signed byte, without saturation.
// Assembly, because around the intrinsic g++ 12 copies every sum to another register and back.
TILEWRIGHT_INLINE Words dot_bytes(Words sum, Words unsigned_bytes, Words signed_bytes) {
#if TILEWRIGHT_VECTOR_BYTES == 64
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(unsigned_bytes), "v"(signed_bytes));
#else
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(unsigned_bytes), "x"(signed_bytes));
#endif
  return sum;
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
