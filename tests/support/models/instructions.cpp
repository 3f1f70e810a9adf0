#include "support/models/instructions.h"

#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "core/dtype.h"

namespace tilewright::model {
namespace {

float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; }

float half(uint32_t word, int index) {
  return flushed(to_float(BFloat16{static_cast<uint16_t>(word >> 16 * index)}));
}

// The product of two bf16 values is exact in a double, and so far from its precision that rounding
// the sum twice changes nothing. That is many times faster than a software fma.
float multiply_add(float sum, uint32_t a, uint32_t b, int index) {
  return flushed(static_cast<float>(double{half(a, index)} * half(b, index) + flushed(sum)));
}

void require(bool holds, const char* fault) {
  if (holds) return;
  std::fprintf(stderr, "AMX model: %s\n", fault);
  std::abort();
}

}  // namespace

uint16_t round_to_bf16(float value) { return to_bfloat16(flushed(value)).bits; }

float dot_bf16_pairs(float sum, uint32_t a, uint32_t b) {
  return multiply_add(multiply_add(sum, a, b, 1), a, b, 0);
}

float dot_bf16_tile(float sum, const uint32_t* a, const uint32_t* b, int words) {
  float even = 0, odd = 0;
  for (int k = 0; k < words; ++k) {
    even = multiply_add(even, a[k], b[k], 0);
    odd = multiply_add(odd, a[k], b[k], 1);
  }
  return flushed(flushed(sum) + flushed(even + odd));
}

uint32_t dot_bytes(uint32_t sum, uint32_t unsigned_bytes, uint32_t signed_bytes) {
  for (int shift = 0; shift < 32; shift += 8) {
    sum += static_cast<std::uint8_t>(unsigned_bytes >> shift) *
           static_cast<std::int8_t>(signed_bytes >> shift);
  }
  return sum;
}

void add_byte_square(void* sums, const void* rows, const void* cols) {
  std::array<uint32_t, 16> c{};
  std::memcpy(c.data(), sums, sizeof c);
  const auto *a = static_cast<const std::int8_t*>(rows), *b = static_cast<const std::int8_t*>(cols);
  for (int e = 0; e < 16; ++e) {
    for (int k = 0; k < 8; ++k) c[e] += a[e / 4 * 8 + k] * b[e % 4 * 8 + k];
  }
  std::memcpy(sums, c.data(), sizeof c);
}

TileUnit& TileUnit::of_thread() {
  thread_local TileUnit unit;
  return unit;
}

void TileUnit::configure(const simd::TileConfig& config) {
  require(config.palette == 1 && config.start_row == 0, "bad palette or start row");
  for (int tile = 0; tile < 16; ++tile) {
    const int rows = config.rows[tile], bytes = config.row_bytes[tile];
    require(rows <= (tile < simd::kTiles ? simd::kTileRows : 0) && bytes <= simd::kTileRowBytes &&
                (rows == 0) == (bytes == 0),
            "bad tile shape");
  }
  config_ = config;
  tiles_ = {};
}

void TileUnit::release() { config_ = {}; }

TileUnit::Tile& TileUnit::configured(int tile) {
  require(config_.palette == 1 && config_.rows[tile] > 0, "unconfigured tile");
  require(config_.row_bytes[tile] % 4 == 0, "tile width is not a multiple of 4");
  return tiles_.at(tile);
}

void TileUnit::zero(int tile) { configured(tile) = {}; }

void TileUnit::load(int tile, const void* from, int64_t stride) {
  Tile& rows = configured(tile) = {};
  for (int r = 0; r < config_.rows[tile]; ++r) {
    std::memcpy(rows[r].data(), static_cast<const std::byte*>(from) + r * stride,
                config_.row_bytes[tile]);
  }
}

void TileUnit::store(int tile, void* to, int64_t stride) {
  const Tile& rows = configured(tile);
  for (int r = 0; r < config_.rows[tile]; ++r) {
    std::memcpy(static_cast<std::byte*>(to) + r * stride, rows[r].data(), config_.row_bytes[tile]);
  }
}

void TileUnit::multiply(int c, int a, int b,
                        uint32_t (*dot)(uint32_t, const uint32_t*, const uint32_t*, int)) {
  Tile& sums = configured(c);
  const Tile &left = configured(a), &right = configured(b);
  require(c != a && c != b && a != b, "operands are not distinct");
  require(config_.rows[c] == config_.rows[a] && config_.row_bytes[c] == config_.row_bytes[b] &&
              config_.row_bytes[a] == 4 * config_.rows[b],
          "shapes do not match");
  for (int n = 0; n < config_.row_bytes[c] / 4; ++n) {
    Row column{};
    for (int k = 0; k < config_.rows[b]; ++k) column[k] = right[k][n];
    for (int m = 0; m < config_.rows[c]; ++m) {
      sums[m][n] = dot(sums[m][n], left[m].data(), column.data(), config_.rows[b]);
    }
  }
}

void TileUnit::dot_bf16(int c, int a, int b) {
  multiply(c, a, b, [](uint32_t sum, const uint32_t* row, const uint32_t* column, int words) {
    return std::bit_cast<uint32_t>(dot_bf16_tile(std::bit_cast<float>(sum), row, column, words));
  });
}

void TileUnit::dot_bytes(int c, int a, int b) {
  multiply(c, a, b, [](uint32_t sum, const uint32_t* row, const uint32_t* column, int words) {
    for (int k = 0; k < words; ++k) sum = model::dot_bytes(sum, column[k], row[k]);
    return sum;
  });
}

}  // namespace tilewright::model
