#include "gpu_check/report.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <sstream>

namespace tilewright::test {
namespace {

std::string figure(double value) {
  if (!(value > 0)) return "";
  std::ostringstream text;
  text.precision(4);
  text << value;
  return text.str();
}

struct Summary : testing::Environment {
  void TearDown() override { report().summarize(); }
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): as each test registers itself
const auto* const kSummary = testing::AddGlobalTestEnvironment(new Summary);

}  // namespace

void Report::begin(const std::string& benchmark) {
  earlier_marks_ = marks_.size();
  out_ << "\n## " << benchmark << "\n\n"
       << "| workload | runner | µs | over the first | T op/s | GB/s |\n|---|---|---|---|---|---|\n"
       << std::flush;
}

void Report::row(const Row& row) {
  out_ << "| " << row.workload << " | " << row.runner;
  for (const double value : {row.seconds * 1e6, row.seconds / row.first_seconds,
                             row.operations / row.seconds / 1e12, row.bytes / row.seconds / 1e9}) {
    out_ << " | " << figure(value);
  }
  out_ << " |\n" << std::flush;
}

void Report::note(const std::string& text) {
  if (std::ranges::count(notes_, text) == 0) notes_.push_back(text);
}

void Report::mark(const std::string& claim, double measured, double least) {
  marks_.push_back({claim, measured, least});
}

void Report::end(bool right) {
  if (!right) {
    note("**FAILED**: a result is wrong or a call was refused, so none of its marks counts.");
    for (size_t i = earlier_marks_; i < marks_.size(); ++i) marks_[i].measured = NAN;
  }
  if (!notes_.empty()) out_ << '\n';
  for (const std::string& text : std::exchange(notes_, {})) out_ << "- " << text << '\n';
  out_.flush();
}

void Report::summarize() {
  if (marks_.empty()) return;
  out_ << "\n## Marks\n\n| mark | at least | measured | verdict |\n|---|---|---|---|\n";
  for (const auto& [claim, measured, least] : marks_) {
    const char* verdict = measured >= least ? "met" : "MISSED";
    out_ << "| " << claim << " | " << figure(least) << " | " << figure(measured) << " | "
         << (std::isnan(measured) ? "not timed" : verdict) << " |\n";
  }
  out_.flush();
}

Report& report() {
  static const char* const path = std::getenv("TILEWRIGHT_REPORT");
  static std::ofstream file(path != nullptr ? path : "", std::ios::app);
  static Report the_report(path != nullptr ? static_cast<std::ostream&>(file) : std::cout);
  return the_report;
}

}  // namespace tilewright::test
