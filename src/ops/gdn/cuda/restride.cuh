// A copy between two layouts of a 16-bit [B, T, H, d], for tensors whose rows cp.async cannot take.
// transformers' v is one: its tokens are adjacent.
#pragma once

#include "ops/gdn/cuda/view.cuh"

namespace tilewright::gdn {

// A block moves a square of tokens by elements, whose sides are two sectors long.
inline constexpr int kSquare = kWarp, kRestrideThreads = 4 * kWarp;

struct Restriding {
  Input<4> from;
  Output<4> to;
  int64_t tokens;
  unsigned heads, size;
};

// A word to an element, and an odd pitch: neither rows nor columns have bank conflicts.
using Square = uint32_t[kSquare][kSquare + 1];

static __global__ void __launch_bounds__(kRestrideThreads) restride(const Restriding p) {
  auto& square = shared_as<Square>();
  const unsigned across = ceil_div(p.size, kSquare), unit = block_index() / across;
  const auto down = static_cast<unsigned>(ceil_div(p.tokens, kSquare));
  const int64_t first_element = int64_t{block_index() % across} * kSquare;
  const int64_t first_token = int64_t{unit / p.heads % down} * kSquare;
  // Lanes go along whichever axis is adjacent in memory.
  const auto for_elements = [&](const auto& view, auto visit) {
    const bool along_tokens = view.strides[1] == 1;
#pragma unroll
    for (int first = 0; first < kSquare; first += kRestrideThreads / kWarp) {
      const int line = first + warp_index();
      const int t = along_tokens ? lane_index() : line, e = along_tokens ? line : lane_index();
      if (first_token + t >= p.tokens || first_element + e >= p.size) continue;
      visit(view.template at<uint16_t>(unit / p.heads / down, first_token + t, unit % p.heads,
                                       first_element + e),
            &square[t][e]);
    }
  };
  for_elements(p.from, [](const uint16_t* from, uint32_t* to) { store(to, load(from)); });
  sync_block();
  for_elements(p.to, [](uint16_t* to, const uint32_t* from) { store(to, load(from)); });
}

static void launch_restride(const Array& from, const MutableArray& to, Stream stream) {
  const Dims& shape = from.shape;
  const int64_t squares = ceil_div(shape[1], kSquare) * ceil_div(shape[3], kSquare);
  launch(restride, {shape[0] * shape[2] * squares, kRestrideThreads, sizeof(Square)}, stream,
         {from, to, shape[1], static_cast<unsigned>(shape[2]), static_cast<unsigned>(shape[3])});
}

}  // namespace tilewright::gdn
