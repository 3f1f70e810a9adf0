#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <fstream>

#include "common/files.h"
#include "common/node.h"
#include "common/program.h"

namespace tilewright::program {
namespace {

namespace fs = std::filesystem;

class InFolder : public testing::Test {
 protected:
  InFolder() { fs::create_directories(root); }
  ~InFolder() override { fs::remove_all(root); }

  void put(const fs::path& name, const char* text) const {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }

  const fs::path root = fs::temp_directory_path() / join("tilewright-test-", getpid());
};

TEST_F(InFolder, TheTightestCgroupLimitsMemoryAndCores) {
  put("proc/meminfo", "MemTotal:       900 kB\nMemAvailable:   800 kB\n");
  EXPECT_EQ(available_memory(root), 800 * 1024);
  EXPECT_TRUE(std::isinf(cpu_quota(root)));

  put("proc/self/cgroup", "0::/job/step\n");
  put("sys/fs/cgroup/job/step/memory.max", "max\n");
  put("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
  put("sys/fs/cgroup/job/memory.max", "5000\n");
  put("sys/fs/cgroup/job/memory.current", "3000\n");
  put("sys/fs/cgroup/job/memory.stat", "anon 2300\ninactive_file 500\nactive_file 200\n");
  put("sys/fs/cgroup/job/cpu.max", "250000 100000\n");
  EXPECT_EQ(available_memory(root), 2700);
  EXPECT_EQ(cpu_quota(root), 2.5);
}

TEST_F(InFolder, VersionOneCgroupsCountToo) {
  put("proc/meminfo", "MemAvailable:   800 kB\n");
  put("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/job\n3:memory:/job\n");
  put("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "5000\n");
  put("sys/fs/cgroup/memory/job/memory.usage_in_bytes", "1000\n");
  put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  put("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "300000\n");
  put("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(available_memory(root), 4000);
  EXPECT_EQ(cpu_quota(root), 3);
}

TEST_F(InFolder, AFailedWriteLeavesTheOldFileAndNothingElse) {
  put("result", "old");
  const auto interrupted = [](std::ostream& out) {
    out << "half";
    throw Failure("interrupted");
  };
  EXPECT_THROW(write_file(root / "result", interrupted), Failure);
  EXPECT_EQ(read_file(root / "result", 3), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(root), {}), 1);
  EXPECT_THROW(read_file(root / "result", 2), BadInput);
}

TEST(Together, EveryRankGetsTheErrorOfOne) {
  const Communicator world = Communicator::world();
  std::string message;
  try {
    together(world, [&] {
      if (world.rank() == world.size() - 1) throw BadInput("only the last");
    });
  } catch (const BadInput& error) {
    message = error.what();
  }
  EXPECT_EQ(message, "only the last");
}

TEST(Memory, TheRanksOfANodeAddUp) {
  const Communicator world = Communicator::world();
  const double each = 1.5 * world.reduced(available_memory(), MPI_MAX) / world.size();
  EXPECT_NEAR(memory_shortfall(world, each).value_or(Shortfall{}).needed, each * world.size(), 1);
  EXPECT_FALSE(memory_shortfall(world, each / 3));
}

}  // namespace
}  // namespace tilewright::program
