#include "ops/hstu/ascend/program.h"

#include <algorithm>

namespace tilewright::hstu::npu {

void Residents::place(Side& side, int head, bool always_load) {
  auto slot = std::ranges::find_if(
      slots_, [&](const Slot& held) { return held.row == side.row && held.head == head; });
  side.load = always_load || slot == slots_.end();
  if (side.load) slot = std::ranges::min_element(slots_, {}, &Slot::used);
  *slot = {side.row, head, ++now_};
  side.slot = static_cast<uint8_t>(slot - slots_.begin());
}

Program::Program(const Problem& problem, const Plan& plan, std::span<const float> factors)
    : plan_(plan), heads_(problem.heads), blocks_(problem, plan.layout, factors) {
  restart();
}

void Program::add_task(const Task& task, int band, int dq_sums) {
  blocks_.select(task.sequence);
  const Interval pinned = pinned_blocks(task);
  const Interval streamed = piece(pins_queries() ? blocks_.key_blocks() : blocks_.query_blocks(),
                                  plan_.settings.capacities.band_blocks, band);
  const bool keeps_sums = plan_.settings.techniques.keep_sums;
  std::vector<Step>& steps = groups_[task.worker].steps;
  std::vector<int64_t> latest(pinned.size(), kNone);  // of each pinned block's steps
  for (const int s : walk(task, streamed)) {
    for (int p = pinned.begin; p < pinned.end; ++p) {
      if (is_empty(p, s)) continue;
      Step step = pins_queries() ? blocks_.step(p, s, task.heads.begin)
                                 : blocks_.step(s, p, task.heads.begin);
      step.dq_sums = dq_sums + s - streamed.begin;
      step.sums = static_cast<uint8_t>(p - pinned.begin);
      int64_t& before = latest[step.sums];
      step.first = before == kNone || !keeps_sums;
      step.last = true;
      step.adds = band > 0 || (before != kNone && !keeps_sums);
      if (!step.first) steps[before].last = false;
      before = std::ssize(steps);
      append(task.worker, step);
    }
  }
}

void Program::add_queries(int sequence, int head, int band, int dq_sums) {
  blocks_.select(sequence);
  const Interval blocks =
      piece(blocks_.query_blocks(), plan_.settings.capacities.band_blocks, band);
  for (int i = blocks.begin; i < blocks.end; ++i) {
    Step step{};
    step.queries = blocks_.query_side(i);
    step.head = head;
    step.dq_sums = dq_sums + i - blocks.begin;
    groups_[step_count_++ % plan_.groups].steps.push_back(step);
  }
}

void Program::add_heads(const Task& task, int i) {
  blocks_.select(task.sequence);
  const Interval keys = pinned_blocks(task);
  for (int j = keys.begin; j < keys.end; ++j) {
    if (blocks_.is_empty(i, j)) continue;
    for (int head = 0; head < heads_; ++head) {
      Step step = blocks_.step(i, j, head);
      step.first = head == 0;
      step.last = head == heads_ - 1;
      append(task.worker, step);
    }
  }
}

int64_t Program::max_bytes() const {
  constexpr int64_t kConstantBytes = kMaxSide * kMaxSide / 8 + kMaxSide * sizeof(float);
  constexpr int64_t kStepBytes = sizeof(Step);
  const Capacities& capacities = plan_.settings.capacities;
  const int64_t task = capacities.band_blocks * (kStepBytes + kConstantBytes);
  const int64_t heads = heads_ * kStepBytes + kConstantBytes;
  return starts_bytes() + capacities.program_bytes +
         plan_.most_pinned_blocks * std::max(task, heads);
}

Image Program::take() {
  std::vector<int32_t> starts{0};
  Image image{{}, starts_bytes(), starts_bytes() + step_count_ * int64_t{sizeof(Step)}, 0};
  for (const Group& group : groups_) {
    if (!group.steps.empty()) image.groups = static_cast<int>(starts.size());
    starts.push_back(starts.back() + static_cast<int32_t>(group.steps.size()));
  }
  image.bytes.resize(bytes());
  const auto put = [&](int64_t offset, const auto& items) {
    std::ranges::copy(std::as_bytes(std::span(items)), image.bytes.begin() + offset);
  };
  put(0, starts);
  for (int g = 0; g < plan_.groups; ++g) {
    put(image.steps_offset + starts[g] * int64_t{sizeof(Step)}, groups_[g].steps);
  }
  put(image.constants_offset, blocks_.constants());
  restart();
  return image;
}

Interval Program::pinned_blocks(const Task& task) const {
  return piece(pins_queries() ? blocks_.query_blocks() : blocks_.key_blocks(), plan_.pinned_blocks,
               task.block);
}

// The order follows from the task alone, so that a result's bits do not depend on the schedule.
std::vector<int> Program::walk(const Task& task, Interval band) const {
  const Interval pinned = pinned_blocks(task);
  std::vector<int> order;
  for (int s = band.begin; s < band.end; ++s) {
    bool empty = true;
    for (int p = pinned.begin; p < pinned.end; ++p) empty &= is_empty(p, s);
    if (!empty) order.push_back(s);
  }
  if (plan_.tuning.interleave && !order.empty()) {
    const int64_t start = int64_t{task.block} * plan_.streamed_blocks % std::ssize(order);
    std::ranges::rotate(order, order.begin() + start);
  }
  if (plan_.tuning.swizzle && task.block % 2 == 1) std::ranges::reverse(order);
  return order;
}

bool Program::is_empty(int pinned, int streamed) const {
  return pins_queries() ? blocks_.is_empty(pinned, streamed) : blocks_.is_empty(streamed, pinned);
}

// Unpinned, or without reuse, a backward step keeps nothing for the next.
void Program::append(int group, Step step) {
  const bool pins = plan_.settings.techniques.pin && (pins_queries() || plan_.layout.reuse);
  auto& [steps, queries, keys] = groups_[group];
  queries.place(step.queries, step.head, !pins);
  keys.place(step.keys, step.head, !pins && !pins_queries());
  steps.push_back(step);
  ++step_count_;
}

void Program::restart() {
  const Layout& layout = plan_.layout;
  groups_.assign(plan_.groups, {{}, Residents(layout.query_slots), Residents(layout.key_slots)});
  blocks_.forget_constants();
  step_count_ = 0;
}

int64_t Program::starts_bytes() const {
  return round_up<int64_t>((plan_.groups + 1) * int64_t{sizeof(int32_t)}, alignof(Step));
}

int64_t Program::bytes() const {
  return starts_bytes() + step_count_ * int64_t{sizeof(Step)} + std::ssize(blocks_.constants());
}

}  // namespace tilewright::hstu::npu
