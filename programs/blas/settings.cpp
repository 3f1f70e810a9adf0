#include "blas/settings.h"

#include <pthread.h>
#include <strings.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

namespace tilewright::blas {
namespace {

constexpr int kMostModuli = 32;

constinit Settings current;

bool is_any(const char* value, std::initializer_list<const char*> words) {
  for (const char* word : words) {
    if (strcasecmp(value, word) == 0) return true;
  }
  return false;
}

void read_moduli(const char* value) {
  if (value == nullptr || *value == '\0') return;
  current.forced = true;
  if (is_any(value, {"auto", "automatic"})) return;
  char* end = nullptr;
  const long moduli = std::strtol(value, &end, 10);
  if (*end != '\0' || moduli < 1 || moduli > kMostModuli) {
    say("TILEWRIGHT_BLAS_MODULI must be auto or a number from 1 to %d, got '%s'", kMostModuli,
        value);
    end_process(2);
  }
  current.moduli = static_cast<int>(moduli);
}

void read_counts(const char* value) {
  if (value == nullptr || is_any(value, {"", "0", "no", "off", "false"})) return;
  if (!is_any(value, {"1", "yes", "on", "true"})) {
    say("TILEWRIGHT_BLAS_COUNTS must be 1 or 0, got '%s'", value);
    end_process(2);
  }
  current.counts = true;
}

}  // namespace

const Settings& settings() {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;  // a guarded static needs libstdc++
  pthread_once(&once, [] {
    read_moduli(std::getenv("TILEWRIGHT_BLAS_MODULI"));
    read_counts(std::getenv("TILEWRIGHT_BLAS_COUNTS"));
  });
  return current;
}

// Written at once, so that the lines of several processes do not mix.
void say(const char* format, ...) {
  char line[1024];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  std::fprintf(stderr, "tilewright_blas: %s\n", line);
}

void end_process(int status) {
  std::fflush(stdout);
  std::_Exit(status);
}

}  // namespace tilewright::blas
