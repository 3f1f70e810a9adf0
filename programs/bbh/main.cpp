// The command line of `tilewright bbh`.

#include <CLI/CLI.hpp>
#include <iomanip>
#include <iostream>

#include "bbh/initial_data/punctures.h"
#include "bbh/run.h"
#include "bbh/strain.h"
#include "common/files.h"
#include "common/node.h"
#include "common/program.h"

namespace tilewright::bbh {
namespace {

using program::BadInput;
using program::Communicator;
using program::join;

// A preset's name means the preset, even where a run has left a folder of that name.
Case load_case(const std::string& name, const Communicator& ranks) {
  std::string text;
  program::on_root(ranks, [&] {
    if (!preset(name) && !std::filesystem::exists(name)) {
      throw BadInput(name, " is neither a file nor one of ", kPresetNames);
    }
    text = preset(name) ? *preset(name) : program::read_file(name, kMaxCaseBytes);
  });
  ranks.broadcast(text);
  return parse_case(text, name);
}

// As TOML, or as JSON: the values are spelt the same in both.
void print_initial_data(const Binary& binary, const Context& context, bool json) {
  const Punctures data(binary, context);
  const auto number = [](double x) { return join(std::setprecision(kHandedDigits), x + 0.0); };
  const auto list = [&](const auto& items, const auto& spell) {
    std::string text;
    for (const auto& item : items) text += (text.empty() ? "[" : ", ") + spell(item);
    return text + ']';
  };
  const auto point = [&](const Point& x) { return list(x.x, number); };
  const std::pair<const char*, std::string> entries[] = {
      {"bare_masses", list(data.bare_masses, number)},
      {"puncture_masses", list(data.masses, number)},
      {"adm_mass", number(data.adm_mass)},
      {"positions", list(initial_positions(binary), point)},
      {"momenta", list(binary.momenta, point)},
      {"newton_steps", join(data.newton_steps)}};
  const char* lead = "{\n";
  for (const auto& [key, value] : entries) {
    std::cout << (json ? join(std::exchange(lead, ",\n"), "  \"", key, "\": ", value)
                       : join(key, " = ", value, '\n'));
  }
  std::cout << (json ? "\n}\n" : "");
}

// CLI11's own ranges let NaN through.
CLI::Validator finite_number(bool zero_too) {
  const auto check = [=](const std::string& text) {
    const double x = std::strtod(text.c_str(), nullptr);
    if (std::isfinite(x) && (x > 0 || (zero_too && x == 0))) return std::string();
    return join("must be a positive number", zero_too ? " or 0" : "", ", got ", text);
  };
  return {check, ""};
}

int command(int argc, char** argv, const Communicator& world) {
  CLI::App app("Evolve two black holes with the BSSN equations, alone or under mpirun.",
               "tilewright bbh");
  app.set_version_flag("--version", TILEWRIGHT_VERSION);
  app.footer("`tilewright bbh plot DIR` draws a run's orbits, constraints and waveform.");
  app.require_subcommand(1);
  std::string name;
  std::filesystem::path output;
  bool force = false, json = false;
  const auto with_case = [&](const char* verb, const char* summary) {
    CLI::App* sub = app.add_subcommand(verb, summary);
    sub->add_option("CASE", name, join("A .toml file, or a preset: ", kPresetNames))->required();
    return sub;
  };

  RunOptions options;
  CLI::App* evolve = with_case("run", "Evolve a case, and write its four tables");
  CLI::Option* folder = evolve->add_option("-o,--output", output, "The folder of the run");
  evolve->add_option("--end-time", options.end_time, "In place of the case's end_time")
      ->check(finite_number(false));
  evolve
      ->add_option("--checkpoint-every", options.checkpoint_every,
                   "In units of t; 0 leaves only the checkpoint on a signal")
      ->check(finite_number(true))
      ->capture_default_str();
  evolve->add_flag("--resume", options.resume, "Continue from the folder's checkpoint")
      ->needs(folder)
      ->excludes(evolve->add_flag("--force", force, "Replace the run that the folder holds"));
  evolve->add_option("--device", options.device, "cpu, cuda for a GPU to each rank, or cuda:N")
      ->capture_default_str();
  evolve->add_flag("--dry-run", options.dry_run, "Check the case, and estimate memory and time");

  CLI::App* init = with_case("init", "Write a preset as a file to edit");
  init->add_option("-o,--output", output, "The file; standard output if not given");
  init->add_flag("--force", force, "Replace an existing file");

  CLI::App* initial = with_case("initial-data", "Solve for the punctures, and print their masses");
  initial->add_flag("--json", json, "Print JSON instead of text");

  double cutoff = 0;
  CLI::App* strain = app.add_subcommand("strain", "Integrate a run's Ψ4, and fit its ringdown");
  strain->add_option("DIR", output, "The folder of the run")->required();
  strain->add_option("--cutoff", cutoff, "The lowest angular frequency of the m = 2 modes")
      ->check(finite_number(false))
      ->check(CLI::Range(1e-9, 1e9));  // the strain divides by its square
  strain->add_flag("--force", force, "Replace an existing strain table");
  strain->add_flag("--json", json, "Print JSON instead of text");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return world.is_root() ? app.exit(request) : 0;
  } catch (const CLI::ParseError& error) {
    throw BadInput(error.what(), "; see --help");
  }

  const Context context{.threads = program::threads_per_rank(world)};
  if (*strain) {
    program::on_root(world, [&] {
      write_strain({output, cutoff > 0 ? std::optional(cutoff) : std::nullopt, force, json});
    });
    return 0;
  }
  const Case setup = load_case(name, world);
  if (*evolve) {
    if (output.empty() && !options.dry_run) throw BadInput("name the run's folder with -o DIR");
    options.folder = output;
    options.force = force || output.empty();
    if (options.end_time == 0) options.end_time = setup.end_time;
    return run(setup, options, world, context);
  }
  program::on_root(world, [&] {
    if (*initial) return print_initial_data(setup.binary, context, json);
    if (output.empty()) return void(std::cout << setup.text);
    program::check_output(output, force);
    program::write_file(output, [&](std::ostream& file) { file << setup.text; });
  });
  return 0;
}

}  // namespace
}  // namespace tilewright::bbh

int main(int argc, char** argv) {
  return tilewright::program::run("bbh", argc, argv, [&](const auto& world) {
    return tilewright::bbh::command(argc, argv, world);
  });
}
