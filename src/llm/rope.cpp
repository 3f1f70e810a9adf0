#include "llm/rope.h"

#include <cmath>

#include "llm/block.h"

namespace tilewright::llm {

Rope::Rope(std::vector<float> frequencies, int width, bool interleaved, float magnitude)
    : frequencies_(std::move(frequencies)), interleaved_(interleaved), magnitude_(magnitude) {
  require_size("a rope's width", width, this->width());
}

// The angle is rounded to f32, as it was when the model was trained.
void Rope::find_angles(int64_t position, float* angles) const {
  const int half = width() / 2;
  for (int i = 0; i < half; ++i) {
    const float angle = static_cast<float>(position) * frequencies_[i];
    angles[i] = magnitude_ * std::cos(angle);
    angles[half + i] = magnitude_ * std::sin(angle);
  }
}

}  // namespace tilewright::llm
