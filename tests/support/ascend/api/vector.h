// The vector unit. A call takes a count of elements, or else repeats of 8 blocks, in each of which
// the first `mask` lanes act.
#pragma once

#include <optional>

#include "support/ascend/api/tensors.h"

namespace AscendC {

enum class RoundMode { CAST_NONE, CAST_RINT };
enum class CMPMODE { LT, LE, GT, GE, EQ, NE };
enum class SELMODE { VSEL_TENSOR_SCALAR_MODE };

namespace model {

// Block b of repeat t is block t * repeat + b * block.
struct Strides {
  int64_t block = 1, repeat = 8;
};

struct Operand {
  Place place = {};
  Strides strides = {};
  std::optional<float> scalar = {};  // in every lane, and then there is no place
};

struct Extent {
  static constexpr int64_t kCounted = -1;
  int64_t lanes;
  int64_t repeats = kCounted;
};

enum class Operation { Add, Sub, Mul, Div, Exp, Sqrt };

void compute(const char* name, Operation operation, const Operand& to, const Operand& a,
             const Operand& b, Extent extent, Site site);
void duplicate(const Place& to, const void* value, int64_t count, Site site);
void cast(const Place& to, const Place& from, RoundMode mode, int64_t count, Site site);
void compare(const Place& bits, const Place& a, const Operand& b, CMPMODE mode, int64_t count,
             Site site);
void select(const Place& to, const Place& bits, const Place& a, float otherwise, int64_t count,
            Site site);
void broadcast(const Place& to, const Place& from, int64_t repeats, Strides strides, Site site);
void sum_repeats(const Place& to, int64_t stride, const Operand& from, Extent extent, Site site);
void sum_all(const Place& to, const Place& from, const Place& work, int64_t count, Site site);

template <class T>
Operand scalar(T value) {
  return {{}, {}, static_cast<float>(value)};
}

}  // namespace model

struct BinaryRepeatParams {
  BinaryRepeatParams(model::U8 to_block, model::U8 a_block, model::U8 b_block, model::U8 to_repeat,
                     model::U8 a_repeat, model::U8 b_repeat)
      : to{to_block, to_repeat}, a{a_block, a_repeat}, b{b_block, b_repeat} {}
  model::Strides to, a, b;
};
struct UnaryRepeatParams {
  UnaryRepeatParams(model::U16 to_block, model::U16 a_block, model::U8 to_repeat,
                    model::U8 a_repeat)
      : to{to_block, to_repeat}, a{a_block, a_repeat} {}
  model::Strides to, a;
};
struct BrcbRepeatParams {
  BrcbRepeatParams(model::U16 to_block, model::U16 to_repeat) : to{to_block, to_repeat} {}
  model::Strides to;
};

// Each defines both forms of a call.
#define TILEWRIGHT_BINARY(Name)                                                                 \
  template <class T>                                                                            \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& a, const LocalTensor<T>& b,         \
            model::I32 count, model::Site site = model::Site()) {                               \
    model::compute(#Name, model::Operation::Name, {to.place}, {a.place}, {b.place}, {count},    \
                   site);                                                                       \
  }                                                                                             \
  template <class T>                                                                            \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& a, const LocalTensor<T>& b,         \
            model::U64 mask, model::U8 repeats, const BinaryRepeatParams& strides,              \
            model::Site site = model::Site()) {                                                 \
    model::compute(#Name, model::Operation::Name, {to.place, strides.to}, {a.place, strides.a}, \
                   {b.place, strides.b}, {mask, repeats}, site);                                \
  }
#define TILEWRIGHT_WITH_SCALAR(Name, Operator)                                                 \
  template <class T>                                                                           \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& a, T b, model::I32 count,          \
            model::Site site = model::Site()) {                                                \
    model::compute(#Name, model::Operation::Operator, {to.place}, {a.place}, model::scalar(b), \
                   {count}, site);                                                             \
  }                                                                                            \
  template <class T>                                                                           \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& a, T b, model::U64 mask,           \
            model::U8 repeats, const UnaryRepeatParams& strides,                               \
            model::Site site = model::Site()) {                                                \
    model::compute(#Name, model::Operation::Operator, {to.place, strides.to},                  \
                   {a.place, strides.a}, model::scalar(b), {mask, repeats}, site);             \
  }
