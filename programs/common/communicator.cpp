#include "common/communicator.h"

#include <algorithm>
#include <chrono>
#include <thread>

namespace tilewright::program {
namespace {

void release(MPI_Comm* handle) {
  if (*handle != MPI_COMM_WORLD) MPI_Comm_free(handle);
  delete handle;
}

}  // namespace

Communicator::Communicator(MPI_Comm handle) : handle_(new MPI_Comm(handle), release) {
  MPI_Comm_rank(handle, &rank_);
  MPI_Comm_size(handle, &size_);
}

Communicator Communicator::world() { return Communicator(MPI_COMM_WORLD); }

Communicator Communicator::split(int colour, int key) const {
  MPI_Comm part = MPI_COMM_NULL;
  MPI_Comm_split(*handle_, colour, key, &part);
  return Communicator(part);
}

std::optional<Communicator> Communicator::first(int count) const {
  const bool among = rank_ < count;
  const Communicator part = split(among, rank_);
  return among ? std::optional(part) : std::nullopt;
}

Communicator Communicator::node() const {
  MPI_Comm part = MPI_COMM_NULL;
  MPI_Comm_split_type(*handle_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &part);
  return Communicator(part);
}

// The naps grow, so that a short wait ends promptly and a long one costs next to nothing.
void Communicator::wait_idly() const {
  constexpr std::chrono::microseconds kFirstNap(20), kLongestNap(20'000);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(*handle_, &request);
  for (auto nap = kFirstNap;; nap = std::min(nap * 5 / 4, kLongestNap)) {
    int done = 0;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (done != 0) return;
    std::this_thread::sleep_for(nap);
  }
}

void Communicator::broadcast(std::string& text, int from) const {
  int length = static_cast<int>(text.size());
  MPI_Bcast(&length, 1, MPI_INT, from, *handle_);
  text.resize(length);
  MPI_Bcast(text.data(), length, MPI_CHAR, from, *handle_);
}

}  // namespace tilewright::program
