// Every instruction and CUDA built-in that kernels use, each wrapped once. The emulator replaces
// this file and no other: whatever is added here needs its twin in tests/support/emulator/gpu.
//
// A warp instruction needs all 32 lanes. With g = lane / 4, t = lane % 4, and E elements to a
// register (the first in the low bits), the registers of mma hold:
//
//   A[r], r < 4    row g + 8 (r % 2),  k = E t + e + 4 E (r / 2)
//   B[r], r < 2    column g,           k = E t + e + 4 E r
//   C[i], i < 4    row g + 8 (i / 2),  column 2 t + i % 2
#pragma once

#include <cuda_runtime.h>

#include <cstring>
#include <string>

#include "gpu/types.h"
#include "tilewright/error.h"

#define TILEWRIGHT_DEVICE __device__ __forceinline__

namespace tilewright::gpu {

// In the emulator, the line of the kernel to which an access is charged. Helpers pass theirs on.
struct Site {};

// ---- Threads

TILEWRIGHT_DEVICE int thread_index() { return threadIdx.x; }
TILEWRIGHT_DEVICE int block_threads() { return blockDim.x; }
TILEWRIGHT_DEVICE int block_index() { return blockIdx.x; }
TILEWRIGHT_DEVICE int grid_blocks() { return gridDim.x; }

// Only these two order accesses to shared memory: shuffles and mma do not.
TILEWRIGHT_DEVICE void sync_block(Site = {}) { __syncthreads(); }
TILEWRIGHT_DEVICE void sync_warp(Site = {}) { __syncwarp(); }

// Bit l is lane l's vote.
TILEWRIGHT_DEVICE uint32_t ballot(bool vote, Site = {}) { return __ballot_sync(~0U, vote); }

// For any number of 4 or 8 bytes.
template <class T>
TILEWRIGHT_DEVICE T shuffle(T value, int from_lane, Site = {}) {
  return __shfl_sync(~0U, value, from_lane);
}

template <class T>
TILEWRIGHT_DEVICE T shuffle_xor(T value, int lane_bits, Site = {}) {
  return __shfl_xor_sync(~0U, value, lane_bits);
}

// ---- Memory, global or shared

// The block's dynamic shared memory, uninitialised. Kernels have no other.
TILEWRIGHT_DEVICE std::byte* shared_memory() {
  extern __shared__ __align__(128) std::byte memory[];
  return memory;
}

namespace detail {

// Copying a struct may go member by member; copying one of these is one instruction.
template <int Bytes>
using Word = std::conditional_t<
    Bytes == 16, uint4,
    std::conditional_t<Bytes == 8, uint2,
                       std::conditional_t<Bytes == 4, uint32_t,
                                          std::conditional_t<Bytes == 2, uint16_t, std::uint8_t>>>>;

TILEWRIGHT_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

}  // namespace detail

// One access of 1, 2, 4, 8 or 16 bytes, aligned to its size.
template <int Bytes>
TILEWRIGHT_DEVICE void load_bytes(void* to, const void* from, Site = {}) {
  const auto word = *static_cast<const detail::Word<Bytes>*>(from);
  static_assert(sizeof word == Bytes);
  memcpy(to, &word, Bytes);
}

template <int Bytes>
TILEWRIGHT_DEVICE void store_bytes(void* to, const void* from, Site = {}) {
  detail::Word<Bytes> word;
  static_assert(sizeof word == Bytes);
  memcpy(&word, from, Bytes);
  *static_cast<detail::Word<Bytes>*>(to) = word;
}

// They return the value before. The sum takes int, unsigned, unsigned long long, float and double;
// the others take those integers.
template <class T>
TILEWRIGHT_DEVICE T atomic_add(T* to, std::type_identity_t<T> value, Site = {}) {
  return atomicAdd(to, value);
}

template <class T>
TILEWRIGHT_DEVICE T atomic_max(T* to, std::type_identity_t<T> value, Site = {}) {
  return atomicMax(to, value);
}

template <class T>
TILEWRIGHT_DEVICE T atomic_or(T* to, std::type_identity_t<T> value, Site = {}) {
  return atomicOr(to, value);
}

// Starts to fill `Bytes` (4, 8 or 16) of shared memory: `valid` bytes from global memory, then
// zeros. Both addresses are aligned to Bytes. With no valid byte, `from` is not read.
template <int Bytes = 16>
TILEWRIGHT_DEVICE void copy_async(void* to, const void* from, int valid = Bytes, Site = {}) {
  if constexpr (Bytes == 16) {  // only this size may pass L1 by
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(detail::shared_address(to)),
                 "l"(__cvta_generic_to_global(from)), "r"(valid)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(detail::shared_address(to)),
                 "l"(__cvta_generic_to_global(from)), "n"(Bytes), "r"(valid)
                 : "memory");
  }
}

// Closes this thread's group of copies, which may be empty.
TILEWRIGHT_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups but the newest `Pending`. Others then need a barrier.
template <int Pending = 0>
TILEWRIGHT_DEVICE void wait_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// ---- Tensor cores