#define TILEWRIGHT_UNARY(Name)                                                                     \
  template <class T>                                                                               \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& a, model::I32 count,                   \
            model::Site site = model::Site()) {                                                    \
    model::compute(#Name, model::Operation::Name, {to.place}, {a.place}, model::scalar(0),         \
                   {count}, site);                                                                 \
  }                                                                                                \
  template <class T>                                                                               \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& a, model::U64 mask, model::U8 repeats, \
            const UnaryRepeatParams& strides, model::Site site = model::Site()) {                  \
    model::compute(#Name, model::Operation::Name, {to.place, strides.to}, {a.place, strides.a},    \
                   model::scalar(0), {mask, repeats}, site);                                       \
  }

// NOLINTBEGIN(readability-identifier-naming)
TILEWRIGHT_BINARY(Add)
TILEWRIGHT_BINARY(Sub)
TILEWRIGHT_BINARY(Mul)
TILEWRIGHT_BINARY(Div)
TILEWRIGHT_WITH_SCALAR(Adds, Add)
TILEWRIGHT_WITH_SCALAR(Muls, Mul)
TILEWRIGHT_UNARY(Exp)
TILEWRIGHT_UNARY(Sqrt)
// NOLINTEND(readability-identifier-naming)

#undef TILEWRIGHT_BINARY
#undef TILEWRIGHT_WITH_SCALAR
#undef TILEWRIGHT_UNARY

template <class T>
void Duplicate(const LocalTensor<T>& to, T value, model::I32 count,
               model::Site site = model::Site()) {
  model::duplicate(to.place, &value, count, site);
}

template <class To, class From>
void Cast(const LocalTensor<To>& to, const LocalTensor<From>& from, RoundMode mode,
          model::U32 count, model::Site site = model::Site()) {
  model::cast(to.place, from.place, mode, count, site);
}

// Element e has bit e % 8 of byte e / 8.
template <class T>
void Compare(const LocalTensor<uint8_t>& bits, const LocalTensor<T>& a, const LocalTensor<T>& b,
             CMPMODE mode, model::U32 count, model::Site site = model::Site()) {
  model::compare(bits.place, a.place, {b.place}, mode, count, site);
}
template <class T>
void CompareScalar(const LocalTensor<uint8_t>& bits, const LocalTensor<T>& a, T b, CMPMODE mode,
                   model::U32 count, model::Site site = model::Site()) {
  model::compare(bits.place, a.place, model::scalar(b), mode, count, site);
}
template <class T>
void Select(const LocalTensor<T>& to, const LocalTensor<uint8_t>& bits, const LocalTensor<T>& a,
            T otherwise, SELMODE /*mode*/, model::U32 count, model::Site site = model::Site()) {
  model::select(to.place, bits.place, a.place, static_cast<float>(otherwise), count, site);
}

// Fills a block with each element, 8 in a repeat.
template <class T>
void Brcb(const LocalTensor<T>& to, const LocalTensor<T>& from, model::U8 repeats,
          const BrcbRepeatParams& strides, model::Site site = model::Site()) {
  model::broadcast(to.place, from.place, repeats, strides.to, site);
}

// CANN declares the last five as i32. These are the sizes of the instruction's fields.
template <class T>
void WholeReduceSum(const LocalTensor<T>& to, const LocalTensor<T>& from, model::U8 mask,
                    model::U8 repeats, model::U16 to_repeat, model::U16 from_block,
                    model::U16 from_repeat, model::Site site = model::Site()) {
  model::sum_repeats(to.place, to_repeat, {from.place, {from_block, from_repeat}}, {mask, repeats},
                     site);
}
template <class T>
void ReduceSum(const LocalTensor<T>& to, const LocalTensor<T>& from, const LocalTensor<T>& work,
               model::I32 count, model::Site site = model::Site()) {
  model::sum_all(to.place, from.place, work.place, count, site);
}

}  // namespace AscendC
