// What one warp does with its band, in either kernel: fetch a tile, multiply it, and write outputs.
//
// A code less its zero point is exact in bf16, but its product with a scale is not. So each run is
// summed unscaled, and the scale multiplies that sum in f32.
#pragma once

#include "gpu/kernel.cuh"
#include "ops/int4_linear/layout.h"

namespace tilewright::linear {

using gpu::Site, gpu::Vec;

// A lane's B fragments for one slab of one group of rows: two steps of two registers.
using Inputs = Vec<uint32_t, 4>;

// A lane's four outputs, for rows 2 t and 2 t + 1 of each group.
template <int Groups>
struct Sums {
  TILEWRIGHT_DEVICE Vec<float, 4> row(int group, int e) const {
    return {of[group][0][e], of[group][0][2 + e], of[group][1][e], of[group][1][2 + e]};
  }

  float of[Groups][2][4] = {};
};

// The layers of one launch, whose bands are numbered through.
struct Product {
  static constexpr int kMaxParts = 4;  // queries, keys, values and a gate

  struct Part {
    const std::byte* tiles;
    const float* bias;  // or null
    float* y;
    int outputs, first_band;
  };

  Part parts[kMaxParts];
  int part_count, bands;
  TileLayout tile;
  int rows, inputs;
  matrix::BlockC x;
  const Inputs* rounded;  // x as [groups of rows][slabs][lanes], unless the kernel reads x itself
  int64_t y_stride;
};

// How codes become the registers of mma.
template <int Bits, int RunSlabs = slabs_of_tile(Bits)>
struct Codes {
  static constexpr int kBits = Bits, kSlabs = slabs_of_tile(Bits), kRunSlabs = RunSlabs;
  static constexpr int kPairs = 16 / Bits;  // in a word

  // Twice the bf16 128, whose last place is 1: seven bits that are ORed into it are added to it.
  static constexpr uint32_t kBase = 0x43004300;

  // `zero` is twice 128 plus the zero point.
  static TILEWRIGHT_DEVICE uint32_t expand(uint32_t word, int pair, uint32_t zero) {
    const uint32_t bits = word >> pair * Bits;
    if constexpr (Bits == 4) {
      return gpu::subtract_bf16_pairs((bits & 0x000F000F) | kBase, zero);
    } else if constexpr (Bits == 8) {  // the sign bit turns 128 into 256
      return gpu::subtract_bf16_pairs((bits & 0x007F007F) | kBase, (bits & 0x00800080) | kBase);
    } else {
      return bits;
    }
  }
};

class Band {
 public:
  TILEWRIGHT_DEVICE Band(const Product& p, int number) : p_(p) {
#pragma unroll
    for (int i = 1; i < Product::kMaxParts; ++i) {
      if (i < p.part_count && number >= p.parts[i].first_band) part_ = i;
    }
    number -= part().first_band;
    tiles_ = part().tiles + int64_t{number} * p.tile.count * p.tile.bytes;
    output_ = number * kBand + gpu::lane_index() / 4 * 4;
  }

  // The caller commits, waits and synchronises.
  TILEWRIGHT_DEVICE void fetch(int tile, std::byte* to, Site site = {}) const {
    constexpr int kMostBytes = kCodeBytes + 4 * kBand * 5;  // four runs, of f32 and zero points
    const int own = gpu::lane_index() * gpu::kVectorBytes;
    const std::byte* from = tiles_ + int64_t{tile} * p_.tile.bytes + own;
#pragma unroll
    for (int at = 0; at < kMostBytes; at += kQuarterBytes) {
      if (at < kCodeBytes || at + own < p_.tile.bytes)
        gpu::copy_async(to + own + at, from + at, gpu::kVectorBytes, site);
    }
  }

