#include "core/crew.h"

#include <gtest/gtest.h>

#include "core/parallel.h"

namespace tilewright {
namespace {

TEST(Crew, ServesTeamsOfAnySizeWithBarriers) {
  Crew::run(4, [] {
    for (int round = 0; round < 300; ++round) {
      const int threads = 1 + round % 5, size = std::min(threads, 4);
      std::array<int, 4> written{}, read{};
      parallel(threads, [&](Team team) {
        written[team.worker] = round + team.worker;
        team.barrier();
        read[team.worker] = written[(team.worker + 1) % team.size];
        team.barrier();
        written[team.worker] = team.size;
      });
      for (int worker = 0; worker < 4; ++worker) {
        ASSERT_EQ(read[worker], worker < size ? round + (worker + 1) % size : 0);
        ASSERT_EQ(written[worker], worker < size ? size : 0);
      }
    }
  });
}

TEST(Crew, DisbandsWhenItsLeaderThrows) {
  EXPECT_THROW(Crew::run(3, [] { throw std::bad_alloc(); }), std::bad_alloc);
  EXPECT_EQ(Crew::current(), nullptr);
}

}  // namespace
}  // namespace tilewright
