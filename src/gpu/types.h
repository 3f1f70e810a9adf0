// What the instructions and their model both speak of.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/integer.h"
#include "tilewright/tensor.h"

namespace tilewright::gpu {

inline constexpr int kWarp = 32;

// Grids and blocks have one dimension. `threads` is a multiple of 32.
struct Grid {
  int64_t blocks;
  int threads;
  int shared_bytes = 0;
};

template <class T>
concept Half = std::is_same_v<T, BFloat16> || std::is_same_v<T, Float16>;

// What tensor cores multiply. They read a float as TF32, ignoring its last 13 bits.
template <class T>
concept Factor = Half<T> || std::is_same_v<T, std::int8_t> || std::is_same_v<T, float>;

template <Factor T>
using SumOf = std::conditional_t<std::is_same_v<T, std::int8_t>, int32_t, float>;

}  // namespace tilewright::gpu
