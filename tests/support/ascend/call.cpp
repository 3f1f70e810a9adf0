#include "support/ascend/call.h"

#include <algorithm>
#include <cstring>

#include "core/dtype.h"

half::half(float value) : bits(tilewright::to_float16(value).bits) {}
half::operator float() const { return tilewright::to_float(tilewright::Float16{bits}); }
bfloat16_t::bfloat16_t(float value) : bits(tilewright::to_bfloat16(value).bits) {}

namespace AscendC::model {
namespace {

const char* memory_name(Memory memory) {
  constexpr std::array kNames{"no memory", "GM", "UB", "L1", "L0A", "L0B", "L0C"};
  return kNames[static_cast<int>(memory)];
}

std::string describe(const Shadow::Verdict& verdict) {
  const Access& other = verdict.earlier;
  std::ostringstream earlier;
  earlier << other.name << " on " << name_of(static_cast<pipe_t>(other.timeline % kCoreTimelines))
          << " (" << other.site << ": " << core_name(other.group, other.timeline / kCoreTimelines)
          << ')';
  switch (verdict.problem) {
    case Shadow::Problem::unwritten:
      return "it is read, but was never written";
    case Shadow::Problem::overlap:
      return "operands overlap there";
    case Shadow::Problem::stale_cache:
      return "the scalar unit reads only GM that the launch leaves alone, but see " + earlier.str();
    default:
      return "nothing orders this after " + earlier.str();
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, Site site) {
  return stream << site.file << ':' << site.line;
}

const char* name_of(pipe_t pipe) {
  constexpr std::array kNames{"S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX", "ALL"};
  return kNames[pipe];
}

void field_overflow(int64_t value, int64_t most, Site site) {
  fail(site, ": ", value, " overflows a field that holds 0 to ", most);
}

std::string Statement::where() const {
  std::ostringstream text;
  text << site_ << ": " << core_name(this_group().index, core.index) << ": " << name_;
  return text.str();
}

void Statement::require_pipe(pipe_t pipe) const {
  require(core.has(pipe), "wrong core: this one has no pipe ", name_of(pipe));
  require(core.setup != Core::Setup::none, "a TPipe or InitSocState must come first");
  core.drained = false;
}

Call::Call(const char* name, pipe_t pipe, Site site, bool in_order)
    : Statement(name, site), pipe_(pipe), known_(&core.before_next(pipe)) {
  require_pipe(pipe);
  ++core.counters.calls[pipe];
  access_ = {.run = this_group().run,
             .tick = ++core.ticks[pipe],
             .timeline = static_cast<uint8_t>(core.timeline(pipe)),
             .in_order = in_order,
             .group = this_group().index,
             .name = name,
             .site = site};
}

void Call::require_place(const char* role, const Place& place, Memory memory, int alignment) const {
  require(place.memory == memory, role, " must be in ", memory_name(memory), ", got ",
          memory_name(place.memory));
  require(memory == Memory::gm || (memory == Memory::ub) != core.is_cube(),
          "wrong core: this one has no ", memory_name(memory));
  require(place.address % alignment == 0, role, " is misaligned: it must start on a multiple of ",
          alignment, " bytes");
}

void Call::require_at_most(const char* field, int64_t value, int64_t most) const {
  require(value <= most, field, " overflows: it must be at most ", most, ", got ", value);
}

std::span<std::byte> Call::touch(Use use, const Place& place, int64_t offset, int64_t bytes) const {
  if (bytes == 0) return {};
  int64_t begin = place.address + offset;
  require(begin + bytes <= place.end, "overflows its buffer in ", memory_name(place.memory), " by ",
          begin + bytes - place.end, " bytes");
  const bool global = place.memory == Memory::gm;
  // By the tensor's address, so that no stride can leap into another allocation.
  Storage* storage = global ? find_allocation(place.address) : &local_memory(place.memory);
  require(storage != nullptr, "the address is in no allocation of GM");
  if (global) {
    begin -= storage->address;
    const int64_t excess = begin + bytes - std::ssize(storage->bytes);
    require(excess <= 0, "overflows its allocation in GM by ", excess, " bytes");
    const bool writes = use == Use::write || use == Use::atomic;
    if (Traffic* traffic = storage->traffic) (writes ? traffic->written : traffic->read) += bytes;
  }
  if (global || (pipe_ == PIPE_MTE1 && use == Use::write)) core.counters.bytes[pipe_] += bytes;

  Access access = access_;
  access.use = use;
  const auto verdict =
      storage->shadow.record(begin, begin + bytes, access, *known_, this_group().first_run);
  if (verdict.problem != Shadow::Problem::none) {
    fail(where(), " on ", name_of(pipe_), ": byte ", verdict.at, " of ", memory_name(place.memory),
         ": ", describe(verdict));
  }
  return storage->bytes.subspan(begin, bytes);
}

void Call::store(const Place& place, int64_t offset, std::span<const std::byte> bytes) const {
  const auto to = touch(core.atomic ? Use::atomic : Use::write, place, offset, std::ssize(bytes));
  if (!core.atomic) return void(std::ranges::copy(bytes, to.begin()));
  require(place.type == Type::f32, "atomic mode adds floats, but the tensor has another type");
  const auto* terms = reinterpret_cast<const float*>(bytes.data());
  auto* sums = reinterpret_cast<float*>(to.data());
  for (size_t i = 0; i < bytes.size() / sizeof(float); ++i) sums[i] += terms[i];
}

void fill(std::span<std::byte> bytes, const void* element, int size) {
  if (bytes.empty()) return;
  std::memcpy(bytes.data(), element, std::min<size_t>(size, bytes.size()));
  for (size_t done = size; done < bytes.size(); done *= 2) {
    std::memcpy(bytes.data() + done, bytes.data(), std::min(done, bytes.size() - done));
  }
}

void widen(std::span<const std::byte> from, Type type, float* to) {
  if (type == Type::f32) return void(std::ranges::copy(from, reinterpret_cast<std::byte*>(to)));
  const auto* bits = reinterpret_cast<const uint16_t*>(from.data());
  std::transform(bits, bits + from.size() / 2, to, [type](uint16_t element) {
    using namespace tilewright;
    return type == Type::f16 ? to_float(Float16{element}) : to_float(BFloat16{element});
  });
}

void narrow(const float* from, Type type, std::span<std::byte> to) {
  if (type == Type::f32)
    return void(std::copy_n(reinterpret_cast<const std::byte*>(from), to.size(), to.data()));
  std::transform(from, from + to.size() / 2, reinterpret_cast<uint16_t*>(to.data()),
                 [type](float value) {
                   return type == Type::f16 ? half(value).bits : bfloat16_t(value).bits;
                 });
}

}  // namespace AscendC::model
