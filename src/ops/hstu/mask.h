// Every HSTU mask in one form: a query row sees at most two intervals of keys, which `func` may
// narrow further. Planning and all kernels know masks only through this.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "core/array.h"
#include "tilewright/hstu.h"

namespace tilewright::hstu {

// [begin, end), in positions or query rows of one sequence.
struct Interval {
  int begin = 0;
  int end = 0;

  int size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  bool contains(Interval other) const { return begin <= other.begin && other.end <= end; }
  Interval operator&(Interval other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  // The least interval that contains both.
  Interval operator|(Interval other) const {
    if (empty() || other.empty()) return empty() ? other : *this;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
};

// Piece `index` of [0, total) cut into pieces of `size`.
inline Interval piece(int total, int size, int index) {
  return {index * size, std::min(total, (index + 1) * size)};
}

// [context | history | targets]. The queries are its last positions.
struct Sequence {
  int64_t query_row = 0;  // where it starts in q
  int64_t key_row = 0;    // and in k and v
  int queries = 0;
  int length = 0;
  int targets = 0;
  int contexts = 0;  // FBGEMM's rule only

  int position(int row) const { return length - queries + row; }
};

// Options are clamped to the longest sequence allowed, so sums of two stay within an int.
struct MaskRule {
  struct Meta {
    bool causal = true;
    int window = 0;
    int contexts = 0;
    int full_rows = 0;
  };
  struct Fbgemm {
    int left = -1;
    int right = -1;
    int group_size = 1;
  };
  Meta meta;
  std::optional<Fbgemm> fbgemm;  // replaces `meta`
  std::optional<Array> func;
};

// What a range of rows sees, to within a superset and a subset.
struct Cover {
  Interval runs;  // contains each row's run
  Interval owns;  // contains each row's own group
  Interval full;  // every row sees all of it

  Interval hull() const { return runs | owns; }
  // The tiles of `size` keys that the hull spans.
  Interval tiles(int size) const {
    return hull().empty() ? Interval{} : Interval{hull().begin / size, ceil_div(hull().end, size)};
  }
  bool touches(Interval keys) const { return !(runs & keys).empty() || !(owns & keys).empty(); }
};

class Mask {
 public:
  struct Row {
    Interval run;  // the stretch of history around or before the query
    Interval own;  // for a target, itself or its group
  };

  Mask(const MaskRule& rule, const Sequence& sequence);

  // The rule's intervals, before `func`.
  Row row(int row) const {
    const int i = sequence_.position(row);
    return rule_.fbgemm ? fbgemm_row(i) : meta_row(i);
  }

  // `func` allows the union of func_interval(row, 0 .. func_intervals() - 1). 0 means no `func`.
  int func_intervals() const {
    return rule_.func ? static_cast<int>(rule_.func->shape[1] + 1) / 2 : 0;
  }
  Interval func_interval(int row, int index) const;

  // In constant time without `func`. `rows` is not empty.
  Cover cover(Interval rows) const;

 private:
  // A target's run starts where the first target's does: they all share one position.
  Row meta_row(int i) const {
    const MaskRule::Meta& meta = rule_.meta;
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

  Row fbgemm_row(int i) const {
    const auto [left, right, group_size] = *rule_.fbgemm;
    if (i >= history_end_) return {{0, history_end_}, {i - (i - history_end_) % group_size, i + 1}};
    if (i < sequence_.contexts) return {{0, history_end_}, {}};
    const int end = right < 0 ? sequence_.length : std::min(sequence_.length, i + right + 1);
    return {{left < 0 ? 0 : std::max(0, i - left), end}, {}};
  }

  Cover cover_of_row(int row) const;

  const MaskRule& rule_;
  const Sequence& sequence_;
  int history_end_;
  int last_context_;      // Meta's rule gives all positions up to this one the same place
  int first_unwindowed_;  // places from here on are exempt from Meta's window
};

}  // namespace tilewright::hstu
