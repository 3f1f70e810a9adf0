// The output as text. From the line after the banner to "End of Tests." it has HPL's format, which
// scripts parse. No line of our own starts with WR or WC, or holds PASSED or FAILED.
#pragma once

#include <cstdio>

#include "linpack/job.h"

namespace tilewright::linpack {

// The fastest run that did not fail, or null.
const Outcome* best_of(const std::vector<Outcome>& outcomes);

// Each call flushes what it wrote, so an interrupted sweep loses only its last run.
class Report {
 public:
  Report(const Job& job, std::FILE* out) : job_(job), out_(out) {}

  void begin();
  void add(const Outcome& outcome);
  void end(const std::vector<Outcome>& outcomes);
  // For --dry-run, in place of all three.
  void list_runs(double available_bytes);

 private:
  [[gnu::format(printf, 2, 3)]] void print(const char* format, ...);
  void rule(char character);
  void flush();
  void banner();
  void parameters();
  void check(const Outcome& outcome);
  void label(const Outcome& outcome);
  void summary(const std::vector<Outcome>& outcomes);

  const Job& job_;
  std::FILE* out_;
  bool has_heading_ = false;
};

}  // namespace tilewright::linpack
