#include "ops/hstu/mask.h"

#include <limits>

namespace tilewright::hstu {
namespace {

int first_unwindowed(const MaskRule::Meta& meta, int history_end) {
  if (meta.window == 0) return 0;
  return meta.full_rows > 0 ? history_end - meta.full_rows : std::numeric_limits<int>::max();
}

}  // namespace

Mask::Mask(const MaskRule& rule, const Sequence& sequence)
    : rule_(rule),
      sequence_(sequence),
      history_end_(sequence.length - sequence.targets),
      last_context_(std::max(rule.meta.contexts - 1, 0)),
      first_unwindowed_(first_unwindowed(rule.meta, history_end_)) {}

Interval Mask::func_interval(int row, int index) const {
  const auto edge = [&](int f) {
    const int64_t key = rule_.func->integer(0, f, sequence_.query_row + row);
    return static_cast<int>(std::clamp<int64_t>(key, 0, sequence_.length));
  };
  return {index == 0 ? 0 : edge(2 * index - 1), edge(2 * index)};
}

Cover Mask::cover_of_row(int row) const {
  const auto [run, own] = this->row(row);
  if (!rule_.func) return {run, own, run};
  Cover cover;
  for (int index = 0; index < func_intervals(); ++index) {
    const Interval allowed = func_interval(row, index);
    const Interval part = run & allowed;
    // func's first interval is usually a shared prefix and the others move with the row. Keeping
    // them in separate hulls leaves the gap between them visible.
    Interval& hull = index == 0 ? cover.runs : cover.owns;
    hull = hull | part;
    cover.owns = cover.owns | (own & allowed);
    if (part.size() > cover.full.size()) cover.full = part;
  }
  return cover;
}

Cover Mask::cover(Interval rows) const {
  Cover all = cover_of_row(rows.begin);
  const auto include = [&](int row) {
    const Cover one = cover_of_row(row);
    all = {all.runs | one.runs, all.owns | one.owns, all.full & one.full};
  };
  if (rule_.func) {
    for (int row = rows.begin + 1; row < rows.end; ++row) include(row);
    return all;
  }
  // Between these positions no interval's edge moves backwards, so the rows at each end of a
  // stretch speak for those inside it.
  const int contexts = rule_.fbgemm ? sequence_.contexts : rule_.meta.contexts;
  for (const int position : {contexts, std::max(first_unwindowed_, 0), history_end_}) {
    const int row = position - sequence_.position(0);
    if (row <= rows.begin || row >= rows.end) continue;
    include(row - 1);
    include(row);
  }
  include(rows.end - 1);
  return all;
}

}  // namespace tilewright::hstu
