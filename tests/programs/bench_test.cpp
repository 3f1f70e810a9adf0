// The native benchmark's verdicts and statuses, on workloads whose faults are known. Like the
// benchmark, it needs only the library.
#include "bench/bench.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <optional>

namespace tilewright::bench {
namespace {

// Its second output is {1, 2} at the portable level, and otherwise {1, last}, or left half written.
Workload giving(const std::string& name, std::optional<double> last, double tolerance) {
  const auto make = [=](Setup& s) {
    const auto* x = static_cast<const double*>(s.uniform(DType::f64, {1}).data);
    auto* copy = static_cast<double*>(s.output(DType::f64, {1}).data);
    auto* y = static_cast<double*>(s.output(DType::f64, {2}).data);
    const auto value = s.context.max_isa == Isa::portable ? 2 : last;
    const auto run = [=] {
      *copy = *x;
      y[0] = 1;
      if (value) y[1] = *value;
    };
    return Job{.description = "-", .run = run, .tolerance = tolerance, .work = 1, .limit = {}};
  };
  return {name, make};
}

struct Case {
  std::vector<std::string> arguments;
  int status;
  std::vector<std::string> printed;  // parts of the report; with none, it must be empty
  std::string message = {};          // a part of the one line of errors
};

bool passes(Case c) {
  const std::vector<Workload> workloads{
      giving("far", 2.5, 0.2),         giving("bit", std::nextafter(2.0, 3.0), 0),
      giving("infinite", INFINITY, 1), giving("unwritten", std::nullopt, 1),
      giving("near", 2.25, 0.2),       giving("same", 2, 0)};
  c.arguments.emplace_back("--quick");
  std::ostringstream out, errors;
  const int status = run(workloads, c.arguments, out, errors);
  const std::string report = out.str(), message = errors.str();
  const auto in_report = [&](const std::string& part) { return report.find(part) != report.npos; };
  const bool passed = status == c.status && report.empty() == c.printed.empty() &&
                      std::ranges::all_of(c.printed, in_report) &&
                      std::ranges::count(message, '\n') == (status == 0 ? 0 : 1) &&
                      message.find(c.message) != message.npos;
  if (!passed)
    std::cout << "FAILED: " << c.arguments[0] << " gave " << status << '\n' << report << message;
  return passed;
}

}  // namespace
}  // namespace tilewright::bench

int main() {
  using tilewright::bench::passes;
  // First, because a valid setting is read only once.
  setenv("TILEWRIGHT_ISA", "mmx", /*replace=*/1);
  int failures = !passes({{"same"}, 2, {}, "TILEWRIGHT_ISA must be one of"});
  setenv("TILEWRIGHT_ISA", "portable", /*replace=*/1);

  failures += !passes({{"same", "near"}, 0, {"| same | - | 0 |", "| near | - | 0.12 |"}});
  failures += !passes({{"same"}, 0, {"times mean nothing", "only checked to be finite"}});
  failures +=
      !passes({{"far"}, 1, {"| far | - | **WRONG**: 0.25, over 0.2 |"}, "wrong results in 1"});
  failures += !passes({{"bit"}, 1, {"**WRONG**: 2.2e-16, over 0 |"}});
  failures += !passes({{"infinite"}, 1, {"**WRONG**: inf"}});
  failures += !passes({{"unwritten"}, 1, {"**WRONG**: nan"}});
  failures += !passes({{}, 1, {"| same | - | 0 |"}, "wrong results in 4"});  // it goes on after one
  failures += !passes({{"--help"}, 0, {"Usage:", "far bit infinite unwritten near same;"}});
  failures += !passes({{"same", "sam"}, 2, {}, "got 'sam'"});
  failures += !passes({{"--fast"}, 2, {}, "got '--fast'"});
  return failures == 0 ? 0 : 1;
}
