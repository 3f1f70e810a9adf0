#include "common/program.h"

#include <cstdio>
#include <cstdlib>
#include <new>

#include "tilewright/error.h"
#include "tilewright/isa.h"

namespace tilewright::program {
namespace {

constexpr int kFailed = 1, kBadInput = 2;

const char* program_name = "";

void say(const std::string& message) {
  std::fprintf(stderr, "tilewright %s: %s\n", program_name, message.c_str());
}

std::string describe(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "out of memory" : error.what();
}

int status_of(const std::exception& error) {
  const bool bad_input = dynamic_cast<const BadInput*>(&error) != nullptr ||
                         dynamic_cast<const Error*>(&error) != nullptr;
  return bad_input ? kBadInput : kFailed;
}

int run_body(const std::function<int(const Communicator&)>& body) {
  const Communicator world = Communicator::world();
  const auto report = [&](const std::exception& error) {
    if (world.is_root()) say(error.what());
    return status_of(error);
  };
  try {
    together(world, [] { active_isa(); });  // refuses a misspelt TILEWRIGHT_ISA
    return body(world);
  } catch (const BadInput& error) {
    return report(error);
  } catch (const Failure& error) {
    return report(error);
  } catch (const std::exception& error) {
    say(world.size() > 1 ? join("rank ", world.rank(), ": ", describe(error)) : describe(error));
    if (world.size() > 1) MPI_Abort(world, kFailed);  // the others may be waiting for this rank
    return kFailed;
  }
}

}  // namespace

int run(const char* name, int argc, char** argv,
        const std::function<int(const Communicator&)>& body) {
  program_name = name;
  // Started without mpirun, Open MPI 4 would fork a daemon, and fail where there is no ssh.
  setenv("OMPI_MCA_ess_singleton_isolated", "1", /*replace=*/0);
  int granted = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &granted);
  const int status = run_body(body);
  // A launcher ends the job at the first non-zero status, so all output must be out by then.
  std::fflush(nullptr);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return status;
}

void together(const Communicator& ranks, const std::function<void()>& work) {
  int status = 0;
  std::string message;
  try {
    work();
  } catch (const std::exception& error) {
    status = status_of(error);
    message = describe(error);
  }
  const int first = ranks.reduced(status != 0 ? ranks.rank() : ranks.size(), MPI_MIN);
  if (first == ranks.size()) return;
  MPI_Bcast(&status, 1, MPI_INT, first, ranks);
  ranks.broadcast(message, first);
  if (status == kBadInput) throw BadInput(message);
  throw Failure(message);
}

void on_root(const Communicator& ranks, const std::function<void()>& work) {
  together(ranks, [&] {
    if (ranks.is_root()) work();
  });
}

void warn(const std::string& message) {
  if (Communicator::world().is_root()) say("warning: " + message);
}

}  // namespace tilewright::program
