// Finding the program's own BLAS: the function that a call would have reached without us.
#pragma once

#include <atomic>
#include <cstdint>

namespace tilewright::blas {

// How wide a spelling's integers are. The plain names serve both kinds of BLAS.
enum class Width : std::uint8_t { bits32, bits64, as_host };

// What one library's calls of one symbol mean.
struct Host {
  void* function;  // null if the program has no BLAS with this name
  bool wide;       // integers have 64 bits
};

// One exported name. Hosts are remembered per calling library, because a process may hold several
// BLAS with the same names, each private to the module that loaded it.
class Symbol {
 public:
  constexpr Symbol(const char* name, Width width) : name_(name), width_(width) {}

  // `caller` is the call's return address.
  Host host_for(const void* caller);

 private:
  struct Binding;

  const char* name_;
  Width width_;
  std::atomic<const Binding*> bindings_ = nullptr;  // only ever prepended to, so reads need no lock
};

// The definition of `name` that the code at `caller` would be bound to, or null.
void* find_for(const void* caller, const char* name);

bool in_same_library(const void* first, const void* second);

// The path by which this library was loaded.
const char* own_path();

}  // namespace tilewright::blas
