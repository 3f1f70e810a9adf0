// The benchmarks' part of the report, in Markdown. Each line is flushed, so a crash loses little.
#pragma once

#include <ostream>
#include <string>
#include <vector>

namespace tilewright::test {

// A figure that is NaN was not measured, and is never printed.
class Report {
 public:
  struct Row {
    std::string workload, runner;
    double seconds, first_seconds;  // the latter is of the race's first runner
    double operations, bytes;
  };

  explicit Report(std::ostream& out) : out_(out) {}

  void begin(const std::string& benchmark);
  void row(const Row& row);
  void note(const std::string& text);
  void mark(const std::string& claim, double measured, double least);
  void end(bool right);
  void summarize();

 private:
  struct Mark {
    std::string claim;
    double measured, least;
  };

  std::ostream& out_;
  std::vector<std::string> notes_;  // of the current benchmark
  std::vector<Mark> marks_;
  size_t earlier_marks_ = 0;  // those of the benchmarks before it
};

// It appends to the file that TILEWRIGHT_REPORT names, or else writes to the standard output.
Report& report();

}  // namespace tilewright::test
