// Sending a panel along a process row while its ranks go on computing.
//
// With the ranks numbered from the panel's owner, the routes are
//
//   1ring    0 -> 1 -> 2 -> ...
//   2ring    0 -> 1 -> ...   and   0 -> Q/2 -> ...
//   Blong    0 scatters Q pieces, which then go round a ring
//
// In each modified route, 0 sends all to 1, who has the next panel to factor and forwards nothing.
#pragma once

#include <vector>

#include "linpack/grid.h"

namespace tilewright::linpack {

// A send may start once all receives before it in the rank's list are complete.
struct Transfer {
  bool sends;
  int peer;
  Range columns;
};

// What the rank at `position` does to spread `columns` columns among `ranks`.
std::vector<Transfer> plan_route(Route route, int position, int ranks, int64_t columns);

class Broadcast {
 public:
  // Starts sending or receiving `message`, which is column-major. Successive broadcasts must
  // have successive numbers.
  template <class T>
  Broadcast(Strided<T> message, Route route, int owner, int64_t number, const Communicator& row)
      : Broadcast(reinterpret_cast<std::byte*>(message.data), message.col_stride * sizeof(T),
                  plan_route(route, (row.rank() - owner + row.size()) % row.size(), row.size(),
                             message.cols),
                  owner, number, row) {}
  Broadcast(const Broadcast&) = delete;
  Broadcast& operator=(const Broadcast&) = delete;
  // Waits until the message's memory is free again.
  ~Broadcast();

  // Forwards what has come. Returns whether anything is still under way.
  bool poll();
  // Whether the whole message is here, and all forwarding has started.
  bool has_arrived() const { return next_ == transfers_.size(); }

 private:
  Broadcast(std::byte* data, int64_t column_bytes, std::vector<Transfer> transfers, int owner,
            int64_t number, const Communicator& row);
  void start(size_t index);

  std::byte* data_;
  int64_t column_bytes_;
  Datatype<float> column_;
  std::vector<Transfer> transfers_;
  std::vector<MPI_Request> requests_;
  size_t next_ = 0;  // the first transfer that is an unfinished receive or an unstarted send
  int owner_, tag_;
  const Communicator& row_;
};

}  // namespace tilewright::linpack
