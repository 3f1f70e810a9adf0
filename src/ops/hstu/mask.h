// Every HSTU mask in one form: a query row sees at most two intervals of keys, which `func` may
// narrow further. Planning and all kernels know masks only through this, on a GPU too.
#pragma once

#include <algorithm>
#include <limits>
#include <optional>

#include "core/array.h"
#include "core/host_device.h"
#include "tilewright/hstu.h"

namespace tilewright::hstu {

// [begin, end), in positions or query rows of one sequence.
struct Interval {
  int begin = 0;
  int end = 0;

  constexpr int size() const { return end - begin; }
  constexpr bool empty() const { return end <= begin; }
  constexpr bool contains(Interval other) const { return begin <= other.begin && other.end <= end; }
  constexpr Interval operator&(Interval other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  // The least interval that contains both.
  constexpr Interval operator|(Interval other) const {
    if (empty() || other.empty()) return empty() ? other : *this;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
};

// Piece `index` of [0, total) cut into pieces of `size`.
constexpr Interval piece(int total, int size, int index) {
  return {index * size, std::min(total, (index + 1) * size)};
}

// Bit b says whether key first + b is in `keys`.
constexpr uint64_t bits_of(Interval keys, int first) {
  const auto lowest = [](int count) {
    return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << std::max(count, 0)) - 1;
  };
  return lowest(keys.end - first) & ~lowest(keys.begin - first);
}

// [context | history | targets]. The queries are its last positions.
struct Sequence {
  int64_t query_row = 0;  // where it starts in q
  int64_t key_row = 0;    // and in k and v
  int queries = 0;
  int length = 0;
  int targets = 0;
  int contexts = 0;  // FBGEMM's rule only

  constexpr int position(int row) const { return length - queries + row; }
  constexpr Interval positions(Interval rows) const {
    return {position(rows.begin), position(rows.end)};
  }
};

// Options are clamped to the longest sequence allowed, so sums of two stay within an int.
struct MetaRule {
  bool causal = true;
  int window = 0;
  int contexts = 0;
  int full_rows = 0;
};

struct FbgemmRule {
  int left = -1;
  int right = -1;
  int group_size = 1;
};

// `Func` is read through func_edges and func_edge, which each back end gives for its own memory.
template <class Func>
struct BasicMaskRule {
  MetaRule meta;
  std::optional<FbgemmRule> fbgemm;  // replaces `meta`
  std::optional<Func> func;
};

inline int func_edges(const Array& func) { return static_cast<int>(func.shape[1]); }
inline int64_t func_edge(const Array& func, int edge, int64_t token) {
  return func.integer(0, edge, token);
}

// What a range of rows sees, to within a superset and a subset.
struct Cover {
  Interval runs;  // contains each row's run
  Interval owns;  // contains each row's own group
  Interval full;  // every row sees all of it

  constexpr Interval hull() const { return runs | owns; }
  // The tiles of `size` keys that the hull spans.
  constexpr Interval tiles(int size) const {
    return hull().empty() ? Interval{} : Interval{hull().begin / size, ceil_div(hull().end, size)};
  }
  constexpr bool touches(Interval keys) const {
    return !(runs & keys).empty() || !(owns & keys).empty();
  }
};

template <class Func>
class BasicMask {
 public:
  struct Row {
    Interval run;  // the stretch of history around or before the query
    Interval own;  // for a target, itself or its group
  };

  constexpr BasicMask(const BasicMaskRule<Func>& rule, const Sequence& sequence)
      : rule_(rule),
        sequence_(sequence),
        history_end_(sequence.length - sequence.targets),
        last_context_(std::max(rule.meta.contexts - 1, 0)),
        first_unwindowed_(first_unwindowed(rule.meta, history_end_)) {}

  // The rule's intervals, before `func`.
  constexpr Row row(int row) const {
    const int i = sequence_.position(row);
    return rule_.fbgemm ? fbgemm_row(i) : meta_row(i);
  }

  // Bit b says whether `row`, whose intervals are `seen`, sees key first + b.
  TILEWRIGHT_HOST_DEVICE uint64_t visible(int row, Row seen, int first) const {
    uint64_t allowed = rule_.func ? 0 : ~uint64_t{0};
    for (int index = 0; index < func_intervals(); ++index) {
      allowed |= bits_of(func_interval(row, index), first);
    }
    return allowed & (bits_of(seen.run, first) | (seen.own.empty() ? 0 : bits_of(seen.own, first)));
  }

  // In constant time without `func`. `rows` is not empty.
  TILEWRIGHT_HOST_DEVICE Cover cover(Interval rows) const {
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

 private:
  static constexpr int first_unwindowed(const MetaRule& meta, int history_end) {
    if (meta.window == 0) return 0;
    return meta.full_rows > 0 ? history_end - meta.full_rows : std::numeric_limits<int>::max();
  }

  // A target's run starts where the first target's does: they all share one position.
  constexpr Row meta_row(int i) const {
    const MetaRule& meta = rule_.meta;
    if (last_context_ >= history_end_) return {{}, {i, i + 1}};
    const int place = std::clamp(i, last_context_, history_end_);
    const bool windowed = place < first_unwindowed_;
    const int begin = windowed && place - meta.window > last_context_ ? place - meta.window : 0;
    if (i >= history_end_) return {{begin, history_end_}, {i, i + 1}};
    int end = i < meta.contexts ? history_end_ : i + 1;
    if (!meta.causal) {
      const bool sees_targets = !windowed || place + meta.window >= history_end_;
      end = sees_targets ? sequence_.length : std::max(end, place + meta.window + 1);
    }
    return {{begin, end}, {}};
  }

  constexpr Row fbgemm_row(int i) const {
    const auto [left, right, group_size] = *rule_.fbgemm;
    if (i >= history_end_) return {{0, history_end_}, {i - (i - history_end_) % group_size, i + 1}};
    if (i < sequence_.contexts) return {{0, history_end_}, {}};
    const int end = right < 0 ? sequence_.length : std::min(sequence_.length, i + right + 1);
    return {{left < 0 ? 0 : std::max(0, i - left), end}, {}};
  }

  // `func` allows the union of func_interval(row, 0 .. func_intervals() - 1). 0 means no `func`.
  TILEWRIGHT_HOST_DEVICE int func_intervals() const {
    return rule_.func ? (func_edges(*rule_.func) + 1) / 2 : 0;
  }

  TILEWRIGHT_HOST_DEVICE Interval func_interval(int row, int index) const {
    const auto edge = [&](int f) {
      const int64_t key = func_edge(*rule_.func, f, sequence_.query_row + row);
      return static_cast<int>(std::clamp<int64_t>(key, 0, sequence_.length));
    };
    return {index == 0 ? 0 : edge(2 * index - 1), edge(2 * index)};
  }

  TILEWRIGHT_HOST_DEVICE Cover cover_of_row(int row) const {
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

  const BasicMaskRule<Func>& rule_;
  const Sequence& sequence_;
  int history_end_;
  int last_context_;      // Meta's rule gives all positions up to this one the same place
  int first_unwindowed_;  // places from here on are exempt from Meta's window
};

using MaskRule = BasicMaskRule<Array>;
using Mask = BasicMask<Array>;

}  // namespace tilewright::hstu
