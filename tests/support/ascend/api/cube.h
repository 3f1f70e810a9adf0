// The cube core: L1 to L0A and L0B, their product into L0C, and that to GM.
#pragma once

#include "support/ascend/api/tensors.h"

enum QuantMode_t { NoQuant, F322F16, F322BF16 };

namespace AscendC {

template <class T>
struct InitConstValueParams {
  InitConstValueParams(model::U16 count, model::U16 length, model::U16 gap_blocks, T filler)
      : repeats(count), blocks(length), gap(gap_blocks), value(filler) {}
  int64_t repeats, blocks, gap;
  T value;
};

// All are in fractals.
struct LoadData2DParams {
  LoadData2DParams(model::U16 start, model::U8 count, model::U16 from_stride, model::U8 sid,
                   model::U16 to_gap, bool transposed, model::U8 address_mode)
      : first(start),
        repeats(count),
        src_stride(from_stride),
        dst_gap(to_gap),
        reserved(sid | address_mode),
        transposes(transposed) {}
  int64_t first, repeats, src_stride, dst_gap, reserved;
  bool transposes;
};

struct MmadParams {
  MmadParams(model::U16 rows, model::U16 columns, model::U16 depth, model::U8 unit_flag,
             bool from_bias, bool initialize)
      : m(rows),
        n(columns),
        k(depth),
        plain(unit_flag == 0 && !from_bias),
        overwrites(initialize) {}
  int64_t m, n, k;
  bool plain, overwrites;
};

// The source's stride is in rows. The other is in elements between rows, or for NZ in blocks
// between columns of 16.
struct FixpipeParamsV220 {
  FixpipeParamsV220(model::U16 columns, model::U16 rows, model::U16 from_stride,
                    model::U32 to_stride, bool with_relu)
      : n(columns), m(rows), src_stride(from_stride), dst_stride(to_stride), relu(with_relu) {}
  int64_t n, m, src_stride, dst_stride;
  bool relu;
  QuantMode_t quantPre = NoQuant;
};

struct FixpipeConfig {
  bool nz;
};
inline constexpr FixpipeConfig CFG_ROW_MAJOR{false}, CFG_NZ{true};

namespace model {

void fill_l1(const Place& to, int64_t repeats, int64_t blocks, int64_t gap, const void* value,
             Site site);
void load_fractals(const Place& to, const Place& from, const LoadData2DParams& params, Site site);
void multiply(const Place& c, const Place& a, const Place& b, const MmadParams& params, Site site);
void store_product(const Place& to, const Place& from, const FixpipeParamsV220& params, bool nz,
                   Site site);

}  // namespace model

template <class T>
void InitConstValue(const LocalTensor<T>& to, const InitConstValueParams<T>& params,
                    model::Site site = model::Site()) {
  model::fill_l1(to.place, params.repeats, params.blocks, params.gap, &params.value, site);
}

template <class T>
void LoadData(const LocalTensor<T>& to, const LocalTensor<T>& from, const LoadData2DParams& params,
              model::Site site = model::Site()) {
  model::load_fractals(to.place, from.place, params, site);
}

template <class T>
void Mmad(const LocalTensor<float>& c, const LocalTensor<T>& a, const LocalTensor<T>& b,
          const MmadParams& params, model::Site site = model::Site()) {
  model::multiply(c.place, a.place, b.place, params, site);
}

template <class To, class From, const FixpipeConfig& kConfig>
void Fixpipe(const GlobalTensor<To>& to, const LocalTensor<From>& from,
             const FixpipeParamsV220& params, model::Site site = model::Site()) {
  static_assert(std::is_same_v<From, float>);
  model::store_product(to.place, from.place, params, kConfig.nz, site);
}

}  // namespace AscendC
