#include "ops/hstu/cuda/staging.cuh"

#include <algorithm>
#include <numeric>

namespace tilewright::hstu::cuda {
namespace {

using View = Staging::View;
using Source = Staging::Source;
using Transfer = Staging::Transfer;

constexpr int kChunk = kVector<BFloat16>;
constexpr int kCopyThreads = 256;
constexpr int kBlocksPerMultiprocessor = 4;  // enough loads in flight, and quick to do nothing

struct Transfers {
  // The most is before a backward pass: four inputs to pad and four outputs to clear.
  Transfer list[8];
  int count;
};

TILEWRIGHT_DEVICE int64_t row_offset(const View& view, int64_t row) {
  const int64_t matrix = row / view.shape[2];
  return matrix / view.shape[1] * view.strides[0] + matrix % view.shape[1] * view.strides[1] +
         row % view.shape[2] * view.strides[2];
}

TILEWRIGHT_DEVICE float element(const View& view, int64_t offset) {
  if (view.dtype != DType::f64) return load_real(view.data, view.dtype, offset);
  return static_cast<float>(load(reinterpret_cast<const double*>(view.data) + offset));
}

// A warp for each row.
__global__ void transfer(const __grid_constant__ Transfers transfers, const uint32_t* faults) {
  constexpr int kWarps = kCopyThreads / kWarp;
  const bool spoilt = faults != nullptr && load(faults) != 0;
  for (int i = 0; i < transfers.count; ++i) {
    const auto& [to, source, from] = transfers.list[i];
    if (source == Source::itself && !spoilt) continue;
    const int64_t rows = to.shape[0] * to.shape[1] * to.shape[2];
    const int64_t copied = source == Source::array && !spoilt ? from.shape[3] : 0;
    const float rest = spoilt ? NAN : 0;
    for (int64_t row = block_index() * kWarps + warp_index(); row < rows;
         row += grid_blocks() * kWarps) {
      const int64_t target = row_offset(to, row), origin = copied > 0 ? row_offset(from, row) : 0;
      for (int64_t c = lane_index(); c < to.shape[3]; c += kWarp) {
        const float value = c < copied ? element(from, origin + c * from.strides[3]) : rest;
        store_real(to.data, to.dtype, target + c * to.strides[3], value);
      }
    }
  }
}

void queue(Call& call, const std::vector<Transfer>& list, const uint32_t* faults) {
  if (list.empty()) return;
  Transfers transfers{{}, static_cast<int>(list.size())};
  std::ranges::copy(list, transfers.list);
  launch(transfer, {call.facts().multiprocessors * kBlocksPerMultiprocessor, kCopyThreads},
         call.stream(), transfers, faults);
}

template <class Byte>
View view_of(const BasicArray<Byte>& array) {
  View view{const_cast<std::byte*>(array.data), array.dtype, {1, 1, 1, 1}, {}};
  std::ranges::copy_backward(array.shape, std::end(view.shape));
  std::ranges::copy_backward(array.strides, std::end(view.strides));
  return view;
}

template <class Byte>
BasicRows<Byte> rows_of(const View& view) {
  return {view.data, view.strides[1], view.strides[2], static_cast<int>(view.shape[3])};
}

}  // namespace

Staging::Staging(Call& call, const Problem& problem)
    : call_(call),
      pads_(problem.qk_dim % kChunk != 0 || problem.v_dim % kChunk != 0),
      has_spare_rows_(problem.batch.used_keys || problem.batch.used_queries) {}

Rows Staging::input(std::string_view name, const Array& array) {
  if (pads_) return copy_in(array);
  call_.require_aligned(name, array);
  return rows_of<const std::byte>(view_of(array));
}

Rows Staging::gradient(const Array& array) {
  return pads_ || !is_aligned(array) ? copy_in(array) : rows_of<const std::byte>(view_of(array));
}

MutableRows Staging::output(std::string_view name, const MutableArray& array) {
  const View target = pads_ ? padded_like(array.shape, array.dtype) : view_of(array);
  if (pads_) {
    copy_out(array, target);
  } else {
    call_.require_aligned(name, array);
    after_.push_back({target, Source::itself, {}});
  }
  if (has_spare_rows_) before_.push_back({target, Source::zeros, {}});
  return rows_of<std::byte>(target);
}

void Staging::sparse_output(const MutableArray& array) {
  before_.push_back({view_of(array), Source::zeros, {}});
  after_.push_back({view_of(array), Source::itself, {}});
}

void Staging::before_kernel() const { queue(call_, before_, nullptr); }
void Staging::after_kernel(const uint32_t* faults) const { queue(call_, after_, faults); }

int64_t Staging::elements(const Dims& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

View Staging::dense(std::byte* data, DType dtype, const Dims& shape) {
  View view = view_of(MutableArray{data, dtype, shape, {}});
  std::exclusive_scan(std::rbegin(view.shape), std::rend(view.shape), std::rbegin(view.strides),
                      int64_t{1}, std::multiplies());
  return view;
}

View Staging::padded_like(const Dims& shape, DType dtype) {
  const Dims padded{shape[0], shape[1], round_up(shape[2], kChunk)};
  return dense(call_.scratch<std::byte>(elements(padded) * size_of(dtype)), dtype, padded);
}

Rows Staging::copy_in(const Array& array) {
  const View copy = padded_like(array.shape, array.dtype);
  before_.push_back({copy, Source::array, view_of(array)});
  return rows_of<const std::byte>(copy);
}

void Staging::copy_out(const MutableArray& to, const View& from) {
  after_.push_back({view_of(to), Source::array, from});
}

}  // namespace tilewright::hstu::cuda
