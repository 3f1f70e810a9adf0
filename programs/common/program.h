// The life of an MPI program: its start, its errors and its exit status.
//
// An error ends in one message on stderr, however many ranks there are. BadInput and Failure must
// be thrown by every rank alike. Work that can fail on some ranks only goes inside together() or
// on_root(), which see to that. Any other exception aborts the whole job, with status 1.
#pragma once

#include <functional>
#include <sstream>
#include <stdexcept>
#include <string>

#include "common/communicator.h"

namespace tilewright::program {

std::string join(const auto&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

// Status 2.
struct BadInput : std::runtime_error {
  explicit BadInput(const auto&... parts) : std::runtime_error(join(parts...)) {}
};

// Status 1.
struct Failure : std::runtime_error {
  explicit Failure(const auto&... parts) : std::runtime_error(join(parts...)) {}
};

// Calls body(world) between MPI's start and end, and returns the status for main(). Only the
// calling thread may use MPI. Messages start with "tilewright <name>: ".
int run(const char* name, int argc, char** argv,
        const std::function<int(const Communicator&)>& body);

// If `work` throws on any of the ranks, all of them throw the lowest such rank's error.
// `work` must not communicate after a point where it can throw.
void together(const Communicator& ranks, const std::function<void()>& work);

// The same for work that only the first rank does, such as reading or writing a file.
void on_root(const Communicator& ranks, const std::function<void()>& work);

// One line on stderr, from the world's first rank.
void warn(const std::string& message);

}  // namespace tilewright::program
