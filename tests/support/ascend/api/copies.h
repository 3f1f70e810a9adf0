// Copies between GM and a vector core's buffer, or from GM to L1.
#pragma once

#include "support/ascend/api/tensors.h"

namespace AscendC {

// Lengths and gaps are in blocks. A gap runs from the end of one burst to the start of the next.
struct DataCopyParams {
  DataCopyParams(model::U16 bursts, model::U16 blocks, model::U16 from_gap, model::U16 to_gap)
      : count(bursts), length(blocks), src_gap(from_gap), dst_gap(to_gap) {}
  int64_t count, length, src_gap, dst_gap;
};

// The length is in bytes. Gaps are in bytes on the side of GM, and in blocks on the other.
struct DataCopyExtParams {
  DataCopyExtParams(model::U16 bursts, model::U32 bytes, model::U32 from_gap, model::U32 to_gap,
                    model::U32 zero)
      : count(bursts), length(bytes), src_gap(from_gap), dst_gap(to_gap), reserved(zero) {}
  int64_t count, length, src_gap, dst_gap, reserved;
};

template <class T>
struct DataCopyPadExtParams {
  DataCopyPadExtParams(bool is_pad, model::U8 before, model::U8 after, T filler)
      : pads(is_pad), left(before), right(after), value(filler) {}
  bool pads;
  int64_t left, right;  // elements
  T value;
};

// From row-major to zN. The source's stride is in elements, and the others are in blocks.
struct Nd2NzParams {
  Nd2NzParams(model::U16 count, model::U16 n, model::U16 d, model::U16 /*from_matrix_stride*/,
              model::U16 from_row_stride, model::U16 to_column_stride, model::U16 to_row_stride,
              model::U16 /*to_matrix_stride*/)
      : matrices(count),
        rows(n),
        columns(d),
        src_row_stride(from_row_stride),
        dst_column_stride(to_column_stride),
        dst_row_stride(to_row_stride) {}
  int64_t matrices, rows, columns, src_row_stride, dst_column_stride, dst_row_stride;
};

namespace model {

struct Padding {
  int64_t left = 0, right = 0;
  const void* value = nullptr;  // null: garbage
};

void copy_blocks(const Place& to, const Place& from, const DataCopyParams& params, Site site);
void copy_bytes(const Place& to, const Place& from, const DataCopyExtParams& params,
                const Padding& padding, Site site);
void copy_to_nz(const Place& to, const Place& from, const Nd2NzParams& params, Site site);
void set_atomic(bool add);

inline DataCopyParams whole_blocks(int64_t bytes, Site site) {
  return {1, U16(bytes / kBlock, site), 0, 0};
}

}  // namespace model

template <class T>
void DataCopy(const LocalTensor<T>& to, const GlobalTensor<T>& from, const DataCopyParams& params,
              model::Site site = model::Site()) {
  model::copy_blocks(to.place, from.place, params, site);
}
template <class T>
void DataCopy(const GlobalTensor<T>& to, const LocalTensor<T>& from, const DataCopyParams& params,
              model::Site site = model::Site()) {
  model::copy_blocks(to.place, from.place, params, site);
}
// The count is rounded down to whole blocks.
template <class To, class From>
void DataCopy(const To& to, const From& from, model::U32 count, model::Site site = model::Site()) {
  DataCopy(to, from, model::whole_blocks(count * to.place.size, site), site);
}
template <class T>
void DataCopy(const LocalTensor<T>& to, const GlobalTensor<T>& from, const Nd2NzParams& params,
              model::Site site = model::Site()) {
  model::copy_to_nz(to.place, from.place, params, site);
}

template <class T>
void DataCopyPad(const LocalTensor<T>& to, const GlobalTensor<T>& from,
                 const DataCopyExtParams& params, const DataCopyPadExtParams<T>& pad,
                 model::Site site = model::Site()) {
  const bool filled = pad.pads && pad.left + pad.right > 0;
  model::copy_bytes(to.place, from.place, params,
                    {pad.left, pad.right, filled ? &pad.value : nullptr}, site);
}
template <class T>
void DataCopyPad(const GlobalTensor<T>& to, const LocalTensor<T>& from,
                 const DataCopyExtParams& params, model::Site site = model::Site()) {
  model::copy_bytes(to.place, from.place, params, {}, site);
}

// Between these two, what the core stores to GM is added to it.
template <class T>
void SetAtomicAdd() {
  static_assert(std::is_same_v<T, float>, "only sums of floats are modelled");
  model::set_atomic(true);
}
inline void SetAtomicNone() { model::set_atomic(false); }

}  // namespace AscendC
