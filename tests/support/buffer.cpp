#include "support/buffer.h"

#include <cmath>
#include <cstring>
#include <numeric>

#include "tilewright/error.h"

namespace tilewright::test {

Buffer::Buffer(DType dtype, const Dims& shape, int gap) : dtype_(dtype), shape_(shape), gap_(gap) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (int axis = shape.size() - 2; axis >= 0; --axis) {
    strides[axis] = strides[axis + 1] * shape[axis + 1] + (axis == shape.size() - 2 ? gap : 0);
  }
  strides_ = Dims(strides);
  bytes_.assign(size() == 0 ? 0 : (offset(size() - 1) + 1) * size_of(dtype), std::byte{0xFF});
}

Buffer Buffer::of(DType dtype, const Dims& shape, std::span<const double> values, int gap) {
  Buffer buffer(dtype, shape, gap);
  for (int64_t i = 0; i < buffer.size(); ++i) buffer.set(i, values[i]);
  return buffer;
}

Buffer Buffer::integers(std::span<const int64_t> values, DType dtype) {
  Buffer buffer(dtype, {std::ssize(values)});
  for (size_t i = 0; i < values.size(); ++i)
    write_integer(buffer.bytes_.data(), dtype, i, values[i]);
  return buffer;
}

Buffer Buffer::normal(std::mt19937& random, DType dtype, const Dims& shape, double deviation,
                      int gap) {
  Buffer buffer(dtype, shape, gap);
  std::normal_distribution<double> draw(0, deviation);
  for (int64_t i = 0; i < buffer.size(); ++i) buffer.set(i, draw(random));
  return buffer;
}

Buffer Buffer::uniform(std::mt19937& random, DType dtype, const Dims& shape, int low, int high) {
  Buffer buffer(dtype, shape, 1);
  for (int64_t i = 0; i < buffer.size(); ++i) buffer.set(i, test::uniform(random, low, high));
  return buffer;
}

int64_t Buffer::size() const {
  return std::accumulate(shape_.begin(), shape_.end(), int64_t{1}, std::multiplies());
}

int64_t Buffer::offset(int64_t index) const {
  return shape_.size() < 2 ? index : index + index / shape_[shape_.size() - 1] * gap_;
}

void Buffer::set(int64_t index, double value) {
  write_real(bytes_.data(), dtype_, offset(index), value);
}

std::vector<double> Buffer::values() const {
  std::vector<double> all(size());
  for (int64_t i = 0; i < size(); ++i) all[i] = (*this)[i];
  return all;
}

double tolerance(DType dtype) {
  if (dtype == DType::f32) return 2e-5;
  return dtype == DType::f16 ? 2e-3 : 1.5e-2;
}

testing::AssertionResult is_close(const Buffer& got, std::span<const double> expected,
                                  double limit) {
  if (got.size() != std::ssize(expected)) {
    return testing::AssertionFailure() << got.size() << " elements, not " << expected.size();
  }
  double scale = 0, error = 0;
  int64_t worst = 0;
  for (int64_t i = 0; i < got.size(); ++i) {
    scale = std::max(scale, std::fabs(expected[i]));
    const double difference =
        std::isnan(got[i] - expected[i]) ? HUGE_VAL : std::fabs(got[i] - expected[i]);
    if (difference > error) error = difference, worst = i;
  }
  if (error <= limit * scale) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "element " << worst << " is " << got[worst] << ", not " << expected[worst] << ": "
         << error / scale << " of the largest";
}

testing::AssertionResult is_refused(const std::function<void()>& call, std::string_view text) {
  try {
    call();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(text) != std::string_view::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << '"' << error.what() << "\" lacks \"" << text << '"';
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace tilewright::test
