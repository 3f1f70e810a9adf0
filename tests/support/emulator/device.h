// The emulator as a kernel sees it: all that gpu/instructions.cuh calls.
#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "gpu/types.h"

namespace tilewright::gpu {

// As a default argument, it is the caller's line.
struct Site {
  Site(const char* in_file = __builtin_FILE(), int at_line = __builtin_LINE())
      : file(in_file), line(at_line) {}
  bool operator==(const Site& other) const {
    return line == other.line && (file == other.file || std::string_view(file) == other.file);
  }

  const char* file;
  int line;
};

}  // namespace tilewright::gpu

namespace tilewright::emulator {

using gpu::kWarp, gpu::Site;

// Of the thread that is running. One kernel runs at a time in the whole process.
struct Position {
  int thread, threads, block, blocks;
};
extern Position position;

// ---- Threads (block.cpp)

void sync_block(Site site);
void sync_warp(Site site);

// ---- Memory (accesses.cpp)

std::byte* shared_memory();
void load(void* to, const void* from, int bytes, Site site);
void store(void* to, const void* from, int bytes, Site site);
// Where the host keeps the operand. No other thread runs before the caller has updated it.
void* atomic_operand(void* pointer, int bytes, Site site);
void copy_async(void* to, const void* from, int bytes, int valid, Site site);
void commit_copies();
void wait_copies(int pending);

// ---- Warp instructions (warp_instructions.cpp)

uint32_t ballot(bool vote, Site site);
uint64_t shuffle(uint64_t bits, int from_lane, Site site);
void load_matrices(std::span<uint32_t> to, const void* row, bool transposed, Site site);
uint32_t transpose_matrix(uint32_t matrix, Site site);
template <gpu::Factor T>
void mma(gpu::SumOf<T>* c, const uint32_t* a, const uint32_t* b, Site site);

// ---- The host's side (runtime.cpp)

// Queues a kernel. `thread` holds its arguments, and is called once by every thread.
void enqueue(std::function<void()> thread, const gpu::Grid& grid, void* stream);
int blocks_per_multiprocessor(int threads, int shared_bytes);

}  // namespace tilewright::emulator
