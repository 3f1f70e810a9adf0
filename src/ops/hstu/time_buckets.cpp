#include "ops/hstu/time_buckets.h"

#include <algorithm>
#include <cmath>

namespace tilewright::hstu {
namespace {

int bucket_of(uint64_t distance) {
  return static_cast<int>(std::log(std::max(static_cast<double>(distance), 1.0)) / kBucketWidth);
}

}  // namespace

int time_bucket(int64_t a, int64_t b) {
  return bucket_of(static_cast<uint64_t>(std::max(a, b)) - std::min(a, b));
}

// Bit by bit from the top, since exp would not round as the logarithm does.
uint64_t last_distance(int bucket) {
  uint64_t last = 0;
  for (uint64_t bit = uint64_t{1} << 63; bit != 0; bit >>= 1) {
    if (bucket_of(last | bit) <= bucket) last |= bit;
  }
  return last;
}

}  // namespace tilewright::hstu
