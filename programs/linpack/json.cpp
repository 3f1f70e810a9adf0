#include "linpack/json.h"

#include <nlohmann/json.hpp>

#include "linpack/benchmark.h"
#include "linpack/report.h"

namespace tilewright::linpack {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormat = 1;  // raised when a key is removed or changes its meaning

Json json_of(const Run& run) {
  return {{"variant", code_of(run)}, {"n", run.n},         {"nb", run.block},
          {"p", run.grid.rows},      {"q", run.grid.cols}, {"bytes_per_rank", footprint(run)}};
}

Json json_of(const Outcome& outcome, const Method& method) {
  constexpr std::array kVerdicts{"passed", "failed", "unchecked", "skipped"};
  Json json = json_of(outcome.run);
  json["status"] = kVerdicts.at(static_cast<size_t>(outcome.verdict));
  if (outcome.verdict == Verdict::skipped) return json;
  json["threads"] = outcome.threads;
  json["seconds"] = outcome.seconds;
  json["gflops"] = outcome.gflops();
  json["peak_bytes_per_rank"] = outcome.peak_bytes;
  const auto& [panel, wait, swap, solve, update, substitute] = outcome.phases;
  json["phase_seconds"] = {{"panel", panel}, {"wait", wait},     {"swap", swap},
                           {"solve", solve}, {"update", update}, {"substitute", substitute}};
  if (method.checks()) {
    const Norms& norms = outcome.norms;
    json["residual"] = outcome.residual;
    json["norms"] = {{"residual_max", norms.residual_max},
                     {"a_max", norms.a_max},
                     {"a_one", norms.a_one},
                     {"x_max", norms.x_max},
                     {"x_one", norms.x_one},
                     {"b_max", norms.b_max}};
  }
  if (const auto& refinement = outcome.refinement) {
    json["refinement"] = {{"iterations", refinement->iterations},
                          {"converged", refinement->converged}};
  }
  return json;
}

Json json_of(const Job& job) {
  return {{"format", kFormat},
          {"version", TILEWRIGHT_VERSION},
          {"gemm", name_of(job.method.gemm)},
          {"products", job.products},
          {"mixed", job.method.mixed},
          {"official", job.method.is_official()},
          {"threshold", job.method.threshold},
          {"ranks", job.ranks},
          {"nodes", job.nodes},
          {"runs", Json::array()}};
}

// A library's path need not be UTF-8.
std::string text_of(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string results_as_json(const Job& job, const std::vector<Outcome>& outcomes) {
  Json json = json_of(job);
  for (const Outcome& outcome : outcomes) json["runs"].push_back(json_of(outcome, job.method));
  const Outcome* const best = best_of(outcomes);
  json["best"] = best != nullptr ? json_of(*best, job.method) : Json();
  return text_of(json);
}

std::string runs_as_json(const Job& job) {
  Json json = json_of(job);
  for (const GridShape grid : job.sweep.grids()) {
    job.sweep.for_each_run(grid, [&](const Run& run) { json["runs"].push_back(json_of(run)); });
  }
  return text_of(json);
}

}  // namespace tilewright::linpack
