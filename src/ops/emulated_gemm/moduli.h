// The constants of the Chinese remainder theorem for the first L moduli, with product P.
//
// An integer Z with |Z| < P / 2 and residues R_p is  sum(W_p R_p) - q P,  where
// W_p = (P / p) ((P / p)^-1 mod p),  and q is the nearest integer to  sum(W_p R_p) / P.
// Ozaki, Uchino and Imamura, "Ozaki Scheme II", 2025.
#pragma once

#include <bit>

#include "ops/emulated_gemm/problem.h"

namespace tilewright::emulation {

inline constexpr int kLimbBits = 40;
inline constexpr int kMaxLimbs = 7;  // 32 moduli have 241 bits

// Operands are scaled to keep |Z| within 1023 / 1024 of P / 2: the margin makes q certain.
struct Limit {
  int bits;
  uint64_t top;  // its leading 64 bits

  // The largest g with 4^g squares <= limit, for squares > 0.
  constexpr int headroom(uint64_t squares) const {
    // The exponent of a double, since kernels lack countl_zero. Its upper part converts exactly.
    const bool wide = squares >> 32 != 0;
    const auto part = static_cast<double>(static_cast<uint32_t>(wide ? squares >> 32 : squares));
    const int length =
        static_cast<int>(std::bit_cast<uint64_t>(part) >> 52) - 1022 + (wide ? 32 : 0);
    return (bits - length - (squares << (64 - length) > top ? 1 : 0)) >> 1;
  }
};

struct Basis {
  int count;
  int moduli[kMaxModuli];

  // W_p and P, times 2^padding, in limbs from the top down. The padding fills P's first limb, which
  // is then enough to find q.
  int limbs, padding;
  double weights[kMaxModuli][kMaxLimbs];
  double product[kMaxLimbs];

  Limit limit;
};

const Basis& basis_of(int count);

}  // namespace tilewright::emulation
