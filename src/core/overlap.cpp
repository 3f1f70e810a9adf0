#include "core/overlap.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <span>

namespace tilewright {
namespace {

// The offsets stride * [0, steps], in bytes.
struct Progression {
  int64_t stride, steps;
};

// The addresses of an array's first and last byte.
struct Extent {
  int64_t first, last;
};

Extent extent_of(const Array& array) {
  const auto start = reinterpret_cast<intptr_t>(array.data);
  Extent extent{start, start + size_of(array.dtype) - 1};
  for (int axis = 0; axis < array.shape.size(); ++axis) {
    const int64_t span = array.byte_stride(axis) * (array.shape[axis] - 1);
    (span < 0 ? extent.first : extent.last) += span;
  }
  return extent;
}

// Whether `target` is a sum of one offset from each term. Strides descend, and all the terms
// together span `reach`. Where the axes nest, each term leaves one or two choices.
bool is_sum(int64_t target, std::span<const Progression> terms, int64_t reach) {
  if (terms.empty()) return target == 0;
  const auto [stride, steps] = terms.front();
  const int64_t rest = reach - stride * steps;
  for (int64_t step = ceil_div(std::max<int64_t>(target - rest, 0), stride);
       step <= std::min(steps, target / stride); ++step) {
    if (is_sum(target - step * stride, terms.subspan(1), rest)) return true;
  }
  return false;
}

}  // namespace

// A shared byte lies some offset after a's first and some offset before b's last, so the distance
// between those two is a sum over the axes of both.
bool overlap(const Array& a, const Array& b) {
  if (is_empty(a.shape) || is_empty(b.shape)) return false;
  const Extent of_a = extent_of(a), of_b = extent_of(b);
  if (of_a.last < of_b.first || of_b.last < of_a.first) return false;

  std::array<Progression, 2 * Dims::kMaxRank + 1> terms{};
  terms[0] = {1, size_of(a.dtype) + size_of(b.dtype) - 2};
  size_t count = 1;
  for (const Array* array : {&a, &b}) {
    for (int axis = 0; axis < array->shape.size(); ++axis) {
      const int64_t stride = std::abs(array->byte_stride(axis));
      if (stride == 0) continue;
      size_t same = 0;
      while (same < count && terms[same].stride != stride) ++same;
      terms[same] = {stride, terms[same].steps + array->shape[axis] - 1};
      count = std::max(count, same + 1);
    }
  }
  std::ranges::sort(terms, std::ranges::greater(), &Progression::stride);
  return is_sum(of_b.last - of_a.first, std::span(terms).first(count),
                (of_a.last - of_a.first) + (of_b.last - of_b.first));
}

bool coincide(const Array& a, const Array& b) {
  if (a.data != b.data || size_of(a.dtype) != size_of(b.dtype) || a.shape != b.shape) return false;
  for (int axis = 0; axis < a.shape.size(); ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

bool folds_onto_itself(const Array& array) {
  if (is_empty(array.shape)) return false;
  for (int axis = 0; axis < array.shape.size(); ++axis) {
    const int64_t stride = std::abs(array.strides[axis]);
    int64_t spanned = 0;
    for (int other = 0; other < array.shape.size(); ++other) {
      const int64_t smaller = std::abs(array.strides[other]);
      if (other != axis && smaller <= stride) spanned += smaller * (array.shape[other] - 1);
    }
    if (array.shape[axis] > 1 && stride <= spanned) return true;
  }
  return false;
}

}  // namespace tilewright
