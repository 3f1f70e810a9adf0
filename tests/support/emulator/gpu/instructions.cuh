// The emulator's twin of src/gpu/instructions.cuh, which says what each function does. It comes
// first on the include path when kernels are compiled as C++.
#pragma once

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/dtype.h"
#include "support/emulator/device.h"
#include "tilewright/error.h"

// NOLINTBEGIN(bugprone-reserved-identifier): CUDA's words
#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __noinline__
// NOLINTEND(bugprone-reserved-identifier)

#define TILEWRIGHT_DEVICE inline

namespace tilewright::gpu {

// ---- Threads

inline int thread_index() { return emulator::position.thread; }
inline int block_threads() { return emulator::position.threads; }
inline int block_index() { return emulator::position.block; }
inline int grid_blocks() { return emulator::position.blocks; }

inline void sync_block(Site site = {}) { emulator::sync_block(site); }
inline void sync_warp(Site site = {}) { emulator::sync_warp(site); }

inline uint32_t ballot(bool vote, Site site = {}) { return emulator::ballot(vote, site); }

template <class T>
T shuffle(T value, int from_lane, Site site = {}) {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) >= 4);
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  const Bits bits = emulator::shuffle(std::bit_cast<Bits>(value), from_lane, site);
  return std::bit_cast<T>(bits);
}

template <class T>
T shuffle_xor(T value, int lane_bits, Site site = {}) {
  return shuffle(value, thread_index() ^ lane_bits, site);
}

// ---- Memory, global or shared

inline std::byte* shared_memory() { return emulator::shared_memory(); }

template <int Bytes>
void load_bytes(void* to, const void* from, Site site = {}) {
  emulator::load(to, from, Bytes, site);
}

template <int Bytes>
void store_bytes(void* to, const void* from, Site site = {}) {
  emulator::store(to, from, Bytes, site);
}

namespace detail {

template <class T>
T update(T* to, Site site, auto change) {
  T& operand = *static_cast<T*>(emulator::atomic_operand(to, sizeof(T), site));
  const T before = operand;
  operand = change(before);
  return before;
}

}  // namespace detail

template <class T>
T atomic_add(T* to, std::type_identity_t<T> value, Site site = {}) {
  // Integer sums wrap.
  using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  return detail::update(to, site, [&](T old) {
    const Sum sum = Sum(old) + Sum(value);
    return static_cast<T>(sum);
  });
}

template <class T>
T atomic_max(T* to, std::type_identity_t<T> value, Site site = {}) {
  return detail::update(to, site, [&](T old) { return greater(old, value); });
}

template <class T>
T atomic_or(T* to, std::type_identity_t<T> value, Site site = {}) {
  return detail::update(to, site, [&](T old) { return old | value; });
}

template <int Bytes = 16>
void copy_async(void* to, const void* from, int valid = Bytes, Site site = {}) {
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16);
  emulator::copy_async(to, from, Bytes, valid, site);
}

inline void commit_copies() { emulator::commit_copies(); }

template <int Pending = 0>
void wait_copies() {
  emulator::wait_copies(Pending);
}

// ---- Tensor cores

template <bool Transposed, size_t Count>
  requires(Count == 2 || Count == 4)
void load_matrices(uint32_t (&to)[Count], const void* row, Site site = {}) {
  emulator::load_matrices(to, row, Transposed, site);
}

inline uint32_t transpose_matrix(uint32_t matrix, Site site = {}) {
  return emulator::transpose_matrix(matrix, site);
}

template <Factor T>
void mma(SumOf<T> (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2], Site site = {}) {
  emulator::mma<T>(c, a, b, site);
}

// ---- Numbers

template <Half T>
uint32_t pack(float first, float second) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    return to_bfloat16(first).bits | uint32_t{to_bfloat16(second).bits} << 16;
  } else {
    return to_float16(first).bits | uint32_t{to_float16(second).bits} << 16;
  }
}

// f32 has more than twice the digits, so rounding to it first changes nothing.
inline uint32_t subtract_bf16_pairs(uint32_t a, uint32_t b) {
  const auto half = [&](int shift) {
    return std::bit_cast<float>(a >> shift << 16) - std::bit_cast<float>(b >> shift << 16);
  };
  return pack<BFloat16>(half(0), half(16));
}

inline float widen(BFloat16 value) { return to_float(value); }
inline float widen(Float16 value) { return to_float(value); }

inline uint32_t dot_bytes(uint32_t a, uint32_t b, uint32_t sum) {
  for (int bit = 0; bit < 32; bit += 8) sum += (a >> bit & 0xFF) * (b >> bit & 0xFF);
  return sum;
}

inline float round_to_tf32(float value) {
  if (!std::isfinite(value)) return value;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & ~0x1FFFU);
}

namespace detail {

inline float flush(float x) {
  return std::abs(x) < std::numeric_limits<float>::min() ? std::copysign(0.0F, x) : x;
}

}  // namespace detail

inline float fast_exp2(float x) { return detail::flush(std::exp2(x)); }
inline float fast_reciprocal(float x) { return detail::flush(1 / detail::flush(x)); }
// Errs by up to 2^-11 of the result, as the instruction may, so that a tolerance holds for both.
inline float fast_tanh(float x) {
  const float exact = std::tanh(x);
  int exponent = 0;
  return exact + (round_to_tf32(exact) - exact) * 2 * std::abs(std::frexp(exact, &exponent));
}

// ---- The host's side

namespace detail {

template <class... Parameters>
void enqueue(void (*kernel)(Parameters...), const Grid& grid, void* stream,
             const Parameters&... arguments) {
  emulator::enqueue([=] { kernel(arguments...); }, grid, stream);
}

inline int blocks_per_multiprocessor(const void* /*kernel*/, int threads, int shared_bytes) {
  return emulator::blocks_per_multiprocessor(threads, shared_bytes);
}

}  // namespace detail
}  // namespace tilewright::gpu
