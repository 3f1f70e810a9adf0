#include "bbh/strain.h"

#include <iostream>
#include <nlohmann/json.hpp>

#include "bbh/case.h"
#include "bbh/diagnostics/harmonics.h"
#include "bbh/diagnostics/waveform.h"
#include "bbh/initial_data/punctures.h"
#include "bbh/tables.h"
#include "common/files.h"
#include "common/program.h"

namespace tilewright::bbh {
namespace {

using program::BadInput;
using Rows = std::vector<std::vector<double>>;

// The usual choice: a little below the first frequency of the wave, which is twice the orbit's.
constexpr double kCutoffFraction = 0.75;

// Of the ringdown, in units of the mass, and the fewest cells that carry a wave of that length.
constexpr double kWavelength = 11, kMinCellsPerWavelength = 5;

// Whole groups of one row a radius. A run that is still going may have begun another.
Rows read_modes(const std::filesystem::path& path, const Case& setup) {
  Rows rows = read_table(path, 1 + 2 * mode_count(setup.l_max));
  const size_t radii = setup.radii.size();
  rows.resize(rows.size() / radii * radii);
  if (rows.size() < 2 * radii) throw BadInput(path.string(), " needs rows for at least two times");
  for (size_t n = 0; n < rows.size(); ++n) {
    const size_t step = n / radii;
    const double expected = step * setup.time_step(0);
    if (std::abs(rows[n][0] - expected) > 1e-6 * expected) {
      throw BadInput(path.string(), ": row ", n + 1, " is at t = ", rows[n][0], ", and ", kCaseFile,
                     " puts it at ", expected);
    }
  }
  return rows;
}

void print(const nlohmann::ordered_json& report) {
  std::cout << "wrote " << report["file"].get<std::string>() << ", with a cutoff of "
            << report["cutoff"].get<double>() << '\n';
  for (const auto& sphere : report["spheres"]) {
    std::cout << "r = " << sphere["radius"].get<double>() << ": ";
    const auto& fit = sphere["ringdown"];
    if (fit.is_null()) {
      std::cout << "no ringdown to fit\n";
      continue;
    }
    std::cout << "the (2,2) mode peaks at t = " << fit["peak_time"].get<double>()
              << ", and rings down with M_ADM ω = " << fit["mass_times_frequency"].get<double>()
              << " and a damping time of " << fit["damping_time"].get<double>() << '\n';
  }
}

}  // namespace

void write_strain(const StrainOptions& options) {
  const auto case_file = options.folder / kCaseFile, output = options.folder / kStrainFile;
  const Case setup = parse_case(program::read_file(case_file, kMaxCaseBytes), case_file.string());
  program::check_output(output, options.force);
  Rows rows = read_modes(options.folder / kTableFiles[kPsi4], setup);

  const double dt = setup.time_step(0), h = setup.spacing(setup.extraction_level);
  const double mass = Punctures(setup.binary, {}).adm_mass;
  const bool resolved = std::max(h, dt) * kMinCellsPerWavelength <= kWavelength * mass;
  if (!resolved) {
    program::warn(program::join("a spacing of ", h, " and a step of ", dt,
                                " cannot carry the "
                                "merger's wave; see extraction_level, and the qc0 preset"));
  }
  const double cutoff =
      options.cutoff.value_or(kCutoffFraction * 2 * orbital_frequency(setup.binary));
  nlohmann::ordered_json report{{"file", output.string()}, {"cutoff", cutoff}, {"adm_mass", mass}};

  const size_t radii = setup.radii.size();
  for (size_t sphere = 0; sphere < radii; ++sphere) {
    nlohmann::ordered_json entry{{"radius", setup.radii[sphere]}, {"ringdown", nullptr}};
    for (int l = 2; l <= setup.l_max; ++l) {
      for (int m = -l; m <= l; ++m) {
        const int column = 1 + 2 * mode_index(l, m);
        Series psi4;
        for (size_t n = sphere; n < rows.size(); n += radii) {
          psi4.emplace_back(rows[n][column], rows[n][column + 1]);
        }
        const auto fit = resolved && l == 2 && m == 2 ? fit_ringdown(psi4, dt, mass) : std::nullopt;
        if (fit) {
          entry["ringdown"] = {{"peak_time", fit->peak_time},
                               {"mass_times_frequency", mass * fit->frequency},
                               {"damping_time", fit->damping_time}};
        }
        // A mode turns m times an orbit. Those with m = 0 do not, and get the cutoff of m = 1.
        const Series strain = integrate_twice(psi4, dt, cutoff * std::max(std::abs(m), 1) / 2);
        for (size_t n = 0; n < strain.size(); ++n) {
          rows[n * radii + sphere][column] = strain[n].real();
          rows[n * radii + sphere][column + 1] = strain[n].imag();
        }
      }
    }
    report["spheres"].push_back(entry);
  }
  program::write_file(output, [&](std::ostream& file) {
    file << modes_header(setup.l_max);
    for (const auto& row : rows) file << format_row(row);
  });
  if (options.json) {
    std::cout << report.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) << '\n';
  } else {
    print(report);
  }
}

}  // namespace tilewright::bbh
