// What host code and kernels both know of a 910B. CANN's compiler reads this too, so it is C++17.
#pragma once

#include <cstdint>

// Marks a function of the Ascend library that the main library finds by name. Only plain data
// crosses to a kernel's file: CANN may compile it for another ABI of the standard library.
#define TILEWRIGHT_ASCEND_ENTRY extern "C" __attribute__((visibility("default")))

namespace tilewright::ascend {

using Stream = void*;  // an aclrtStream; null is the default stream

constexpr int kBlockBytes = 32;    // local memory is addressed and copied in these
constexpr int kRepeatBytes = 256;  // what the vector unit takes in one step
constexpr int kMaxRepeats = 255;   // of one vector call; also the longest stride, in blocks
constexpr int kBlockFloats = kBlockBytes / sizeof(float);
constexpr int kFractalSide = 16;          // a cube core multiplies squares of this side
constexpr int kOperandBytes = 64 * 1024;  // of L0A, and of L0B
// Of a vector core's 192 KiB, CANN keeps the rest.
constexpr int kUnifiedBufferBytes = 184 * 1024 - 256;

// The first argument of every entry that starts a kernel.
struct Launch {
  uint32_t blocks;  // vector cores, or groups if the kernel is mixed
  Stream stream;
};

}  // namespace tilewright::ascend
