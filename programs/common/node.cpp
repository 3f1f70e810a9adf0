#include "common/node.h"

#include <omp.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <iomanip>
#include <limits>
#include <vector>

#include "common/program.h"
#include "core/parallel.h"

namespace tilewright::program {
namespace {

namespace fs = std::filesystem;

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

// The number at the start of a file. A limit of "max" is no number.
std::optional<double> number_in(const fs::path& file) {
  double value = 0;
  return std::ifstream(file) >> value ? std::optional(value) : std::nullopt;
}

// The number after `key`, in a file with a key at the start of each line.
std::optional<double> number_in(const fs::path& file, const std::string& key) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(key + ' ')) return std::strtod(line.c_str() + key.size(), nullptr);
  }
  return std::nullopt;
}

// The folders of this process's cgroup and of those above it, whose limits all apply. Lines read
// "0::/path" in version 2, and "4:cpu,cpuacct:/path" in version 1.
std::vector<fs::path> cgroups(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string line; std::getline(lines, line);) {
    const size_t first = line.find(':') + 1, second = line.find(':', first);
    const std::string controllers = line.substr(first, second - first);
    const bool listed = join(',', controllers, ',').find(join(',', controller, ',')) != line.npos;
    if (!controllers.empty() && !listed) continue;
    folders.push_back(root / "sys/fs/cgroup" / controllers);
    for (const fs::path& part : fs::path(line.substr(second + 1)).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

// A core goes by its first hardware thread. A second one adds nothing to its vector units.
int core_of(int cpu) {
  const fs::path siblings =
      join("/sys/devices/system/cpu/cpu", cpu, "/topology/thread_siblings_list");
  return static_cast<int>(number_in(siblings).value_or(cpu));
}

}  // namespace

int threads_per_rank(const Communicator& ranks) {
  const Communicator node = ranks.node();
  std::vector<int> mine(kMaxCpus);
  for (const int cpu : allowed_cpus()) mine.at(core_of(cpu)) = 1;
  std::vector<int> users = mine;
  node.reduce(std::span(users), MPI_SUM);
  if (std::getenv("OMP_NUM_THREADS") != nullptr) return omp_get_max_threads();
  double share = 0;
  for (int core = 0; core < kMaxCpus; ++core) share += mine[core] != 0 ? 1.0 / users[core] : 0;
  constexpr double kRounding = 1e-6;  // three thirds must make a core
  return std::max(1, static_cast<int>(std::min(share, cpu_quota() / node.size()) + kRounding));
}

double cpu_quota(const fs::path& root) {
  double cores = kUnlimited;
  for (const fs::path& group : cgroups(root, "cpu")) {
    double quota = 0, period = 0;
    if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
      quota = number_in(group / "cpu.cfs_quota_us").value_or(0);
      period = number_in(group / "cpu.cfs_period_us").value_or(0);
    }
    if (quota > 0 && period > 0) cores = std::min(cores, quota / period);
  }
  return cores;
}

double available_memory(const fs::path& root) {
  const auto kibibytes = number_in(root / "proc/meminfo", "MemAvailable:");
  double bytes = kibibytes ? *kibibytes * 1024
                           : static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  struct Names {
    const char *limit, *usage, *prefix;
  };
  for (const fs::path& group : cgroups(root, "memory")) {
    for (const Names names : {Names{"memory.max", "memory.current", ""},
                              Names{"memory.limit_in_bytes", "memory.usage_in_bytes", "total_"}}) {
      double free = number_in(group / names.limit).value_or(kUnlimited) -
                    number_in(group / names.usage).value_or(0);
      // The usage counts cached files, which the kernel drops on demand.
      for (const char* cache : {"active_file", "inactive_file"}) {
        free += number_in(group / "memory.stat", join(names.prefix, cache)).value_or(0);
      }
      bytes = std::clamp(free, 0.0, bytes);
    }
  }
  return bytes;
}

double peak_memory() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return 1024.0 * static_cast<double>(usage.ru_maxrss);
}

std::optional<Shortfall> memory_shortfall(const Communicator& ranks, double bytes) {
  const Communicator node = ranks.node();
  Shortfall here{node.reduced(bytes, MPI_SUM), node.reduced(available_memory(), MPI_MIN)};
  struct {
    double missing;
    int rank;
  } worst{here.needed - here.available, ranks.rank()};
  MPI_Allreduce(MPI_IN_PLACE, &worst, 1, MPI_DOUBLE_INT, MPI_MAXLOC, ranks);
  if (worst.missing <= 0) return std::nullopt;
  MPI_Bcast(&here, sizeof(here), MPI_BYTE, worst.rank, ranks);
  return here;
}

std::string gibibytes(double bytes) {
  return join(std::fixed, std::setprecision(2), std::ldexp(bytes, -30), " GiB");
}

}  // namespace tilewright::program
