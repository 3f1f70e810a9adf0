// Writing the steps of one launch. Like a plan, it needs no device.
#pragma once

#include "ops/hstu/ascend/blocks.h"
#include "ops/hstu/ascend/plan.h"

namespace tilewright::hstu::npu {

// What one side's slots of L1 will hold. A load takes the least recently used.
class Residents {
 public:
  explicit Residents(int slots) : slots_(slots) {}

  void place(Side& side, int head, bool always_load);

 private:
  struct Slot {
    int64_t row = -1;
    int head = 0;
    int64_t used = 0;
  };

  std::vector<Slot> slots_;
  int64_t now_ = 0;
};

// A program as the device reads it: the starts, the steps and the constants.
struct Image {
  std::vector<std::byte> bytes;
  int64_t steps_offset, constants_offset;
  int groups;  // later ones have no steps
};

class Program {
 public:
  Program(const Problem& problem, const Plan& plan, std::span<const float> factors);

  // The task's blocks within one band of its streamed side. In a backward pass, the band's query
  // blocks add to the blocks of dq's sums from `dq_sums` on.
  void add_task(const Task& task, int band, int dq_sums = 0);
  // For round_dq: the query blocks of one band.
  void add_queries(int sequence, int head, int band, int dq_sums);
  // For shared_bias: the task's blocks for query block i, each with a step for every head.
  void add_heads(const Task& task, int i);

  // Until it is full, any one of those leaves its image within max_bytes().
  bool is_full() const { return bytes() >= plan_.settings.capacities.program_bytes; }
  int64_t max_bytes() const;

  const std::vector<Step>& steps(int group) const { return groups_[group].steps; }
  // Leaves the program empty.
  Image take();

 private:
  struct Group {
    std::vector<Step> steps;
    Residents queries, keys;
  };

  bool pins_queries() const { return plan_.pinned == Pinned::queries; }
  Interval pinned_blocks(const Task& task) const;
  std::vector<int> walk(const Task& task, Interval band) const;
  bool is_empty(int pinned, int streamed) const;
  void append(int group, Step step);
  void restart();
  int64_t starts_bytes() const;
  int64_t bytes() const;

  const Plan& plan_;
  int heads_;
  Blocks blocks_;
  std::vector<Group> groups_;
  int64_t step_count_ = 0;
};

}  // namespace tilewright::hstu::npu
