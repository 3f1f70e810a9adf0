// tilewright-mpi-probe [--link]: does MPI work across these ranks, and how fast is their link?
//
// It checks the sums of 20 all-reduces. With --link, ranks 0 and 1 then bounce messages to measure
// the latency and the bandwidth. The result is one line of JSON.

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>
#include <span>
#include <string_view>
#include <vector>

#include "common/program.h"

namespace tilewright::program {
namespace {

constexpr int kAllReduces = 20;

// Lengths run from 1 to 2^16, through MPI's protocols for short and for long messages.
void check_all_reduces(const Communicator& world) {
  const std::int64_t ranks = world.size();
  for (int round = 0; round < kAllReduces; ++round) {
    std::vector<std::int64_t> values(std::size_t{1} << round % 17, world.rank() + round);
    world.reduce(std::span(values), MPI_SUM);
    const std::int64_t sum = ranks * (ranks - 1) / 2 + ranks * round;
    together(world, [&] {
      if (!std::ranges::all_of(values, [&](std::int64_t value) { return value == sum; }))
        throw Failure("all-reduce ", round, " gave rank ", world.rank(), " a wrong sum");
    });
  }
}

// Half of the median round trip between ranks 0 and 1.
double one_way_seconds(const Communicator& pair, int bytes, int trips) {
  std::vector<char> message(bytes);
  std::vector<double> seconds(trips);
  const int other = 1 - pair.rank();
  for (double& trip : seconds) {
    const double start = MPI_Wtime();
    if (pair.is_root()) MPI_Send(message.data(), bytes, MPI_BYTE, other, 0, pair);
    MPI_Recv(message.data(), bytes, MPI_BYTE, other, 0, pair, MPI_STATUS_IGNORE);
    if (!pair.is_root()) MPI_Send(message.data(), bytes, MPI_BYTE, other, 0, pair);
    trip = MPI_Wtime() - start;
  }
  std::ranges::sort(seconds);
  return seconds[trips / 2] / 2;
}

int probe(const Communicator& world, std::span<char*> arguments) {
  const bool link = arguments.size() == 1 && std::string_view(arguments[0]) == "--link";
  if (!arguments.empty() && !link) throw BadInput("the only option is --link");
  if (link && world.size() < 2) throw BadInput("--link needs two ranks");

  check_all_reduces(world);
  nlohmann::json result = {{"ranks", world.size()},
                           {"nodes", world.reduced(int{world.node().is_root()}, MPI_SUM)},
                           {"all_reduces", kAllReduces}};
  if (link) {
    constexpr int kLong = 4 << 20;  // about a Linpack panel
    if (const auto pair = world.first(2)) {
      result["latency_us"] = one_way_seconds(*pair, 8, 1001) * 1e6;
      result["gbit_per_s"] = kLong * 8e-9 / one_way_seconds(*pair, kLong, 5);
    }
    world.wait_idly();
  }
  if (world.is_root()) std::cout << result << '\n';
  return 0;
}

}  // namespace
}  // namespace tilewright::program

int main(int argc, char** argv) {
  namespace program = tilewright::program;
  return program::run("mpi-probe", argc, argv, [&](const program::Communicator& world) {
    return program::probe(world, std::span(argv + 1, argc - 1));
  });
}
