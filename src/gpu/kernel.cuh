// What every kernel file includes: typed memory accesses, sums over lanes, and launching.
//
// A kernel reaches global and shared memory only through these functions, which is how the emulator
// checks and counts it. There, a pointer that is used directly faults.
//
// The emulator runs one block at a time, and a GPU promises no more. So a block never waits for
// another, nor reads what another has written in the same launch, except through atomics. A
// persistent kernel strides over its tasks, reads its own list of them, or draws them with
// atomic_add, in which case one block may get them all. A second phase is a second launch.
#pragma once

#include <cmath>
#include <cstring>

#include "gpu/call.h"
#include "gpu/instructions.cuh"

namespace tilewright::gpu {

// Unsigned division, so that the compiler knows the range of the result.
TILEWRIGHT_DEVICE int lane_index() { return static_cast<unsigned>(thread_index()) % kWarp; }
TILEWRIGHT_DEVICE int warp_index() { return static_cast<unsigned>(thread_index()) / kWarp; }

template <class To, class From>
TILEWRIGHT_DEVICE To bits_as(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Elements in registers: index it only by constants and the counters of unrolled loops.
template <class T, int N>
struct alignas(lesser<size_t>(N * sizeof(T), kVectorBytes)) Vec {
  static_assert((N & (N - 1)) == 0);
  TILEWRIGHT_DEVICE T& operator[](int i) { return values[i]; }
  TILEWRIGHT_DEVICE const T& operator[](int i) const { return values[i]; }

  T values[N];
};

// The elements of the widest access.
template <class T>
inline constexpr int kVector = kVectorBytes / sizeof(T);

// ---- Loads and stores of any trivial type, in accesses as wide as its alignment.

template <class T>
TILEWRIGHT_DEVICE T load(const T* from, Site site = {}) {
  constexpr int kStep = lesser<int>(alignof(T), kVectorBytes);
  T value;
#pragma unroll
  for (size_t i = 0; i < sizeof(T); i += kStep) {
    load_bytes<kStep>(reinterpret_cast<char*>(&value) + i, reinterpret_cast<const char*>(from) + i,
                      site);
  }
  return value;
}

template <class T>
TILEWRIGHT_DEVICE void store(T* to, const std::type_identity_t<T>& value, Site site = {}) {
  constexpr int kStep = lesser<int>(alignof(T), kVectorBytes);
#pragma unroll
  for (size_t i = 0; i < sizeof(T); i += kStep) {
    store_bytes<kStep>(reinterpret_cast<char*>(to) + i, reinterpret_cast<const char*>(&value) + i,
                       site);
  }
}

template <int N, class T>
TILEWRIGHT_DEVICE Vec<T, N> load(const T* from, Site site = {}) {
  return load(reinterpret_cast<const Vec<T, N>*>(from), site);
}

template <class T, int N>
TILEWRIGHT_DEVICE void store(T* to, const Vec<T, N>& values, Site site = {}) {
  store(reinterpret_cast<Vec<T, N>*>(to), values, site);
}

// Shared memory as a struct of arrays and tiles, whose size is the launch's `shared_bytes`.
template <class Layout>
TILEWRIGHT_DEVICE Layout& shared_as() {
  return *reinterpret_cast<Layout*>(shared_memory());
}

// ---- Conversions between f32 and the stored types. They round to nearest even.

TILEWRIGHT_DEVICE float widen(float value) { return value; }

template <class T, int N>
TILEWRIGHT_DEVICE Vec<float, N> widen(const Vec<T, N>& values) {
  Vec<float, N> wide;
#pragma unroll
  for (int i = 0; i < N; ++i) wide[i] = widen(values[i]);
  return wide;
}

template <class T>
TILEWRIGHT_DEVICE T narrow(float value) {
  if constexpr (Half<T>) {
    return {static_cast<uint16_t>(pack<T>(value, 0))};
  } else {
    return value;
  }
}

template <class T, int N>
TILEWRIGHT_DEVICE Vec<T, N> narrow(const Vec<float, N>& values) {
  if constexpr (!Half<T>) {
    return values;
  } else if constexpr (N == 1) {
    return {narrow<T>(values[0])};
  } else {
    Vec<uint32_t, N / 2> pairs;
#pragma unroll
    for (int i = 0; i < N / 2; ++i) pairs[i] = pack<T>(values[2 * i], values[2 * i + 1]);
    return bits_as<Vec<T, N>>(pairs);
  }
}

// Calls visit(T()) with the storage type of f32, bf16 or f16, on the device or on the host.
#define TILEWRIGHT_WITH_FLOAT_TYPE(dtype, visit)  \
  ((dtype) == DType::f32    ? (visit)(float())    \
   : (dtype) == DType::bf16 ? (visit)(BFloat16()) \
                            : (visit)(Float16()))

// One element of an array whose type is known only at run time, as core/dtype.h reads them.
TILEWRIGHT_DEVICE float load_real(const void* data, DType dtype, int64_t index, Site site = {}) {
  const auto as = [&]<class T>(T) {
    return widen(load(static_cast<const T*>(data) + index, site));
  };
  return TILEWRIGHT_WITH_FLOAT_TYPE(dtype, as);
}

TILEWRIGHT_DEVICE void store_real(void* data, DType dtype, int64_t index, float value,
                                  Site site = {}) {
  const auto as = [&]<class T>(T) { store(static_cast<T*>(data) + index, narrow<T>(value), site); };
  TILEWRIGHT_WITH_FLOAT_TYPE(dtype, as);
}

TILEWRIGHT_DEVICE int64_t load_integer(const void* data, DType dtype, int64_t index,
                                       Site site = {}) {
  return dtype == DType::i64 ? load(static_cast<const int64_t*>(data) + index, site)
                             : load(static_cast<const int32_t*>(data) + index, site);
}

// ---- Functions of f32, good to about |x| units in the last place.

TILEWRIGHT_DEVICE float fast_exp(float x) { return fast_exp2(x * 1.44269504F); }
TILEWRIGHT_DEVICE float sigmoid(float x) { return fast_reciprocal(1 + fast_exp(-x)); }

// ---- Over aligned groups of `lanes`, a power of two. Each lane gets its group's result.

template <class T, class Combine>
TILEWRIGHT_DEVICE T reduce_lanes(T value, int lanes, Combine combine, Site site = {}) {
#pragma unroll
  for (int bit = 1; bit < kWarp; bit *= 2) {
    if (bit < lanes) value = combine(value, shuffle_xor(value, bit, site));
  }
  return value;
}

template <class T>
TILEWRIGHT_DEVICE T sum_of_lanes(T value, int lanes = kWarp, Site site = {}) {
  return reduce_lanes(value, lanes, [](T a, T b) { return a + b; }, site);
}

// ---- Launching, on the current device.

// Queues the kernel, unless the grid is empty. Arguments are copied, and may fill 32 kB.
template <class... Parameters>
void launch(void (*kernel)(Parameters...), const Grid& grid, Stream stream,
            const std::type_identity_t<Parameters>&... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...));
  if (grid.blocks == 0) return;
  Checker("launch").that(grid.blocks <= INT32_MAX, "a grid must have fewer than 2^31 blocks, got ",
                         grid.blocks);
  detail::enqueue<Parameters...>(kernel, grid, stream, arguments...);
}

// How many blocks of a kernel the device runs at once: the size of a persistent grid.
template <class... Parameters>
int resident_blocks(void (*kernel)(Parameters...), int threads, int shared_bytes,
                    const Facts& facts) {
  const auto* entry = reinterpret_cast<const void*>(kernel);
  return facts.multiprocessors *
         greater(detail::blocks_per_multiprocessor(entry, threads, shared_bytes), 1);
}

}  // namespace tilewright::gpu