// ldmatrix. Lane 8 m + i names row i, 16 bytes of shared memory, of matrix m. Register m gets word
// t of row g, or if Transposed the 16-bit elements [2 t][g] and [2 t + 1][g].
template <bool Transposed>
TILEWRIGHT_DEVICE void load_matrices(uint32_t (&to)[4], const void* row, Site = {}) {
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(detail::shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(detail::shared_address(row))
                 : "memory");
  }
}

template <bool Transposed>
TILEWRIGHT_DEVICE void load_matrices(uint32_t (&to)[2], const void* row, Site = {}) {
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                 : "=r"(to[0]), "=r"(to[1])
                 : "r"(detail::shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(to[0]), "=r"(to[1])
                 : "r"(detail::shared_address(row))
                 : "memory");
  }
}

// movmatrix, on an 8 x 8 matrix of 16-bit elements as ldmatrix leaves it.
TILEWRIGHT_DEVICE uint32_t transpose_matrix(uint32_t matrix, Site = {}) {
  uint32_t result;
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(result) : "r"(matrix));
  return result;
}

#define TILEWRIGHT_MMA(shape_and_types, sum)                                      \
  asm volatile("mma.sync.aligned." shape_and_types                                \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : sum(c[0]), sum(c[1]), sum(c[2]), sum(c[3])                       \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

// C (16 x 8) += A B, over 32 bytes of k. Integer sums wrap.
template <Factor T>
TILEWRIGHT_DEVICE void mma(SumOf<T> (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2],
                           Site = {}) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    TILEWRIGHT_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  } else if constexpr (std::is_same_v<T, Float16>) {
    TILEWRIGHT_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  } else if constexpr (std::is_same_v<T, float>) {
    TILEWRIGHT_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
  } else {
    TILEWRIGHT_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
  }
}

#undef TILEWRIGHT_MMA

// ---- Numbers

// Two values rounded to nearest even, the first in the low half.
template <Half T>
TILEWRIGHT_DEVICE uint32_t pack(float first, float second) {
  uint32_t pair;
  if constexpr (std::is_same_v<T, BFloat16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
}

// a - b in each half, rounded to nearest even. Before sm_90 bf16 has only the fused form.
TILEWRIGHT_DEVICE uint32_t subtract_bf16_pairs(uint32_t a, uint32_t b) {
  constexpr uint32_t kMinusOnes = 0xBF80BF80;
  asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(a) : "r"(b), "r"(kMinusOnes));
  return a;
}

TILEWRIGHT_DEVICE float widen(BFloat16 value) {
  return __uint_as_float(uint32_t{value.bits} << 16);
}

TILEWRIGHT_DEVICE float widen(Float16 value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
}

// dp4a: `sum` plus the four products of unsigned bytes.
TILEWRIGHT_DEVICE uint32_t dot_bytes(uint32_t a, uint32_t b, uint32_t sum) {
  return __dp4a(a, b, sum);
}

// To nearest, with ties away from zero.
TILEWRIGHT_DEVICE float round_to_tf32(float value) {
  uint32_t bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return __uint_as_float(bits);
}

// One instruction each. The first two are good to 2 units in the last place and flush subnormals;
// tanh is good to 2^-11.
TILEWRIGHT_DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

TILEWRIGHT_DEVICE float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

TILEWRIGHT_DEVICE float fast_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

// ---- The host's side. It stays inline: a kernel is known only to the copy of the CUDA runtime
// that its own library or program was linked with.

namespace detail {

inline void require(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw Error(Error::Kind::unsupported,
              std::string("CUDA cannot launch a kernel: ") + cudaGetErrorString(status));
}

inline void allow_shared_memory(const void* kernel, int bytes) {
  constexpr int kWithoutAsking = 48 << 10;
  if (bytes <= kWithoutAsking) return;
  // All that there is, since another thread may be about to launch this kernel with more.
  int device = 0, limit = 0;
  require(cudaGetDevice(&device));
  require(cudaDeviceGetAttribute(&limit, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
  require(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limit));
}

template <class... Parameters>
void enqueue(void (*kernel)(Parameters...), const Grid& grid, void* stream,
             const Parameters&... arguments) {
  const auto* entry = reinterpret_cast<const void*>(kernel);
  void* pointers[] = {const_cast<void*>(static_cast<const void*>(&arguments))..., nullptr};
  allow_shared_memory(entry, grid.shared_bytes);
  require(cudaLaunchKernel(entry, dim3(grid.blocks), dim3(grid.threads), pointers,
                           grid.shared_bytes, static_cast<cudaStream_t>(stream)));
}

inline int blocks_per_multiprocessor(const void* kernel, int threads, int shared_bytes) {
  int blocks = 0;
  allow_shared_memory(kernel, shared_bytes);
  require(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared_bytes));
  return blocks;
}

}  // namespace detail
}  // namespace tilewright::gpu
