// Running a grid: one block at a time, one fibre for each thread.
//
// A thread runs until it must wait for others. Those that can run are kept on a stack, so a warp
// gets as far ahead of the rest as the kernel's barriers let it.
#pragma once

#include <deque>

#include "support/emulator/counters.h"
#include "support/emulator/fibre.h"

namespace tilewright::emulator {

struct Launch {
  std::function<void()> thread;
  gpu::Grid grid;
  int device;
};

// Throws the first Fault. `counters` may be null.
void run_grid(const Launch& launch, bool reversed, Counters* counters);

// A copy_async that no wait has yet retired.
struct Copy {
  Address to;
  const std::byte* from;
  int bytes, valid;
  int group;
};

struct Thread {
  Fibre fibre;
  std::deque<Copy> copies;
  int open_group = 0;
  const char* waits_in = nullptr;
  Site site;
};

// What instructions may know of the block that is running.
struct Block {
  int device = 0;
  SharedMemory shared;
  Counters* counters = nullptr;
  std::array<Thread, kMostThreads> threads;

  Thread& thread() { return threads[position.thread]; }
};
Block& block();

// Each lane's operands and results, which lie on its stack.
using Lanes = std::array<void*, kWarp>;

// Waits for all 32 lanes to reach the same instruction. The last to come executes it for them all.
void meet_warp(const char* name, void (*execute)(const Lanes&, Site), void* operands, Site site);

}  // namespace tilewright::emulator
