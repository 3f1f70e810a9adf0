// A group of MPI ranks, with the small collectives that programs use outside their inner loops.
// MPI's default handler ends the job on an error, so no call's status needs checking.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>

namespace tilewright::program {

template <class T>
MPI_Datatype mpi_type() {
  if constexpr (std::is_same_v<T, double>)
    return MPI_DOUBLE;
  else if constexpr (std::is_same_v<T, float>)
    return MPI_FLOAT;
  else if constexpr (std::is_same_v<T, int>)
    return MPI_INT;
  else {
    static_assert(std::is_same_v<T, std::int64_t>);
    return MPI_INT64_T;
  }
}

// Copies share one MPI_Comm, which is freed with the last of them. It converts to that handle.
class Communicator {
 public:
  static Communicator world();

  int rank() const { return rank_; }
  int size() const { return size_; }
  bool is_root() const { return rank_ == 0; }
  operator MPI_Comm() const { return *handle_; }

  // The ranks that give the same colour, ordered by key.
  Communicator split(int colour, int key) const;
  // The first `count` ranks; nothing on the others.
  std::optional<Communicator> first(int count) const;
  // The ranks that share this one's memory.
  Communicator node() const;

  // A barrier at which ranks sleep. In MPI's own they spin, on cores that others may need.
  void wait_idly() const;

  void broadcast(std::string& text, int from = 0) const;

  // In place, with the result on every rank.
  template <class T>
  void reduce(std::span<T> values, MPI_Op op) const {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), mpi_type<T>(), op,
                  *handle_);
  }
  template <class T>
  T reduced(T value, MPI_Op op) const {
    reduce(std::span(&value, 1), op);
    return value;
  }

 private:
  explicit Communicator(MPI_Comm handle);

  std::shared_ptr<MPI_Comm> handle_;
  int rank_ = 0;
  int size_ = 0;
};

}  // namespace tilewright::program
