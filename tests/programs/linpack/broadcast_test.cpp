#include "linpack/broadcast.h"

#include <gtest/gtest.h>

#include <deque>
#include <map>

namespace tilewright::linpack {
namespace {

// Plays all ranks' lists against each other, with messages between two ranks in order.
void expect_all_get_each_column_once(Route route, int ranks, int64_t columns) {
  SCOPED_TRACE(testing::Message() << "route " << static_cast<int>(route) << ", " << ranks
                                  << " ranks, " << columns << " columns");
  std::vector<std::deque<Transfer>> lists;
  std::vector<std::vector<int>> held;
  for (int rank = 0; rank < ranks; ++rank) {
    const std::vector<Transfer> list = plan_route(route, rank, ranks, columns);
    lists.emplace_back(list.begin(), list.end());
    held.emplace_back(columns, rank == 0);
  }
  std::map<std::pair<int, int>, std::deque<Range>> wires;
  const auto advance = [&](int rank) {
    if (lists[rank].empty()) return false;
    const auto [sends, peer, range] = lists[rank].front();
    std::deque<Range>& wire = sends ? wires[{rank, peer}] : wires[{peer, rank}];
    if (sends) {
      wire.push_back(range);
    } else {
      if (wire.empty()) return false;
      EXPECT_EQ(std::pair(wire[0].first, wire[0].end), std::pair(range.first, range.end));
      wire.pop_front();
    }
    for (int64_t j = range.first; j < range.end; ++j) EXPECT_EQ(held[rank][j] += !sends, 1);
    lists[rank].pop_front();
    return true;
  };
  for (bool moved = true; std::exchange(moved, false);) {
    for (int rank = 0; rank < ranks; ++rank) moved |= advance(rank);
  }
  for (const auto& counts : held) EXPECT_EQ(counts, std::vector(columns, 1));
  for (const auto& wire : wires) EXPECT_TRUE(wire.second.empty());
}

TEST(Routes, GiveEveryRankEveryColumnOnce) {
  for (int route = 0; route < 6; ++route) {
    for (int ranks = 1; ranks <= 11; ++ranks) {
      for (const int columns : {2, 7, 24})
        expect_all_get_each_column_once(static_cast<Route>(route), ranks, columns);
    }
  }
}

std::vector<int> receivers(Route route, int position) {
  std::vector<int> peers;
  for (const Transfer& transfer : plan_route(route, position, 8, 64)) {
    if (transfer.sends && std::ranges::count(peers, transfer.peer) == 0)
      peers.push_back(transfer.peer);
  }
  return peers;
}

TEST(Routes, AreHplsOwn) {
  EXPECT_EQ(receivers(Route::ring, 0), std::vector{1});
  EXPECT_EQ(receivers(Route::ring_modified, 0), (std::vector{1, 2}));
  EXPECT_EQ(receivers(Route::two_rings, 0), (std::vector{1, 4}));
  EXPECT_EQ(receivers(Route::two_rings_modified, 0), (std::vector{1, 2, 4}));
  EXPECT_EQ(receivers(Route::roll, 1), std::vector{2});
  for (const Route modified :
       {Route::ring_modified, Route::two_rings_modified, Route::roll_modified}) {
    EXPECT_TRUE(receivers(modified, 1).empty());
  }
}

}  // namespace
}  // namespace tilewright::linpack
