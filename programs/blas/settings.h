// The environment's say, and how the library speaks to its user.
#pragma once

namespace tilewright::blas {

struct Settings {
  bool forced = false;  // TILEWRIGHT_BLAS_MODULI is set: emulate every call
  int moduli = 0;       // its number; 0 for "auto"
  bool counts = false;  // TILEWRIGHT_BLAS_COUNTS
};

// Read at the first call, so that a process which multiplies nothing is left alone. A bad value
// ends the process with status 2: going on would give results that were not asked for.
const Settings& settings();

// One line on stderr.
[[gnu::format(printf, 1, 2)]] void say(const char* format, ...);

// BLAS has no way to return a failure. This runs no exit handlers, since other threads may be in
// the middle of calls.
[[noreturn]] void end_process(int status);

}  // namespace tilewright::blas
