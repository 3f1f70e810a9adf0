// Flags and barriers, as operations on vector clocks. A set takes its pipe's clock, and a wait
// joins that into the clock of the pipe that it holds.
#include <algorithm>
#include <utility>

#include "support/ascend/call.h"

namespace AscendC {
namespace model {
namespace {

constexpr size_t kMaxUnconsumed = 15;  // sets of one cross-core id

pipe_t source(HardEvent event) { return static_cast<pipe_t>(static_cast<int>(event) / PIPE_ALL); }
pipe_t target(HardEvent event) { return static_cast<pipe_t>(static_cast<int>(event) % PIPE_ALL); }

std::string label(HardEvent event, int id) {
  return std::string(name_of(source(event))) + '_' + name_of(target(event)) + ' ' +
         std::to_string(id);
}

Flag& flag_of(const Statement& statement, HardEvent event, int id) {
  statement.require_pipe(source(event));
  statement.require_pipe(target(event));
  statement.require(id >= 0 && id < Core::kEventIds, "the id must be in [0, ", Core::kEventIds - 1,
                    "], got ", id);
  Flag& flag = statement.core.flags[{event, id}];
  statement.require(flag.allocated || statement.core.setup != Core::Setup::with_pipe,
                    "with a TPipe, ids come from AllocEventID, got ", id);
  return flag;
}

// A cube core's are its two vector cores, and theirs is the cube.
std::span<Core> partners(const Statement& statement, int64_t id) {
  statement.require(this_group().is_mixed(), "needs a mixed kernel");
  statement.require(id < Core::kCrossCoreIds, "the id must be in [0, ", Core::kCrossCoreIds - 1,
                    "], got ", id);
  const std::span<Core> cores = this_group().cores;
  return statement.core.is_cube() ? cores.first(kGroupCores - 1) : cores.last(1);
}

}  // namespace

bool Core::has(pipe_t pipe) const {
  if (pipe == PIPE_S || pipe == PIPE_MTE2 || pipe == PIPE_ALL) return true;
  return is_cube() != (pipe == PIPE_V || pipe == PIPE_MTE3);
}

// The scalar unit queues every call, so what it has waited for has finished.
const Clock& Core::before_next(pipe_t pipe) {
  known[pipe].join(known[PIPE_S]);
  return known[pipe];
}

Clock Core::after_all(pipe_t pipe) {
  Clock clock = before_next(pipe);
  clock[timeline(pipe)] = ticks[pipe];
  return clock;
}

std::pair<int, uint32_t> Core::hold(pipe_t pipe, const Clock& until) {
  known[pipe].join(until);
  if (pipe != PIPE_S) return {timeline(pipe), ++ticks[pipe]};
  return {timeline(kIssue), known[PIPE_S][timeline(kIssue)] = ++ticks[kIssue]};
}

TEventID allocate_event(HardEvent event, Site site) {
  const Statement statement("AllocEventID", site);
  for (TEventID id = 0;; ++id) {
    statement.require(id < Core::kEventIds, "all ", Core::kEventIds, " ids are taken");
    if (!std::exchange(statement.core.flags[{event, id}].allocated, true)) return id;
  }
}

void release_event(HardEvent event, int id, Site site) {
  const Statement statement("ReleaseEventID", site);
  statement.require(std::exchange(statement.core.flags[{event, id}].allocated, false), "id ", id,
                    " is not allocated");
}

// A flag is one bit. That its last wait was queued is not enough: the setting pipe may run ahead.
void set_flag(HardEvent event, int id, Site site) {
  const Statement statement("SetFlag", site);
  Flag& flag = flag_of(statement, event, id);
  const Clock clock = statement.core.after_all(source(event));
  if (flag.set || clock[flag.wait_timeline] < flag.wait_tick) {
    fail(statement.where(), ": ", label(event, id),
         " may be set twice: nothing orders this after a wait for the set at ", flag.site);
  }
  flag.set = clock;
  flag.site = site;
}

void wait_flag(HardEvent event, int id, Site site) {
  const Statement statement("WaitFlag", site);
  Flag& flag = flag_of(statement, event, id);
  if (!flag.set) fail(statement.where(), ": deadlock: ", label(event, id), " has not been set");
  std::tie(flag.wait_timeline, flag.wait_tick) = statement.core.hold(target(event), *flag.set);
  flag.set.reset();
  ++statement.core.counters.events;
  if (target(event) == PIPE_S) ++statement.core.counters.scalar_waits;
}

void barrier(pipe_t pipe, Site site) {
  const Statement statement("PipeBarrier", site);
  statement.require(pipe != PIPE_S, "PIPE_S is illegal");
  statement.require_pipe(pipe);
  Core& core = statement.core;
  if (pipe != PIPE_ALL) {
    core.known[pipe] = core.after_all(pipe);
    ++core.counters.barriers;
    return;
  }
  for (int each = 0; each < PIPE_ALL; ++each)
    core.hold(PIPE_S, core.after_all(static_cast<pipe_t>(each)));
  core.drained = true;
  ++core.counters.full_barriers;
}

void set_cross_core_flag(pipe_t pipe, int64_t id, Site site) {
  const Statement statement("CrossCoreSetFlag", site);
  statement.require(pipe != PIPE_S && pipe != PIPE_ALL, "the pipe must not be S or ALL");
  statement.require_pipe(pipe);
  const Clock clock = statement.core.after_all(pipe);
  for (Core& partner : partners(statement, id)) {
    auto& [sets, wait_ticks] = partner.inbox[id][statement.core.index];
    // Only the waits that are ordered before this set are sure to have made room for it.
    const size_t maybe_pending =
        wait_ticks.end() - std::ranges::upper_bound(wait_ticks, clock[partner.timeline(kIssue)]);
    statement.require(sets.size() + maybe_pending < kMaxUnconsumed, "id ", id,
                      " overflows: more than ", kMaxUnconsumed, " sets may be unconsumed");
    sets.emplace_back(clock, site);
  }
}

void check_exit(const Core& core) {
  const std::string name = core_name(this_group().index, core.index);
  for (const auto& [key, flag] : core.flags) {
    if (flag.set)
      fail(flag.site, ": ", name, ": unbalanced: no wait follows this set of ",
           label(key.first, key.second));
  }
  if (core.atomic) fail(name, " exits without SetAtomicNone");
  if (core.setup != Core::Setup::none && !core.drained)
    fail(name, " exits without PipeBarrier<PIPE_ALL>");
}

void check_exit(const Group& group) {
  for (const Core& core : group.cores) {
    for (int id = 0; id < Core::kCrossCoreIds; ++id) {
      for (const Counter& counter : core.inbox[id]) {
        if (counter.sets.empty()) continue;
        fail(counter.sets.front().second, ": unbalanced: ", core_name(group.index, core.index),
             " never waits for this set of cross-core id ", id);
      }
    }
  }
}

}  // namespace model

void CrossCoreWaitFlag(model::U16 id, model::Site site) {
  using namespace model;
  const Statement statement("CrossCoreWaitFlag", site);
  Core& core = statement.core;
  bool stalled = false;
  for (const Core& partner : partners(statement, id)) {
    const Counter& counter = core.inbox[id][partner.index];
    if (!counter.sets.empty()) continue;
    stalled = true;
    block_until([&] { return !counter.sets.empty(); },
                statement.where() + " of id " + std::to_string(id));
  }
  Clock until{};
  for (const Core& partner : partners(statement, id))
    until.join(core.inbox[id][partner.index].sets.front().first);
  const uint32_t tick = core.hold(PIPE_S, until).second;
  for (const Core& partner : partners(statement, id)) {
    Counter& counter = core.inbox[id][partner.index];
    counter.sets.pop_front();
    counter.wait_ticks.push_back(tick);
  }
  ++core.counters.cross_core_waits;
  if (stalled) ++core.counters.stalls;
}

}  // namespace AscendC
