// A fractal is 16 x 16 elements. With R and C rounded up to 16, element (i, j) of a matrix is at:
//
//   zN (L1, L0C)      (j / 16) 16 R + 16 i + j % 16
//   zZ (L0A, m x k)   (i / 16) 16 C + (j / 16) 256 + 16 (i % 16) + j % 16
//   nZ (L0B, k x n)   (i / 16) 16 C + 16 j + i % 16
#include "support/ascend/api/cube.h"

#include <algorithm>

#include "core/integer.h"
#include "support/ascend/call.h"

namespace AscendC::model {
namespace {

using tilewright::ceil_div, tilewright::round_up;

constexpr int kSide = 16, kFractal = kSide * kSide, kFractalBytes = 2 * kFractal;
constexpr int kFloatRowBytes = kSide * sizeof(float), kFloatFractalBytes = kSide * kFloatRowBytes;
constexpr int64_t kMaxSide = 4095, kMaxStoredRows = 8192;
// A product with this many fractals of C outlasts the cube's pipeline, so the next needs no
// barrier.
constexpr int64_t kPipelineFractals = 10;

template <class T>
std::span<T> elements(std::span<std::byte> bytes) {
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

// An operand of Mmad, row-major. Padding beyond its sizes may hold anything.
std::vector<float> unpack(const Call& call, const char* role, const Place& place, int64_t count,
                          int64_t rows, int64_t columns, const auto& offset_of) {
  const auto packed = elements<const uint16_t>(call.touch(Use::read, place, 0, count * place.size));
  std::vector<uint16_t> bits(rows * columns);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) bits[i * columns + j] = packed[offset_of(i, j)];
  }
  const int64_t bad = std::ranges::find(bits, kPoison) - bits.begin();
  call.require(bad == std::ssize(bits), "element (", bad / columns, ", ", bad % columns, ") of ",
               role, " is read, but was never written");
  std::vector<float> values(bits.size());
  widen(std::as_bytes(std::span(bits)), place.type, values.data());
  return values;
}

}  // namespace

void fill_l1(const Place& to, int64_t repeats, int64_t blocks, int64_t gap, const void* value,
             Site site) {
  const Call call("InitConstValue", PIPE_MTE2, site);
  call.require_place("the destination", to, Memory::l1);
  for (int64_t t = 0; t < repeats; ++t) {
    fill(call.touch(Use::write, to, t * (blocks + gap) * kBlock, blocks * kBlock), value, to.size);
  }
}

void load_fractals(const Place& to, const Place& from, const LoadData2DParams& params, Site site) {
  const Call call("LoadData", PIPE_MTE1, site);
  call.require_place("the destination", to, to.memory == Memory::l0b ? Memory::l0b : Memory::l0a,
                     kFractalBytes);
  call.require_place("the source", from, Memory::l1);
  call.require(to.size == 2 && params.reserved == 0,
               "only 16-bit elements, with sid and addrMode 0, are modelled");
  for (int64_t t = 0; t < params.repeats; ++t) {
    const int64_t source = params.first + t * params.src_stride, target = t * (1 + params.dst_gap);
    const auto in = elements<const uint16_t>(
        call.touch(Use::carry, from, source * kFractalBytes, kFractalBytes));
    const auto out =
        elements<uint16_t>(call.touch(Use::write, to, target * kFractalBytes, kFractalBytes));
    for (int e = 0; e < kFractal; ++e)
      out[e] = in[params.transposes ? e % kSide * kSide + e / kSide : e];
  }
}

