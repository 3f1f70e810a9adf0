// Scalars, and the untyped forms in which the API's templates hand their arguments to the model.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

// Neither has arithmetic, and only `half` converts back, so a kernel cannot come to rely on more.
struct half {
  half() = default;
  explicit half(float value);
  explicit operator float() const;
  uint16_t bits;
};
struct bfloat16_t {
  bfloat16_t() = default;
  explicit bfloat16_t(float value);
  uint16_t bits;
};

enum pipe_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_FIX, PIPE_ALL };

namespace AscendC::model {

constexpr int kBlock = 32;  // bytes

// As a default argument, the kernel's line.
struct Site {
  explicit Site(const char* in = __builtin_FILE(), int at = __builtin_LINE())
      : file(in), line(at) {}
  const char* file;
  int line;
};

[[noreturn]] void field_overflow(int64_t value, int64_t most, Site site);

// An argument that CANN declares as a T, and would silently cut down to one. None may be negative.
template <class T>
class Field {
 public:
  template <class Integer,
            class = std::enable_if_t<std::is_integral_v<Integer> || std::is_enum_v<Integer>>>
  Field(Integer value, Site site = Site()) : value_(static_cast<int64_t>(value)) {
    constexpr int64_t kMost = sizeof(T) == 8 ? INT64_MAX : std::numeric_limits<T>::max();
    if (value_ < 0 || value_ > kMost) field_overflow(value_, kMost, site);
  }
  operator int64_t() const { return value_; }

 private:
  int64_t value_;
};
using U8 = Field<uint8_t>;
using U16 = Field<uint16_t>;
using U32 = Field<uint32_t>;
using U64 = Field<uint64_t>;
using I32 = Field<int32_t>;

enum class Memory { none, gm, ub, l1, l0a, l0b, l0c };
enum class Type { f16, bf16, f32, other };

template <class T>
constexpr Type kTypeOf = std::is_same_v<T, half>         ? Type::f16
                         : std::is_same_v<T, bfloat16_t> ? Type::bf16
                         : std::is_same_v<T, float>      ? Type::f32
                                                         : Type::other;

// A tensor. `end` is that of its buffer; in GM, the allocation bounds it too.
struct Place {
  Memory memory = Memory::none;
  int64_t address = 0, end = 0;
  Type type = Type::other;
  int size = 1;  // of an element

  Place operator+(int64_t elements) const {
    return {memory, address + elements * size, end, type, size};
  }
  template <class T>
  Place as() const {
    return {memory, address, end, kTypeOf<T>, sizeof(T)};
  }
};

}  // namespace AscendC::model
