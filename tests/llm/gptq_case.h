// A linear with its inputs, and the suite that every back end of GPTQ runs.
#pragma once

#include <string>

#include "llm/gptq/rounding.h"
#include "support/buffer.h"

namespace tilewright::gptq {

// A level of the CPU, or a GPU.
struct Site {
  std::string name = "cpu";
  std::optional<Isa> level = {};
  Device device = {};
  int threads = 2;

  Context context() const;
  friend std::ostream& operator<<(std::ostream& out, const Site& site) { return out << site.name; }
};

inline const Site kOnGpu{"cuda", {}, {Device::Kind::cuda, 0}};

struct Method {
  int group_size;
  bool symmetric = true, act_order = false, clips = false;
  double damping = 0.01;
  DType scale_type = DType::f32;
  int gap = 0;  // between the outputs' rows
};

// Room for what round_weights makes of weights of this shape.
struct Codes {
  Codes(const Dims& shape, const Method& of_method);

  Rounded outputs();
  // The weights that the rows from `first_row` on stand for.
  std::vector<double> values(int64_t first_row = 0) const;

  Method method;
  test::Buffer words, scales, zeros;
};

struct Layer {
  Layer(test::Buffer of_weights, test::Buffer of_inputs)
      : w(std::move(of_weights)), x(std::move(of_inputs)) {}
  // Neighbouring inputs are alike, and every seventh is large.
  Layer(int outputs, int inputs, int tokens);

  int inputs() const { return static_cast<int>(w.shape()[1]); }
  Factor factor(const Method& method, const Site& site) const;
  std::vector<double> round(const Method& method, const Factor* factor, const Site& site) const;
  std::vector<double> nearest(const Method& method, const Site& site) const;
  std::vector<double> corrected(const Method& method, const Site& site) const;
  // |X (W - Q)^T|^2 / |X W^T|^2
  double error(const std::vector<double>& rounded) const;

  test::Buffer w, x;
};

class Gptq : public testing::TestWithParam<Site> {
 protected:
  void SetUp() override;
  static const Site& site() { return GetParam(); }
};

}  // namespace tilewright::gptq