void multiply(const Place& c, const Place& a, const Place& b, const MmadParams& params, Site site) {
  const int64_t m = params.m, n = params.n, k = params.k;
  const int64_t rows = round_up(m, kSide), columns = round_up(n, kSide), depth = round_up(k, kSide);
  const Call call("Mmad", PIPE_M, site, rows * columns >= kPipelineFractals * kFractal);
  call.require_place("A", a, Memory::l0a, kFractalBytes);
  call.require_place("B", b, Memory::l0b, kFractalBytes);
  call.require_place("C", c, Memory::l0c, kFloatFractalBytes);
  call.require(params.plain && (a.type == Type::f16 || a.type == Type::bf16),
               "only half and bf16, with no unit flag and no bias, are modelled");
  call.require(std::min({m, n, k}) > 0, "multiplies nothing");
  call.require_at_most("a side", std::max({m, n, k}), kMaxSide);
  call.core.counters.multiply_adds += rows * columns * depth;

  // A single row is read as a plain vector.
  const auto left =
      unpack(call, "A", a, m == 1 ? k : rows * depth, m, k, [=](int64_t i, int64_t j) {
        return m == 1 ? j
                      : i / kSide * kSide * depth + j / kSide * kFractal + i % kSide * kSide +
                            j % kSide;
      });
  const auto right = unpack(call, "B", b, depth * columns, k, n, [=](int64_t i, int64_t j) {
    return i / kSide * kSide * columns + kSide * j + i % kSide;
  });
  const int64_t bytes = rows * columns * sizeof(float);
  if (!params.overwrites) call.touch(Use::read_in_place, c, 0, bytes);
  const auto tile = call.touch(Use::write, c, 0, bytes);
  if (params.overwrites) fill(tile);
  std::vector<float> row(n);
  for (int64_t i = 0; i < m; ++i) {
    std::ranges::fill(row, 0);
    for (int64_t l = 0; l < k; ++l) {
      const float factor = left[i * k + l];
      for (int64_t j = 0; j < n; ++j) row[j] += factor * right[l * n + j];
    }
    for (int64_t j = 0; j < n; ++j) {
      float& sum = elements<float>(tile)[j / kSide * kSide * rows + kSide * i + j % kSide];
      sum = params.overwrites ? row[j] : sum + row[j];
    }
  }
}

void store_product(const Place& to, const Place& from, const FixpipeParamsV220& params, bool nz,
                   Site site) {
  const int64_t m = params.m, n = params.n;
  const Call call("Fixpipe", PIPE_FIX, site);
  call.require_place("the source", from, Memory::l0c, kFloatRowBytes);
  call.require_place("the destination", to, Memory::gm, nz ? kBlock : to.size);
  const QuantMode_t mode = to.type == Type::f16    ? F322F16
                           : to.type == Type::bf16 ? F322BF16
                                                   : NoQuant;
  call.require(to.type != Type::other && params.quantPre == mode,
               "quantPre must suit the destination's type");
  call.require(m > 0 && n > 0, "stores nothing");
  call.require_at_most("nSize", n, kMaxSide);
  call.require_at_most("mSize", m, nz ? UINT16_MAX : kMaxStoredRows);
  call.require(params.src_stride % kSide == 0 && params.src_stride >= m,
               "srcStride must be the product's m rounded up to 16, got ", params.src_stride);
  call.require(!nz || n % kSide == 0, "nSize must be a multiple of 16 for NZ, got ", n);

  if (!nz) call.core.counters.converted_bytes += m * n * to.size;

  // In the destination's order: strips of 16 columns, or whole rows.
  std::vector<float> values(m * n);
  for (int64_t strip = 0; strip < ceil_div(n, kSide); ++strip) {
    const auto in = elements<const float>(call.touch(
        Use::read, from, strip * params.src_stride * kFloatRowBytes, m * kFloatRowBytes));
    const int64_t width = std::min<int64_t>(kSide, n - strip * kSide);
    for (int64_t i = 0; i < m; ++i) {
      std::copy_n(&in[i * kSide], width,
                  &values[nz ? (strip * m + i) * kSide : i * n + strip * kSide]);
    }
  }
  if (params.relu) std::ranges::replace_if(values, [](float value) { return value < 0; }, 0.0F);
  const int64_t burst = nz ? m * kSide : n, step = params.dst_stride * (nz ? kBlock : to.size);
  std::vector<std::byte> bytes(burst * to.size);
  for (int64_t t = 0; t < m * n / burst; ++t) {
    narrow(&values[t * burst], to.type, bytes);
    call.store(to, t * step, bytes);
  }
}

}  // namespace AscendC::model
