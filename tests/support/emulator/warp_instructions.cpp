// The instructions that 32 lanes execute together. src/gpu/instructions.cuh gives their layouts.
#include <bit>
#include <cstring>

#include "core/dtype.h"
#include "support/emulator/block.h"
#include "support/emulator/fault.h"

namespace tilewright::emulator {
namespace {

template <class Operands>
Operands& of(const Lanes& lanes, int lane) {
  return *static_cast<Operands*>(lanes[lane]);
}

// ---- Matrices of 8 x 8 elements of 16 bits

constexpr int kRowBytes = 16;
using Matrix = std::array<std::array<uint16_t, 8>, 8>;

uint32_t fragment(const Matrix& matrix, int lane, bool transposed) {
  const int g = lane / 4, t = lane % 4;
  return transposed ? matrix[2 * t][g] | uint32_t{matrix[2 * t + 1][g]} << 16
                    : matrix[g][2 * t] | uint32_t{matrix[g][2 * t + 1]} << 16;
}

struct MatrixLoad {
  std::span<uint32_t> to;
  Address row;
};

template <bool Transposed>
void execute_load(const Lanes& lanes, Site site) {
  Request request{};
  for (size_t m = 0; m < of<MatrixLoad>(lanes, 0).to.size(); ++m) {
    Matrix matrix;
    for (int i = 0; i < 8; ++i) {
      const Address row = of<MatrixLoad>(lanes, 8 * m + i).row;
      if (!row.is_shared() || row.bits % kRowBytes != 0) {
        fail_at(site, "lane ", 8 * m + i, " gives load_matrices a row that is ",
                row.is_shared() ? "misaligned" : "not in shared memory");
      }
      std::memcpy(&matrix[i], block().shared.read_as_warp(row, kRowBytes, site), kRowBytes);
      request[8 * m + i] = row.bits;
    }
    for (int lane = 0; lane < kWarp; ++lane) {
      of<MatrixLoad>(lanes, lane).to[m] = fragment(matrix, lane, Transposed);
    }
  }
  if (Counters* counters = block().counters) {
    counters->charge(Access::shared_read, request, kRowBytes, site);
  }
}

// ---- mma. Every factor is exact in f32, and so is a sum of 32 products of bytes.

float value_of(BFloat16 x) { return std::bit_cast<float>(uint32_t{x.bits} << 16); }
float value_of(std::int8_t x) { return x; }
float value_of(float x) { return std::bit_cast<float>(std::bit_cast<uint32_t>(x) & ~0x1FFFU); }

const std::vector<float>& half_values = *[] {
  auto* values = new std::vector<float>(1 << 16);
  for (int bits = 0; bits < 1 << 16; ++bits) (*values)[bits] = to_float(Float16{uint16_t(bits)});
  return values;
}();
float value_of(Float16 x) { return half_values[x.bits]; }

template <class T>
struct Product {
  gpu::SumOf<T>* c;
  const uint32_t* a;
  const uint32_t* b;
};

template <class T>
void execute_mma(const Lanes& lanes, Site site) {
  constexpr int kE = 4 / sizeof(T), kDepth = 8 * kE;
  using Register = std::array<T, kE>;
  float a[16][kDepth], b[kDepth][8];
  for (int lane = 0; lane < kWarp; ++lane) {
    const auto& own = of<Product<T>>(lanes, lane);
    const int g = lane / 4, t = lane % 4;
#pragma GCC unroll 4
    for (int e = 0; e < kE; ++e) {
#pragma GCC unroll 4
      for (int r = 0; r < 4; ++r) {
        a[g + 8 * (r % 2)][kE * t + e + 4 * kE * (r / 2)] =
            value_of(std::bit_cast<Register>(own.a[r])[e]);
      }
      for (int r = 0; r < 2; ++r) {
        b[kE * t + e + 4 * kE * r][g] = value_of(std::bit_cast<Register>(own.b[r])[e]);
      }
    }
  }
  // Lanes 4 g to 4 g + 3 hold rows g and g + 8, which are four independent chains of sums.
  using Quad = float __attribute__((vector_size(16)));
  for (int g = 0; g < 8; ++g) {
    Quad sums[2][2] = {};
    for (int k = 0; k < kDepth; ++k) {
      Quad left, right;
      std::memcpy(&left, b[k], sizeof left);
      std::memcpy(&right, b[k] + 4, sizeof right);
      for (int half = 0; half < 2; ++half) {
        sums[half][0] += a[g + 8 * half][k] * left;
        sums[half][1] += a[g + 8 * half][k] * right;
      }
    }
    for (int t = 0; t < 4; ++t) {
      auto* c = of<Product<T>>(lanes, 4 * g + t).c;
      for (int i = 0; i < 4; ++i) {
        const float sum = sums[i / 2][t / 2][t % 2 * 2 + i % 2];
        if constexpr (std::is_same_v<T, std::int8_t>) {
          c[i] = static_cast<int32_t>(c[i] + static_cast<int64_t>(sum));
        } else {
          c[i] += sum;
        }
      }
    }
  }
  if (Counters* counters = block().counters) ++counters->at(site).mmas;
}

}  // namespace

uint32_t ballot(bool vote, Site site) {
  const auto execute = [](const Lanes& lanes, Site) {
    uint32_t votes = 0;
    for (int lane = 0; lane < kWarp; ++lane) votes |= of<uint32_t>(lanes, lane) << lane;
    for (int lane = 0; lane < kWarp; ++lane) of<uint32_t>(lanes, lane) = votes;
  };
  uint32_t word = vote;
  meet_warp("ballot", execute, &word, site);
  return word;
}

uint64_t shuffle(uint64_t bits, int from_lane, Site site) {
  struct Exchange {
    uint64_t given, taken;
    int from_lane;
  };
  const auto execute = [](const Lanes& lanes, Site) {
    for (int lane = 0; lane < kWarp; ++lane) {
      auto& own = of<Exchange>(lanes, lane);
      own.taken = of<Exchange>(lanes, own.from_lane).given;
    }
  };
  Exchange exchange{bits, 0, from_lane & (kWarp - 1)};
  meet_warp("shuffle", execute, &exchange, site);
  return exchange.taken;
}

void load_matrices(std::span<uint32_t> to, const void* row, bool transposed, Site site) {
  MatrixLoad load{to, Address(row)};
  meet_warp("load_matrices", transposed ? execute_load<true> : execute_load<false>, &load, site);
}

uint32_t transpose_matrix(uint32_t matrix, Site site) {
  const auto execute = [](const Lanes& lanes, Site) {
    Matrix whole;
    for (int lane = 0; lane < kWarp; ++lane) {
      std::memcpy(&whole[lane / 4][lane % 4 * 2], lanes[lane], sizeof(uint32_t));
    }
    for (int lane = 0; lane < kWarp; ++lane)
      of<uint32_t>(lanes, lane) = fragment(whole, lane, true);
  };
  meet_warp("transpose_matrix", execute, &matrix, site);
  return matrix;
}

template <gpu::Factor T>
void mma(gpu::SumOf<T>* c, const uint32_t* a, const uint32_t* b, Site site) {
  Product<T> product{c, a, b};
  meet_warp("mma", execute_mma<T>, &product, site);
}

template void mma<BFloat16>(float*, const uint32_t*, const uint32_t*, Site);
template void mma<Float16>(float*, const uint32_t*, const uint32_t*, Site);
template void mma<float>(float*, const uint32_t*, const uint32_t*, Site);
template void mma<std::int8_t>(int32_t*, const uint32_t*, const uint32_t*, Site);

}  // namespace tilewright::emulator
