// Rearranging a layer's weights on the host into the blob of layout.h.
#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "core/parallel.h"
#include "ops/int4_linear/layout.h"

namespace tilewright::linear {
namespace {

constexpr int kBlobAlignment = 256;  // an allocation's, so that blobs can lie end to end

int bits_of(DType dtype) { return dtype == DType::i32 ? 4 : dtype == DType::i8 ? 8 : 16; }

bool has_one_group(const Format& f) { return f.dtype != DType::i32 || f.group_size >= f.inputs; }

// The most inputs, up to a tile's, that divide a group of whole slabs.
int run_inputs(const Format& f) {
  const int most = slabs_of_tile(bits_of(f.dtype)) * kSlab;
  return has_one_group(f) ? most : std::gcd(most, round_up(f.group_size, kSlab));
}

int group_of(const Problem& p, int input) {
  return p.groups ? static_cast<int>(p.groups->integer(input)) : input / p.group_size;
}

// Where each group begins once all are padded to whole runs, and where the last one ends.
std::vector<int> group_starts(const Problem& p, int run) {
  std::vector<int> starts(ceil_div(p.inputs, p.group_size) + 1);
  for (int k = 0; k < p.inputs; ++k) ++starts[group_of(p, k) + 1];
  for (size_t g = 1; g < starts.size(); ++g) starts[g] = starts[g - 1] + round_up(starts[g], run);
  return starts;
}

class Packer {
 public:
  Packer(const Problem& p, const Layout& layout)
      : p_(p), layout_(layout), order_(layout.depth, -1) {
    std::vector<int> next = group_starts(p, layout.tile.run_slabs * kSlab);
    for (int k = 0; k < p.inputs; ++k) order_[next[group_of(p, k)]++] = k;
  }

  const std::vector<int32_t>& order() const { return order_; }

  // Into a band that starts as zeros.
  void pack_output(int n, std::byte* band) const {
    const auto* row = p_.matrix.at(n);
    switch (p_.matrix.dtype) {
      case DType::i32:
        put_codes<4>(n, band, [&](int k) { return at<uint32_t>(row, k / 8) >> k % 8 * 4 & 15; });
        break;
      case DType::i8:
        put_codes<8>(n, band, [&](int k) { return at<std::uint8_t>(row, k); });
        break;
      case DType::bf16:
        put_codes<16>(n, band, [&](int k) { return at<uint16_t>(row, k); });
        break;
      default:
        put_codes<16>(n, band, [&](int k) {
          return to_bfloat16(static_cast<float>(p_.matrix.real(n, k))).bits;
        });
    }
    if (p_.scales) put_scales(n, band);
  }

 private:
  template <class T>
  static T at(const std::byte* row, int index) {
    return reinterpret_cast<const T*>(row)[index];
  }

  template <int Bits>
  void put_codes(int n, std::byte* band, const auto& code_of) const {
    constexpr int kInputs = slabs_of_tile(Bits) * kSlab, kPairs = 16 / Bits;  // of a tile, a word
    const int g = n % kBand / 4, h = n % 4 / 2;
    for (int64_t tile = 0; tile < layout_.tile.count; ++tile) {
      auto* words = reinterpret_cast<uint32_t*>(band + tile * layout_.tile.bytes);
      const int32_t* inputs = &order_[tile * kInputs];
      for (int k = 0; k < kInputs; k += 2) {
        const auto code = [&](int e) { return inputs[k + e] < 0 ? 0U : code_of(inputs[k + e]); };
        const int pair = 4 * (k / 16 * 2 + h) + k % 4 + n % 2;  // among the lane's
        const int word = pair / kPairs, lane = 4 * g + k % 16 / 4;
        words[word / 4 * (kQuarterBytes / 4) + 4 * lane + word % 4] |= (code(0) | code(1) << 16)
                                                                       << pair % kPairs * Bits;
      }
    }
  }

  void put_scales(int n, std::byte* band) const {
    const TileLayout& tile = layout_.tile;
    const int runs = slabs_of_tile(tile.bits) / tile.run_slabs;
    const int64_t size = size_of(tile.scale_type), column = n % kBand;
    for (int64_t run = 0; run < int64_t{runs} * tile.count; ++run) {
      const int input = order_[run * tile.run_slabs * kSlab];
      if (input < 0) continue;
      const int group = group_of(p_, input);
      std::byte* to = band + run / runs * tile.bytes + kCodeBytes + run % runs * tile.run_bytes;
      std::memcpy(to + column * size, p_.scales->at(n, group), size);
      if (p_.zeros) to[kBand * size + column] = *p_.zeros->at(n, group);
    }
  }

  const Problem& p_;
  const Layout& layout_;
  std::vector<int32_t> order_;
};

}  // namespace

Layout::Layout(const Format& f) : tile{}, bands(ceil_div(f.outputs, kBand)) {
  tile.bits = bits_of(f.dtype);
  tile.run_slabs = run_inputs(f) / kSlab;
  tile.scale_type = f.scale_type;
  tile.has_zeros = f.has_zeros;
  if (tile.bits < 16) tile.run_bytes = kBand * (size_of(f.scale_type) + int{f.has_zeros});
  tile.bytes = kCodeBytes + slabs_of_tile(tile.bits) / tile.run_slabs * tile.run_bytes;

  const bool ragged = !has_one_group(f) && f.group_size % kSlab != 0;
  ordered = f.ordered_depth > 0 || ragged;
  const int places = f.ordered_depth > 0 ? f.ordered_depth
                     : ragged ? ceil_div(f.inputs, f.group_size) * round_up(f.group_size, kSlab)
                              : f.inputs;
  tile.count = ceil_div(places, slabs_of_tile(tile.bits) * kSlab);
  depth = tile.count * slabs_of_tile(tile.bits) * kSlab;

  bias = int64_t{bands} * tile.count * tile.bytes;
  order = bias + (f.has_bias ? int64_t{4} * bands * kBand : 0);
  bytes = round_up(order + (ordered ? int64_t{4} * depth : 0), kBlobAlignment);
}

Format format_of(const Problem& p) {
  Format f{.dtype = p.matrix.dtype,
           .outputs = p.outputs(),
           .inputs = p.inputs,
           .group_size = p.matrix.dtype == DType::i32 ? p.group_size : 0,
           .scale_type = p.scales ? p.scales->dtype : DType::f32,
           .has_zeros = p.zeros.has_value(),
           .has_bias = p.bias.has_value()};
  if (p.groups) f.ordered_depth = group_starts(p, run_inputs(f)).back();
  return f;
}

int64_t packed_bytes(const Format& format) { return Layout(format).bytes; }

void pack(const Problem& p, std::byte* blob, const Context& context) {
  const Layout layout(format_of(p));
  const Packer packer(p, layout);
  const int64_t band_bytes = layout.bias / layout.bands;
  parallel(threads_for(context, static_cast<double>(layout.bytes)), [&](Team team) {
    const auto [first, end] = team.share(layout.bands);
    for (int band = first; band < end; ++band) {
      std::memset(blob + band * band_bytes, 0, band_bytes);
      for (int n = band * kBand; n < std::min((band + 1) * kBand, p.outputs()); ++n)
        packer.pack_output(n, blob + band * band_bytes);
    }
  });
  std::memset(blob + layout.bias, 0, layout.bytes - layout.bias);
  for (int n = 0; p.bias && n < p.outputs(); ++n)
    write_real(blob + layout.bias, DType::f32, n, p.bias->real(n));
  if (layout.ordered)
    std::ranges::copy(packer.order(), reinterpret_cast<int32_t*>(blob + layout.order));
}

}  // namespace tilewright::linear
