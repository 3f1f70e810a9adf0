#include "linpack/broadcast.h"

#include <utility>

namespace tilewright::linpack {
namespace {

constexpr int kTags = 32768;  // the fewest that MPI guarantees

std::vector<Transfer> plan_rings(Route route, int position, int ranks, Range all) {
  const bool modified = route == Route::ring_modified || route == Route::two_rings_modified;
  const bool two = route == Route::two_rings || route == Route::two_rings_modified;
  const auto source = [&](int rank) {
    return (modified && rank == 2) || (two && rank == ranks / 2) ? 0 : rank - 1;
  };
  std::vector<Transfer> transfers;
  if (position > 0) transfers.push_back({false, source(position), all});
  for (int rank = position + 1; rank < ranks; ++rank) {
    if (source(rank) == position) transfers.push_back({true, rank, all});
  }
  return transfers;
}

// Member m is sent piece m. At each step it passes on the piece that it got last, and gets the one
// before. The owner, who has them all, only sends.
std::vector<Transfer> plan_roll(int spared, int position, int ranks, Range all) {
  if (position == 1 && spared == 1) return {{false, 0, all}};
  const int members = ranks - spared, me = position == 0 ? 0 : position - spared;
  std::vector<Transfer> transfers;
  const auto add = [&](bool sends, int member, int piece) {
    piece = (piece + members) % members;
    const Range columns{all.end * piece / members, all.end * (piece + 1) / members};
    if (columns.size() > 0)
      transfers.push_back({sends, member == 0 ? 0 : member + spared, columns});
  };
  if (me == 0) {
    if (spared == 1) transfers.push_back({true, 1, all});
    for (int member = 1; member < members; ++member) add(true, member, member);
  } else {
    add(false, 0, me);
  }
  for (int step = 0; step + 1 < members; ++step) {
    if (me + 1 < members) add(true, me + 1, me - step);
    if (me > 0) add(false, me - 1, me - step - 1);
  }
  return transfers;
}

}  // namespace

std::vector<Transfer> plan_route(Route route, int position, int ranks, int64_t columns) {
  if (ranks == 1) return {};
  if (route < Route::roll) return plan_rings(route, position, ranks, {0, columns});
  return plan_roll(route == Route::roll_modified ? 1 : 0, position, ranks, {0, columns});
}

Broadcast::Broadcast(std::byte* data, int64_t column_bytes, std::vector<Transfer> transfers,
                     int owner, int64_t number, const Communicator& row)
    : data_(data),
      column_bytes_(column_bytes),
      column_(column_bytes / int64_t{sizeof(float)}),
      transfers_(std::move(transfers)),
      requests_(transfers_.size(), MPI_REQUEST_NULL),
      owner_(owner),
      tag_(static_cast<int>(number % kTags)),
      row_(row) {
  for (size_t i = 0; i < transfers_.size(); ++i) {
    if (!transfers_[i].sends) start(i);
  }
  poll();
}

Broadcast::~Broadcast() {
  while (poll()) {
  }
}

void Broadcast::start(size_t index) {
  const auto [sends, position, columns] = transfers_[index];
  std::byte* const at = data_ + columns.first * column_bytes_;
  const int count = static_cast<int>(columns.size()), peer = (owner_ + position) % row_.size();
  if (sends) {
    MPI_Isend(at, count, column_, peer, tag_, row_, &requests_[index]);
  } else {
    MPI_Irecv(at, count, column_, peer, tag_, row_, &requests_[index]);
  }
}

bool Broadcast::poll() {
  int done = 0;
  for (; next_ < transfers_.size(); ++next_) {
    if (transfers_[next_].sends) {
      start(next_);
      continue;
    }
    MPI_Test(&requests_[next_], &done, MPI_STATUS_IGNORE);
    if (done == 0) return true;
  }
  if (requests_.empty()) return false;
  MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &done, MPI_STATUSES_IGNORE);
  if (done != 0) requests_.clear();
  return done == 0;
}

}  // namespace tilewright::linpack
