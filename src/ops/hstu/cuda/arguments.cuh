// A call as its kernels see it: pointers, strides and scalars.
#pragma once

#include "gpu/kernel.cuh"
#include "ops/hstu/batch.h"

namespace tilewright::hstu::cuda {

using namespace gpu;

TILEWRIGHT_DEVICE int64_t integer_at(const Column& column, int64_t index, Site site = {}) {
  return load_integer(column.data, column.dtype, index * column.stride, site);
}

TILEWRIGHT_DEVICE float real_at(const Column& column, int64_t index, Site site = {}) {
  return load_real(column.data, column.dtype, index * column.stride, site);
}

// Row `row` of an integer matrix whose rows are columns like `first`.
struct IntegerRows {
  Column first;
  int64_t stride;
  int count;

  TILEWRIGHT_DEVICE int64_t at(int row, int64_t index, Site site = {}) const {
    return load_integer(first.data, first.dtype, row * stride + index * first.stride, site);
  }
};

TILEWRIGHT_DEVICE int func_edges(const IntegerRows& func) { return func.count; }
TILEWRIGHT_DEVICE int64_t func_edge(const IntegerRows& func, int edge, int64_t token) {
  return func.at(edge, token);
}

using MaskRule = BasicMaskRule<IntegerRows>;
using Mask = BasicMask<IntegerRows>;

// [tokens, heads, columns] of 16-bit elements. Each row is whole aligned chunks of 16 bytes.
template <class Byte>
struct BasicRows {
  Byte* data;
  int64_t token_stride, head_stride;
  int columns;

  template <class T>
  TILEWRIGHT_DEVICE auto at(int64_t token, int head) const {
    using Element = std::conditional_t<std::is_const_v<Byte>, const T, T>;
    return reinterpret_cast<Element*>(data) + token * token_stride + head * head_stride;
  }
};

using Rows = BasicRows<const std::byte>;
using MutableRows = BasicRows<std::byte>;

// [sequences, heads, queries, keys]. One that all heads share has a head stride of 0.
template <class Byte>
struct BasicSquares {
  Byte* data;
  int64_t sequence_stride, head_stride, stride;

  template <class T>
  TILEWRIGHT_DEVICE auto at(int sequence, int head, int position, int key) const {
    using Element = std::conditional_t<std::is_const_v<Byte>, const T, T>;
    return reinterpret_cast<Element*>(data) + sequence * sequence_stride + head * head_stride +
           position * stride + key;
  }
};

struct PagedRows {
  PageTable table;
  Rows keys;  // of page 0
  int64_t page_stride, to_values;
};

struct Biases {
  BasicSquares<const std::byte> dense;  // null without rab
  bool dense_is_aligned;
  IntegerRows timestamps;
  Column ts_w, pos_w;  // false without a time bias
  int64_t max_seq_len;
  int last_bucket;                 // of ts_w
  const uint64_t* last_distances;  // [kTimeBuckets]
};

struct Dropout {
  uint64_t seed;
  uint32_t least_kept;  // draw; 0 without dropout
};

struct Arguments {
  Rows q, k, v;
  PagedRows pages;
  MaskRule rule;
  Biases biases;
  Dropout dropout;
  int heads;
  float alpha;
  // s is their product, or `scale` alone. That also makes up for dropout.
  float scale;
  Column attn_scale;
};

}  // namespace tilewright::hstu::cuda
