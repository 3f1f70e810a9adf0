// A benchmark that links only the library, for machines without Python. It checks each workload
// against the portable level, times it in turns with the limit that bounds it, and prints Markdown.
#pragma once

#include <functional>
#include <random>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include "core/integer.h"
#include "tilewright/context.h"
#include "tilewright/tensor.h"

namespace tilewright::bench {

// Owns a job's tensors. Two setups that are asked for the same inputs hold the same values.
class Setup {
 public:
  Setup(bool is_quick, const Context& where) : quick(is_quick), context(where) {}

  Tensor uniform(DType dtype, const Dims& shape, double low = -1, double high = 1);
  Tensor output(DType dtype, const Dims& shape);  // NaN until it is written
  // The worst output's max|got - expected| / max|expected|. Not finite if any element is not.
  double error_from(const Setup& expected) const;

  const bool quick;
  const Context context;

 private:
  Tensor allocate(DType dtype, const Dims& shape);

  std::mt19937_64 random_;
  std::vector<Workspace> memory_;
  std::vector<Tensor> outputs_;
};

// The vector peak for a type, or, if `bytes` is given, the rate of reading a buffer of that size:
// one as large as a workload's data lies in the same cache.
struct Limit {
  DType peak = DType::f32;
  size_t bytes = 0;
};

struct Job {
  std::string description;
  std::function<void()> run;
  int calls = 1;     // that one run makes
  double tolerance;  // of Setup::error_from
  double work;       // of one call: useful operations under a peak, and otherwise bytes
  Limit limit;
  int products = 1;  // operations of the peak's type for each useful one, in an emulation
};

struct Workload {
  std::string name;  // chooses it on the command line; several may share one
  std::function<Job(Setup&)> make;
};

// Returns the exit status: 1 for a wrong result or a failed run, and 2 for bad input.
int run(std::span<const Workload> workloads, const std::vector<std::string>& arguments,
        std::ostream& out, std::ostream& errors);

std::string text(const auto&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

}  // namespace tilewright::bench
