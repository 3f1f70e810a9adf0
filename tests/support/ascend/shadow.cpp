#include "support/ascend/shadow.h"

#include <algorithm>

namespace AscendC::model {
namespace {

using Problem = Shadow::Problem;

bool reads(Use use) { return use != Use::write && use != Use::atomic; }

Problem conflict(const Access& earlier, const Access& now, const Clock& known, uint32_t first_run) {
  if (earlier.run < first_run || (reads(earlier.use) && reads(now.use))) return Problem::none;
  if (earlier.use == Use::atomic && now.use == Use::atomic) return Problem::none;
  if (earlier.use == Use::cached || now.use == Use::cached) return Problem::stale_cache;
  if (earlier.run != now.run) return Problem::unordered;
  if (earlier.timeline == now.timeline) {
    if (earlier.tick == now.tick) {
      return earlier.use == Use::read_in_place ? Problem::none : Problem::overlap;
    }
    if (earlier.in_order && now.in_order) return Problem::none;
  }
  return known[earlier.timeline] >= earlier.tick ? Problem::none : Problem::unordered;
}

// Groups run one after another, so one access by an earlier group conflicts with all that this
// group's like ones would.
void remember(std::vector<Access>& accesses, const Access& now, uint32_t first_run) {
  std::erase_if(accesses, [&](const Access& access) { return access.run < first_run; });
  for (Access& access : accesses) {
    if (access.use != now.use) continue;
    if (access.run != now.run) return;
    if (access.timeline != now.timeline) continue;
    access = now;
    return;
  }
  accesses.push_back(now);
}

}  // namespace

void Clock::join(const Clock& other) {
  std::ranges::transform(*this, other, begin(), std::ranges::max);
}

Shadow::States::iterator Shadow::split(int64_t at) {
  const auto next = states_.upper_bound(at), holder = std::prev(next);
  return holder->first == at ? holder : states_.emplace_hint(next, at, holder->second);
}

Shadow::Verdict Shadow::record(int64_t begin, int64_t end, const Access& access, const Clock& known,
                               uint32_t first_run) {
  const auto first = split(begin), last = split(end);
  for (auto it = first; it != last; ++it) {
    auto& [at, state] = *it;
    if (!state.written && access.use != Use::write && access.use != Use::carry)
      return {Problem::unwritten, at};
    if (const Problem problem = conflict(state.write, access, known, first_run);
        problem != Problem::none) {
      return {problem, at, state.write};
    }
    for (const Access& earlier : state.since) {
      if (const Problem problem = conflict(earlier, access, known, first_run);
          problem != Problem::none) {
        return {problem, at, earlier};
      }
    }
    if (access.use != Use::write) remember(state.since, access, first_run);
  }
  if (access.use == Use::write && first != last) {
    // It follows all that it replaces, so whatever follows it follows those too.
    first->second = {true, access, {}};
    states_.erase(std::next(first), last);
  }
  return {};
}

void Shadow::written_by_host(int64_t begin, int64_t end) { record(begin, end, {}, {}, UINT32_MAX); }

}  // namespace AscendC::model
