// The cores and the memory of a node, as the ranks on it must share them.
// Affinity masks and cgroups are read on Linux; elsewhere the whole machine counts.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "common/communicator.h"

namespace tilewright::program {

// The threads that this rank should use: OMP_NUM_THREADS if that is set, and otherwise its share
// of the physical cores that it may run on, within the cgroup's CPU quota. Collective.
int threads_per_rank(const Communicator& ranks);

// The bytes that processes here can still take without swapping or meeting a cgroup's limit.
// `root` is where /proc and /sys are found.
double available_memory(const std::filesystem::path& root = "/");

// The most bytes that this process has had resident.
double peak_memory();

// The cgroups' CPU quota in cores; infinite if there is none.
double cpu_quota(const std::filesystem::path& root = "/");

struct Shortfall {
  double needed, available;  // bytes, on the whole node
};

// Adds up each node's `bytes`. If some node lacks them, every rank gets the worst case. Collective.
std::optional<Shortfall> memory_shortfall(const Communicator& ranks, double bytes);

// As "1.25 GiB".
std::string gibibytes(double bytes);

}  // namespace tilewright::program
