#include "bbh/run.h"

#include <atomic>
#include <csignal>
#include <iostream>

#include "bbh/checkpoint.h"
#include "bbh/device.h"
#include "bbh/diagnostics/norms.h"
#include "bbh/diagnostics/spheres.h"
#include "bbh/initial_data/punctures.h"
#include "bbh/resources.h"
#include "common/files.h"
#include "common/node.h"
#include "common/program.h"
#include "core/stopwatch.h"

namespace tilewright::bbh {
namespace {

namespace fs = std::filesystem;
using program::BadInput;
using program::gibibytes;

// Times keep their eight digits in the tables.
constexpr double kMaxSteps = 1e7;

std::atomic<int> caught_signal = 0;

// A second Ctrl-C ends the program at once. Launchers may repeat a SIGTERM, so that stays caught.
void catch_signals() {
  struct sigaction action{};
  action.sa_handler = [](int number) { caught_signal = number; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  action.sa_flags |= SA_RESETHAND;
  sigaction(SIGINT, &action, nullptr);
}

void check_folder(const Case& setup, const RunOptions& options) {
  const fs::path& folder = options.folder;
  if (fs::exists(folder) && !fs::is_directory(folder)) {
    throw BadInput(folder.string(), " is a file; name a folder");
  }
  if (options.resume || options.force) return;
  if (fs::exists(folder / kCheckpointFile)) {
    throw BadInput(folder.string(),
                   " holds a run; pass --resume to continue it, or --force to replace it");
  }
  for (const char* file : kTableFiles) {
    if (fs::exists(folder / file)) program::check_output(folder / file, false);
  }
  const fs::path copy = folder / kCaseFile;
  if (fs::exists(copy) && (fs::file_size(copy) != setup.text.size() ||
                           program::read_file(copy, setup.text.size()) != setup.text)) {
    program::check_output(copy, false);
  }
}

class Run {
 public:
  Run(const Case& setup, const RunOptions& options, const Workers& workers)
      : setup_(setup),
        options_(options),
        workers_(workers),
        last_step_(setup.steps_until(options.end_time)),
        spacetime_(setup, workers.ranks.size()),
        evolution_(setup, spacetime_, workers),
        spheres_(setup),
        tables_(options.folder) {}

  void describe() const {
    say(setup_.levels, " levels, finest spacing ", setup_.spacing(setup_.levels - 1), ", ",
        last_step_, " steps of ", setup_.time_step(0), ", each of about ",
        std::llround(evaluations_per_step(spacetime_)), " evaluations");
    say("ranks: ", workers_.ranks.size(), ", ", workers_.backend->description(),
        ", memory: at most ",
        gibibytes(workers_.ranks.size() * bytes_per_rank(setup_, workers_.ranks.size())));
  }

  void estimate() {
    if (options_.resume) read_checkpoint(checkpoint(), setup_, spacetime_, workers_);
    const double step = estimate_seconds_per_step(setup_, workers_);
    const int64_t steps = std::max<int64_t>(last_step_ - spacetime_.steps(), 0);
    say("estimated time: ", duration(step), " a step, ", duration(step * steps), " in all");
  }

  void start() {
    on_root([&] {
      std::error_code error;
      fs::create_directories(options_.folder, error);
      if (error) throw BadInput(options_.folder.string(), ": ", error.message());
      program::check_output(options_.folder / kCaseFile, true);
      program::claim_folder(options_.folder);
    });
    const Stopwatch watch;
    const Punctures data(setup_.binary, workers_.context);
    spacetime_.fill([&](const Point& x) { return data.fields_at(x); }, workers_);
    say("initial data: bare masses ", data.bare_masses[0], " and ", data.bare_masses[1],
        ", ADM mass ", data.adm_mass, ", in ", duration(watch.seconds()));
    on_root([&] {
      for (const char* stale : {kCheckpointFile, kStrainFile}) fs::remove(options_.folder / stale);
      program::write_file(options_.folder / kCaseFile,
                          [&](std::ostream& file) { file << setup_.text; });
      tables_.start(setup_.l_max);
    });
  }

  void resume() {
    on_root([&] { program::claim_folder(options_.folder); });
    const RowCounts rows = read_checkpoint(checkpoint(), setup_, spacetime_, workers_);
    on_root([&] {
      if (spacetime_.steps() >= last_step_) return;
      tables_.rewind(rows);
      fs::remove(options_.folder / kStrainFile);  // it would end before the other tables
    });
    say("resuming at t = ", spacetime_.time(),
        spacetime_.steps() < last_step_ ? "" : ": the end is reached; --end-time moves it");
  }

  // Returns the signal that stopped it early, or 0.
  int evolve() {
    const Stopwatch watch;
    const int64_t first_step = spacetime_.steps();
    while (spacetime_.steps() < last_step_) {
      const double before = spacetime_.time();
      record_punctures_and_spheres();
      evolution_.advance();
      record_constraints();

      const int64_t left = last_step_ - spacetime_.steps();
      const double step = watch.seconds() / (spacetime_.steps() - first_step);
      const auto& [one, two] = spacetime_.punctures;
      say("t = ", spacetime_.time(), " of ", last_step_ * setup_.time_step(0), ", separation ",
          std::hypot(one(0) - two(0), one(1) - two(1)), ", ", duration(step), " a step, ",
          duration(step * left), " remaining");

      const int signal = workers_.ranks.reduced<int>(caught_signal, MPI_MAX);
      const double every = options_.checkpoint_every;
      const auto period = [&](double t) { return std::floor(t / every + 1e-9); };
      if (signal != 0 || (every > 0 && (left == 0 || period(spacetime_.time()) > period(before)))) {
        save();
      }
      if (signal != 0 && left > 0) {
        const double end = options_.end_time;
        say("stopped by a signal; --resume",
            end == setup_.end_time ? "" : program::join(" --end-time ", end),
            " continues from t = ", spacetime_.time());
        return signal;
      }
    }
    return 0;
  }

  void report_cost(double seconds) const {
    const int64_t evaluations = evolution_.evaluations();
    if (evaluations == 0) return;
    if (!workers_.backend->is_host()) {
      say(evaluations, " evaluations in ", duration(seconds));
      return;
    }
    const double bytes = workers_.ranks.reduced(program::peak_memory(), MPI_SUM);
    const double peak = measure_peak(workers_);
    say(evaluations, " evaluations in ", duration(seconds), " and ", gibibytes(bytes), ": ",
        std::llround(peak * seconds / evaluations), " flops each at the FP64 peak of ",
        std::llround(peak * 1e-9), " GFLOP/s");
  }

 private:
  void on_root(const std::function<void()>& work) const { program::on_root(workers_.ranks, work); }
  void say(const auto&... parts) const {
    if (workers_.ranks.is_root()) std::cout << program::join(parts..., '\n') << std::flush;
  }
  fs::path checkpoint() const { return options_.folder / kCheckpointFile; }

  void record_punctures_and_spheres() const {
    const double t = spacetime_.time();
    std::string psi4, adm;
    for (const SphereIntegrals& sphere : spheres_.measure(spacetime_, workers_)) {
      std::vector<double> row{t};
      for (const auto& mode : sphere.modes) row.insert(row.end(), {mode.real(), mode.imag()});
      psi4 += format_row(row);
      adm += format_row({t, sphere.M, sphere.P_x, sphere.P_y, 0, 0, 0, sphere.J_z});
    }
    on_root([&] {
      const auto& [one, two] = spacetime_.punctures;
      tables_.append(kTrajectory, format_row({t, one(0), one(1), one(2), two(0), two(1), two(2)}));
      tables_.append(kPsi4, psi4);
      tables_.append(kAdm, adm);
    });
  }

  void record_constraints() {
    std::string rows;
    for (const Level& level : spacetime_.levels) {
      std::vector<double> row{spacetime_.time()};
      for (const double norm : constraint_norms(level, evolution_.scratch(), workers_)) {
        if (!std::isfinite(norm)) {
          throw program::Failure("NaN in the constraints on level ", level.number,
                                 " at t = ", row[0]);
        }
        row.push_back(norm);
      }
      rows += format_row(row);
    }
    on_root([&] { tables_.append(kConstraintNorms, rows); });
  }

  void save() const {
    RowCounts rows{};
    on_root([&] { rows = tables_.row_counts(); });
    write_checkpoint(checkpoint(), setup_, spacetime_, rows, workers_);
  }

  const Case& setup_;
  const RunOptions& options_;
  const Workers& workers_;
  int64_t last_step_;
  Spacetime spacetime_;
  Evolution evolution_;
  Spheres spheres_;
  Tables tables_;
};

}  // namespace

int run(const Case& setup, const RunOptions& options, const program::Communicator& ranks,
        const Context& context) {
  const Stopwatch watch;
  const double steps = options.end_time / setup.time_step(0);
  if (!(steps <= kMaxSteps)) {
    throw BadInput("the end time is ", steps, " steps away, and the limit is ", kMaxSteps);
  }
  const double bytes = bytes_per_rank(setup, ranks.size());
  const Workers workers{ranks, context, open_backend(options.device, bytes, ranks, context)};
  program::on_root(workers.ranks, [&] { check_folder(setup, options); });

  Run job(setup, options, workers);
  job.describe();
  if (options.dry_run) {
    job.estimate();
    return 0;
  }
  catch_signals();
  options.resume ? job.resume() : job.start();
  if (const int signal = job.evolve()) return 128 + signal;
  job.report_cost(watch.seconds());
  return 0;
}

}  // namespace tilewright::bbh
