// f32 block products. Compiled per vector width.
#include "core/dispatch.h"
#include "matrix/register_tiles.h"
#include "simd/vec.h"

#if defined(__riscv_v_fixed_vlen)
#include "matrix/widened_panels.h"
#endif

namespace tilewright::matrix {
namespace {

using simd::Words;

struct MultiplyAdd {
  static constexpr DType kA = DType::f32, kB = DType::f32;
  using Sum = simd::Vec;

  TILEWRIGHT_INLINE static Sum multiply_add(Sum sum, auto a, Words b) {
    return simd::multiply_add(sum, a, simd::as<Sum>(b));
  }
};

// For weights that stay bf16 in memory, on levels with no fast bf16 product.
struct WideningMultiplyAdd : MultiplyAdd {
  static constexpr DType kB = DType::bf16;
  static constexpr int kParts = 2;

  TILEWRIGHT_INLINE static Words widen(Words b, int part) {
    return part == 0 ? b << 16 : b & 0xFFFF0000;
  }
};

constexpr auto kProducts = RegisterTiles<MultiplyAdd>::products();
constexpr auto kWideningProducts = RegisterTiles<WideningMultiplyAdd>::products();

#if defined(__riscv_v_fixed_vlen)

constexpr auto kHalfProducts = WidenedPanels<kProducts>::products();

#else

// The same for f16.
struct HalfMultiplyAdd : MultiplyAdd {
  static constexpr DType kB = DType::f16;
  static constexpr int kParts = 2;

#if defined(__ARM_FEATURE_SVE_BITS)
  TILEWRIGHT_INLINE static Words widen(Words b, int part) {
    return simd::as<Words>(simd::from_f16_in_words(b, part));
  }
#else
  // A vector is stored with all its first values before all its second ones.
  struct Parts {
    simd::Halves of[2];
  };

  TILEWRIGHT_INLINE static Words encode(Words b) {
    return simd::as<Words>(Parts{{simd::low_halves(b), simd::low_halves(b >> 16)}});
  }
  TILEWRIGHT_INLINE static Words widen(Words b, int part) {
    return simd::as<Words>(simd::from_f16(simd::as<Parts>(b).of[part]));
  }
#endif
};

constexpr auto kHalfProducts = RegisterTiles<HalfMultiplyAdd>::products();

#endif

}  // namespace
}  // namespace tilewright::matrix

TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kProducts)
TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kWideningProducts)
TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kHalfProducts)
