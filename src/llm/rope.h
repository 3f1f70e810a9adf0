// The rotary embedding: pair i of a head turns by its position times frequency i.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace tilewright::llm {

class Rope {
 public:
  // Pair i is elements i and i + width / 2, or if `interleaved` 2 i and 2 i + 1. Elements from
  // `width` on are untouched. `magnitude` multiplies the pairs.
  Rope(std::vector<float> frequencies, int width, bool interleaved, float magnitude);

  int width() const { return 2 * static_cast<int>(frequencies_.size()); }
  bool is_interleaved() const { return interleaved_; }
  // The cosines, then the sines.
  void find_angles(int64_t position, float* angles) const;

 private:
  std::vector<float> frequencies_;
  bool interleaved_;
  float magnitude_;
};

using RopePtr = std::shared_ptr<const Rope>;

}  // namespace tilewright::llm
