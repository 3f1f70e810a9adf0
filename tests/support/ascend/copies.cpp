#include "support/ascend/api/copies.h"

#include <algorithm>

#include "core/integer.h"
#include "support/ascend/call.h"

namespace AscendC::model {
namespace {

using tilewright::ceil_div, tilewright::round_up;

constexpr int64_t kMaxBursts = 4095, kMaxBurstBytes = (1 << 21) - 1, kMaxNzRows = 16384;

// Bursts of `length` bytes. Each takes `local_length` of local memory, padding included.
struct Bursts {
  int64_t count, length, local_length, src_gap, dst_gap;
};

void copy(const char* name, const Place& to, const Place& from, Memory local, const Bursts& bursts,
          const Padding& padding, Site site) {
  const bool loads = from.memory == Memory::gm;
  const Call call(name, loads ? PIPE_MTE2 : PIPE_MTE3, site);
  call.require_place("the local tensor", loads ? to : from, local);
  call.require_place("the global tensor", loads ? from : to, Memory::gm, to.size);
  call.require(bursts.count > 0 && bursts.length > 0, "copies nothing");
  call.require_at_most("the count of bursts", bursts.count, kMaxBursts);
  const int64_t from_step = (loads ? bursts.length : bursts.local_length) + bursts.src_gap;
  const int64_t to_step = (loads ? bursts.local_length : bursts.length) + bursts.dst_gap;
  for (int64_t i = 0; i < bursts.count; ++i) {
    const auto data = call.touch(Use::read, from, i * from_step, bursts.length);
    if (!loads) {
      call.store(to, i * to_step, data);
      continue;
    }
    const auto burst = call.touch(Use::write, to, i * to_step, bursts.local_length);
    if (bursts.local_length > bursts.length) {
      padding.value != nullptr ? fill(burst, padding.value, to.size) : fill(burst);
    }
    std::ranges::copy(data, burst.begin() + padding.left * to.size);
  }
}

}  // namespace

void copy_blocks(const Place& to, const Place& from, const DataCopyParams& params, Site site) {
  const int64_t length = params.length * kBlock;
  copy("DataCopy", to, from, to.memory == Memory::l1 ? Memory::l1 : Memory::ub,
       {params.count, length, length, params.src_gap * kBlock, params.dst_gap * kBlock}, {}, site);
}

void copy_bytes(const Place& to, const Place& from, const DataCopyExtParams& params,
                const Padding& padding, Site site) {
  const Statement statement("DataCopyPad", site);
  statement.require(params.length <= kMaxBurstBytes,
                    "the length overflows its 21 bits: ", params.length);
  statement.require(params.length % to.size == 0, "the length must be of whole elements");
  statement.require(params.reserved == 0, "the last field must be 0");
  statement.require(std::max(padding.left, padding.right) * to.size <= kBlock,
                    "the padding overflows a block");
  const bool loads = from.memory == Memory::gm;
  const int64_t padded = params.length + (padding.left + padding.right) * to.size;
  copy("DataCopyPad", to, from, Memory::ub,
       {params.count, params.length, round_up(padded, kBlock),
        params.src_gap * (loads ? 1 : kBlock), params.dst_gap * (loads ? kBlock : 1)},
       padding, site);
}

void copy_to_nz(const Place& to, const Place& from, const Nd2NzParams& params, Site site) {
  const Call call("DataCopy", PIPE_MTE2, site);
  call.require_place("the destination", to, Memory::l1);
  call.require_place("the source", from, Memory::gm, from.size);
  call.require(params.matrices == 1 && to.size == 2,
               "only one matrix of 16-bit elements is modelled");
  call.require(params.rows > 0 && params.columns > 0, "copies nothing");
  call.require_at_most("the count of rows", params.rows, kMaxNzRows);
  call.require(
      std::min({params.src_row_stride, params.dst_column_stride, params.dst_row_stride}) > 0,
      "no stride within a matrix may be 0, even with one row");

  const int64_t row_bytes = params.columns * from.size;
  call.core.counters.converted_bytes += params.rows * row_bytes;
  std::vector<std::span<const std::byte>> rows(params.rows);
  for (int64_t i = 0; i < params.rows; ++i) {
    rows[i] = call.touch(Use::read, from, i * params.src_row_stride * from.size, row_bytes);
  }
  const int64_t run = params.dst_row_stride == 1 ? params.rows : 1;  // rows whose blocks adjoin
  for (int64_t column = 0; column < ceil_div(row_bytes, kBlock); ++column) {
    const int64_t filled = std::min<int64_t>(kBlock, row_bytes - column * kBlock);
    for (int64_t first = 0; first < params.rows; first += run) {
      const int64_t block = column * params.dst_column_stride + first * params.dst_row_stride;
      const auto blocks = call.touch(Use::write, to, block * kBlock, run * kBlock);
      std::ranges::fill(blocks, std::byte{0});
      for (int64_t i = 0; i < run; ++i) {
        std::ranges::copy(rows[first + i].subspan(column * kBlock, filled), &blocks[i * kBlock]);
      }
    }
  }
}

void set_atomic(bool add) { this_core().atomic = add; }

}  // namespace AscendC::model
