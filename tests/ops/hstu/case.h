// An HSTU call whose tensors are held by name, so that tests can build, change and run it.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "support/buffer.h"
#include "tilewright/hstu.h"

namespace tilewright::test {

using Tensors = std::map<std::string, Buffer>;

struct HstuSizes {
  std::vector<int64_t> lengths;
  int heads = 1;
  int qk_dim = 8;
  int v_dim = qk_dim;
  std::vector<int64_t> queries = {};  // empty: the lengths
};

// How a call's tensors reach its device. On the CPU they stay where they are.
struct Placement {
  std::function<ConstTensor(const ConstTensor&)> input = std::identity();
  std::function<Tensor(const Tensor&)> output = std::identity();
  int gap = 1;  // the gaps between the rows of results are multiples of this
};

struct HstuCase {
  HstuCase() = default;
  // Random q, k, v and dout, with gaps between their rows.
  HstuCase(const HstuSizes& sizes, DType type, unsigned seed = 0);

  void set(const std::string& name, const std::vector<int64_t>& values);
  void add_rab(int heads);
  // Gaps between events are up to e^spread, and negative one time in `unsorted`, if that is not 0.
  void add_time_bias(int buckets, int spread, int unsorted = 0);
  void add_func(int count);
  // Moves the histories of k and v into shuffled pages, whose unused slots hold NaN.
  void move_to_pages(int page_size);

  HstuInputs inputs(const Placement& place = {}) const;
  // "out" and, if there is a "dout", every gradient.
  Tensors run(const Context& context, const Placement& place = {}) const;
  std::map<std::string, std::vector<double>> expected() const;

  DType dtype = DType::f32;
  Tensors tensors;
  HstuOptions options;
  std::mt19937 random{0};
};

}  // namespace tilewright::test
