// The buckets of the time bias.
#pragma once

#include "core/integer.h"

namespace tilewright::hstu {

inline constexpr double kBucketWidth = 0.301;  // in the natural logarithm of the distance
inline constexpr int kTimeBuckets = 160;       // in whole pairs of vectors

// floor(ln(max(|a - b|, 1)) / kBucketWidth). No two 64-bit times give more than 147.
int time_bucket(int64_t a, int64_t b);

// The greatest distance whose bucket is at most `bucket`.
uint64_t last_distance(int bucket);

}  // namespace tilewright::hstu
