// How far an operator with narrow weights may round its activations. Sums are never below f32.
#pragma once

#include <cstdint>

namespace tilewright {

enum class Precision : std::uint8_t {
  fp32,  // not at all
  a16,   // to 16 bits
  a8,    // to 8 bits for integer weights; float weights take this as a16
};

}  // namespace tilewright
