#pragma once

#include <sstream>

#include "support/emulator/device.h"
#include "support/emulator/emulator.h"

namespace tilewright::gpu {

inline std::ostream& operator<<(std::ostream& stream, Site site) {
  return stream << site.file << ':' << site.line;
}

}  // namespace tilewright::gpu

namespace tilewright::emulator {

template <class... Parts>
[[noreturn, gnu::cold]] void fail(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Fault(message.str());
}

// In the name of the thread that is running.
template <class... Parts>
[[noreturn, gnu::cold]] void fail_at(Site site, const Parts&... parts) {
  fail(site, ": block ", position.block, ", thread ", position.thread, ": ", parts...);
}

}  // namespace tilewright::emulator
