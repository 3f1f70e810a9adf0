// Every call gathers its inputs' lanes as floats, computes, and scatters the result.
#include "support/ascend/api/vector.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/integer.h"
#include "support/ascend/call.h"

namespace AscendC::model {
namespace {

using tilewright::ceil_div;
using Lanes = std::vector<float>;

constexpr int kRepeatBlocks = 8, kRepeatBytes = kRepeatBlocks * kBlock;

class VectorCall : public Call {
 public:
  VectorCall(const char* name, const Operand& to, Extent extent, Site site)
      : Call(name, PIPE_V, site), to_(to), extent_(extent) {}

  void require_arithmetic(const Place& place) const {
    require(place.type == Type::f16 || place.type == Type::f32, "takes only half and float");
  }
  void require_pipe_object() const {
    require(core.setup == Core::Setup::with_pipe, "needs a TPipe");
  }

  Lanes gather(const Operand& from) const {
    Lanes lanes(extent_.lanes * (counted() ? 1 : extent_.repeats), from.scalar.value_or(0));
    if (from.scalar) return lanes;
    const bool in_place =
        to_.place.memory == Memory::ub && from.place.address == to_.place.address &&
        from.place.size >= to_.place.size && from.strides.block == to_.strides.block &&
        from.strides.repeat == to_.strides.repeat;
    for_each_run(in_place ? Use::read_in_place : Use::read, from,
                 [&](std::span<std::byte> bytes, int64_t lane) {
                   widen(bytes, from.place.type, lanes.data() + lane);
                 });
    return lanes;
  }

  void scatter(const Lanes& lanes) const {
    for_each_run(Use::write, to_, [&](std::span<std::byte> bytes, int64_t lane) {
      narrow(lanes.data() + lane, to_.place.type, bytes);
    });
  }

 private:
  bool counted() const { return extent_.repeats == Extent::kCounted; }

  // Visits the operand's bytes in the longest pieces that adjoin, each with its first lane.
  void for_each_run(Use use, const Operand& operand, const auto& visit) const {
    const auto& [place, strides, scalar] = operand;
    require_place("an operand", place, Memory::ub);
    const int64_t bytes = extent_.lanes * place.size;
    if (counted()) return visit(touch(use, place, 0, bytes), 0);
    require(bytes > 0 && bytes <= kRepeatBytes, "the mask must be in [1, ",
            kRepeatBytes / place.size, "], got ", extent_.lanes);
    const int64_t run = strides.block == 1 ? bytes : kBlock;
    for (int64_t t = 0; t < extent_.repeats; ++t) {
      for (int64_t done = 0; done < bytes; done += run) {
        const int64_t offset = t * strides.repeat * kBlock + done * strides.block;
        visit(touch(use, place, offset, std::min(run, bytes - done)),
              (t * bytes + done) / place.size);
      }
    }
  }