  // `tile` is in shared memory, and inputs_of(group, slab) gives Inputs.
  template <class C, int Groups, class InputsOf>
  TILEWRIGHT_DEVICE void multiply(Sums<Groups>& sums, const std::byte* tile,
                                  InputsOf inputs_of) const {
    if constexpr (C::kBits == 16) {
      add_slab<C>(sums, tile, 0, {}, inputs_of);
    } else {
#pragma unroll
      for (int run = 0; run < C::kSlabs / C::kRunSlabs; ++run) {
        const std::byte* numbers = tile + kCodeBytes + run * p_.tile.run_bytes;
        const Vec<uint32_t, 4> zeros = load_zeros<C>(numbers);
        const Vec<float, 4> scales = load_scales(numbers);
        Sums<Groups> unscaled;
#pragma unroll
        for (int slab = 0; slab < C::kRunSlabs; ++slab)
          add_slab<C>(unscaled, tile, run * C::kRunSlabs + slab, zeros, inputs_of);
#pragma unroll
        for (int i = 0; i < 8 * Groups; ++i) {
          float& sum = sums.of[i / 8][i / 4 % 2][i % 4];
          sum = fmaf(scales[i / 2 % 4], unscaled.of[i / 8][i / 4 % 2][i % 4], sum);
        }
      }
    }
  }

  // The lane's outputs of one row, which may be past the last.
  TILEWRIGHT_DEVICE void write(int row, Vec<float, 4> values, Site site = {}) const {
    if (row >= p_.rows) return;
    if (part().bias != nullptr) {
      const auto bias = gpu::load<4>(part().bias + output_, site);
#pragma unroll
      for (int i = 0; i < 4; ++i) values[i] += bias[i];
    }
    float* to = part().y + row * p_.y_stride + output_;
    if (output_ + 4 <= part().outputs && reinterpret_cast<uintptr_t>(to) % sizeof values == 0)
      return gpu::store(to, values, site);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (output_ + i < part().outputs) gpu::store(to + i, values[i], site);
    }
  }

 private:
  TILEWRIGHT_DEVICE const Product::Part& part() const { return p_.parts[part_]; }

  template <class C, int Groups, class InputsOf>
  static TILEWRIGHT_DEVICE void add_slab(Sums<Groups>& sums, const std::byte* tile, int slab,
                                         const Vec<uint32_t, 4>& zeros, InputsOf inputs_of) {
    constexpr int kQuarters = 4 / C::kSlabs;
    const auto* own = reinterpret_cast<const Vec<uint32_t, 4>*>(tile) + gpu::lane_index();
    Vec<uint32_t, 4> words[kQuarters];
#pragma unroll
    for (int i = 0; i < kQuarters; ++i)
      words[i] = gpu::load(own + (slab * kQuarters + i) * gpu::kWarp);
    uint32_t weights[4][4];
#pragma unroll
    for (int pair = 0; pair < 16; ++pair) {
      const int word = pair / C::kPairs, output = pair / 4 % 2 * 2 + pair % 2;
      weights[pair / 4][pair % 4] =
          C::expand(words[word / 4][word % 4], pair % C::kPairs, zeros[output]);
    }
#pragma unroll
    for (int group = 0; group < Groups; ++group) {
      const Inputs x = inputs_of(group, slab);
#pragma unroll
      for (int f = 0; f < 4; ++f)
        gpu::mma<BFloat16>(sums.of[group][f % 2], weights[f], {x[f / 2 * 2], x[f / 2 * 2 + 1]});
    }
  }

  TILEWRIGHT_DEVICE Vec<float, 4> load_scales(const std::byte* numbers) const {
    const auto as = [&]<class T>(T) {
      return gpu::widen(gpu::load<4>(reinterpret_cast<const T*>(numbers) + output_ % kBand));
    };
    return TILEWRIGHT_WITH_FLOAT_TYPE(p_.tile.scale_type, as);
  }

  template <class C>
  TILEWRIGHT_DEVICE Vec<uint32_t, 4> load_zeros(const std::byte* numbers) const {
    uint32_t bytes = 0x08080808;
    if (C::kBits == 4 && p_.tile.has_zeros) {
      bytes = gpu::load(
          reinterpret_cast<const uint32_t*>(numbers + p_.tile.run_bytes - kBand + output_ % kBand));
    }
    Vec<uint32_t, 4> zeros;
#pragma unroll
    for (int i = 0; i < 4; ++i) zeros[i] = (bytes >> 8 * i & 15) * 0x10001 + C::kBase;
    return zeros;
  }

  const Product& p_;
  int part_ = 0;  // a copy of the part would hold registers until the outputs are written
  const std::byte* tiles_;
  int output_;  // the lane's first, in its part
};

}  // namespace tilewright::linear
