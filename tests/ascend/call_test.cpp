#include "ascend/call.h"

#include "ascend/device.h"
#include "support/buffer.h"

namespace tilewright::test {
namespace {

Checker checker(Device device = tested_device()) {
  return Checker("op").beside("x", {.device = device}, Accelerators::cuda_and_ascend);
}

std::vector<int64_t> values_of(const Array& array) {
  std::vector<int64_t> values(array.shape[0]);
  for (int i = 0; i < array.shape[0]; ++i) values[i] = array.integer(i);
  return values;
}

TEST(AscendCall, UploadsClearsAndDownloadsViews) {
  ascend::Call call(checker(), npu_context());
  const auto view = [](const int32_t* data, int64_t size, int64_t stride) {
    return Array{reinterpret_cast<const std::byte*>(data), DType::i32, {size}, {stride}};
  };
  const std::array values{1, 2, 3, 4, 5};
  auto* table = call.scratch<int32_t>(5);
  call.upload(table, std::as_bytes(std::span(values)));
  using List = std::vector<int64_t>;
  EXPECT_EQ(values_of(call.download(view(table, 3, 2))), List({1, 3, 5}));
  EXPECT_EQ(values_of(call.download(view(table + 3, 4, -1))), List({4, 3, 2, 1}));
  call.zero(table, 2 * sizeof(int32_t));
  call.zero(table + 2, 0);
  EXPECT_EQ(values_of(call.download(view(table, 3, 1))), List({0, 0, 3}));
  EXPECT_EQ(values_of(call.download(view(call.scratch<int32_t>(0), 0, 1))), List());
  call.finish();
}

TEST(AscendCall, NeedsTheCurrentDevice) {
  EXPECT_TRUE(is_refused([] { ascend::Call(checker({Device::Kind::ascend, 3}), {}); },
                         "op: tensors must be on the current device, ascend:0, got ascend:3"));
}

}  // namespace
}  // namespace tilewright::test