  Operand to_;
  Extent extent_;
};

void apply(Operation operation, Lanes& a, const Lanes& b) {
  const auto each = [&](auto function) { std::ranges::transform(a, b, a.begin(), function); };
  switch (operation) {
    case Operation::Add:
      return each(std::plus());
    case Operation::Sub:
      return each(std::minus());
    case Operation::Mul:
      return each(std::multiplies());
    case Operation::Div:
      return each(std::divides());
    case Operation::Exp:
      return each([](float x, float) { return std::exp(x); });
    case Operation::Sqrt:
      return each([](float x, float) { return std::sqrt(x); });
  }
}

bool holds(CMPMODE mode, float a, float b) {
  const std::array outcomes{(a < b), a <= b, (a > b), a >= b, a == b, a != b};
  return outcomes[static_cast<int>(mode)];
}

float rounded(float value, Type type) {
  return type == Type::f16 ? static_cast<float>(half(value)) : value;
}

// Neighbours first, as the adders are wired.
float tree_sum(std::span<const float> terms, Type type) {
  if (terms.size() == 1) return terms[0];
  const size_t left = std::bit_ceil(terms.size()) / 2;
  return rounded(tree_sum(terms.first(left), type) + tree_sum(terms.subspan(left), type), type);
}

void write_sum(const Call& call, const Place& to, int64_t index, float sum) {
  call.require_place("the destination", to, Memory::ub, to.size);
  narrow(&sum, to.type, call.touch(Use::write, to, index * to.size, to.size));
}

}  // namespace

void compute(const char* name, Operation operation, const Operand& to, const Operand& a,
             const Operand& b, Extent extent, Site site) {
  const VectorCall call(name, to, extent, site);
  call.require_arithmetic(to.place);
  Lanes lanes = call.gather(a);
  apply(operation, lanes, call.gather(b));
  call.scatter(lanes);
}

void duplicate(const Place& to, const void* value, int64_t count, Site site) {
  const Call call("Duplicate", PIPE_V, site);
  call.require_place("the destination", to, Memory::ub);
  call.require(to.size == 2 || to.size == 4, "takes only 16-bit and 32-bit types");
  fill(call.touch(Use::write, to, 0, count * to.size), value, to.size);
}

void cast(const Place& to, const Place& from, RoundMode mode, int64_t count, Site site) {
  const VectorCall call("Cast", {to}, {count}, site);
  const bool widens = to.type == Type::f32;
  const Type narrower = widens ? from.type : to.type;
  call.require(
      (widens || from.type == Type::f32) && (narrower == Type::f16 || narrower == Type::bf16),
      "converts only between float and half or bf16");
  call.require(mode == (widens ? RoundMode::CAST_NONE : RoundMode::CAST_RINT),
               "takes CAST_NONE to float, and CAST_RINT from it");
  call.scatter(call.gather({from}));
}

void compare(const Place& bits, const Place& a, const Operand& b, CMPMODE mode, int64_t count,
             Site site) {
  const VectorCall call("Compare", {}, {count}, site);
  call.require_arithmetic(a);
  call.require_place("the bits", bits, Memory::ub);
  call.require(count * a.size % kRepeatBytes == 0, "takes a multiple of ", kRepeatBytes,
               " bytes, got ", count * a.size);
  const Lanes left = call.gather({a}), right = call.gather(b);
  const auto out = call.touch(Use::write, bits, 0, count / 8);
  std::ranges::fill(out, std::byte{0});
  for (int64_t e = 0; e < count; ++e)
    out[e / 8] |= std::byte{holds(mode, left[e], right[e])} << e % 8;
}

void select(const Place& to, const Place& bits, const Place& a, float otherwise, int64_t count,
            Site site) {
  const VectorCall call("Select", {to}, {count}, site);
  call.require_pipe_object();
  call.require_arithmetic(a);
  call.require_place("the bits", bits, Memory::ub);
  const auto chosen = call.touch(Use::read, bits, 0, ceil_div(count, 8));
  Lanes lanes = call.gather({a});
  for (int64_t e = 0; e < count; ++e) {
    if ((std::to_integer<int>(chosen[e / 8]) >> e % 8 & 1) == 0) lanes[e] = otherwise;
  }
  call.scatter(lanes);
}

void broadcast(const Place& to, const Place& from, int64_t repeats, Strides strides, Site site) {
  const Call call("Brcb", PIPE_V, site);
  call.require_place("the destination", to, Memory::ub);
  call.require_place("the source", from, Memory::ub);
  const auto in = call.touch(Use::read, from, 0, repeats * kRepeatBlocks * from.size);
  for (int64_t e = 0; e < repeats * kRepeatBlocks; ++e) {
    const int64_t block = e / kRepeatBlocks * strides.repeat + e % kRepeatBlocks * strides.block;
    fill(call.touch(Use::write, to, block * kBlock, kBlock), &in[e * from.size], from.size);
  }
}

void sum_repeats(const Place& to, int64_t stride, const Operand& from, Extent extent, Site site) {
  const VectorCall call("WholeReduceSum", {}, extent, site);
  call.require_arithmetic(to);
  const Lanes lanes = call.gather(from);
  for (int64_t t = 0; t < extent.repeats; ++t) {
    write_sum(call, to, t * stride,
              tree_sum(std::span(lanes).subspan(t * extent.lanes, extent.lanes), to.type));
  }
}

// Its own events stop the scalar unit, but CANN promises no order from them, so none is granted.
void sum_all(const Place& to, const Place& from, const Place& work, int64_t count, Site site) {
  const VectorCall call("ReduceSum", {}, {count}, site);
  call.require_pipe_object();
  call.require_arithmetic(to);
  call.require_place("the work tensor", work, Memory::ub);
  const Lanes lanes = call.gather({from});
  const int64_t width = kRepeatBytes / from.size;
  fill(call.touch(Use::write, work, 0, ceil_div(count, width) * work.size));
  float sum = 0;
  for (int64_t first = 0; first < count; first += width) {
    sum = rounded(
        sum + tree_sum(std::span(lanes).subspan(first, std::min(width, count - first)), to.type),
        to.type);
  }
  write_sum(call, to, 0, sum);
  ++call.core.counters.scalar_waits;
}

}  // namespace AscendC::model
