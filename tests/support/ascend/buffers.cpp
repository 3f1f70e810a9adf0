// Local memories, the two ways to lay them out, and the scalar unit's loads and stores.
#include <cstring>
#include <exception>

#include "core/integer.h"
#include "support/ascend/call.h"

namespace AscendC {
namespace model {
namespace {

constexpr int kKiB = 1024;
constexpr int kMaxBuffers = 64;
// On a cube core, a TPipe takes and sets this many ids of M_MTE1 for itself.
constexpr int kPipesOwnIds = 3;

// What CANN leaves to a kernel.
int64_t capacity(Memory memory) {
  if (memory == Memory::ub) return 184 * kKiB - 256;
  if (memory == Memory::l1) return 512 * kKiB - 256;
  return (memory == Memory::l0c ? 128 : 64) * kKiB;
}

Memory memory_at(TPosition position) {
  constexpr std::array kMemories{Memory::ub,  Memory::l1,  Memory::l1,
                                 Memory::l0a, Memory::l0b, Memory::l0c};
  return kMemories[static_cast<int>(position)];
}

Place bounded(const Statement& statement, Memory memory, int64_t address, int64_t bytes) {
  statement.require(address + bytes <= capacity(memory), "overflows the ", capacity(memory),
                    " bytes of its memory: it ends at ", address + bytes);
  return {memory, address, address + bytes};
}

void set_up(const Statement& statement, Core::Setup setup) {
  statement.require(statement.core.setup == Core::Setup::none,
                    "a kernel has one TPipe or one InitSocState");
  statement.core.setup = setup;
}

}  // namespace

// The bytes outlast the group, to save allocating them. Its shadow knows that they are unwritten,
// and only LoadData may pass such bytes on, from L1.
Storage& local_memory(Memory memory) {
  static std::map<std::pair<int, Memory>, std::vector<std::byte>> all_bytes;
  Core& core = this_core();
  Storage& storage = core.memories[memory];
  if (storage.bytes.empty()) {
    storage.bytes = all_bytes.try_emplace({core.index, memory}, capacity(memory)).first->second;
    if (memory == Memory::l1) fill(storage.bytes);
  }
  return storage;
}

Place local_buffer(TPosition position, int64_t address, int64_t bytes, Site site) {
  const Statement statement("LocalTensor", site);
  statement.require(statement.core.setup != Core::Setup::with_pipe,
                    "with a TPipe, buffers come from InitBuffer");
  statement.require(address % kBlock == 0, "is misaligned: it must start on a block");
  return bounded(statement, memory_at(position), address, bytes);
}

Place init_buffer(TPosition position, int64_t bytes, Site site) {
  const Statement statement("InitBuffer", site);
  statement.require(++statement.core.buffers <= kMaxBuffers, "a TPipe has at most ", kMaxBuffers,
                    " buffers");
  int64_t& used = statement.core.handed_out[memory_at(position)];
  const Place place =
      bounded(statement, memory_at(position), used, tilewright::round_up(bytes, kBlock));
  used = place.end;
  return place;
}

void get_value(const Place& from, void* value, Site site) {
  const Call call("GetValue", PIPE_S, site, true);
  const bool global = from.memory == Memory::gm;
  call.require_place("the tensor", from, global ? Memory::gm : Memory::ub, from.size);
  std::memcpy(value, call.touch(global ? Use::cached : Use::read, from, 0, from.size).data(),
              from.size);
}

void set_value(const Place& to, const void* value, Site site) {
  const Call call("SetValue", PIPE_S, site, true);
  call.require_place("the tensor", to, Memory::ub, to.size);
  std::memcpy(call.touch(Use::write, to, 0, to.size).data(), value, to.size);
}

}  // namespace model

using namespace model;

void InitSocState(Site site) { set_up({"InitSocState", site}, Core::Setup::bare); }

TPipe::TPipe(Site site) : site_(site) {
  set_up({"TPipe", site}, Core::Setup::with_pipe);
  for (int i = 0; on_cube() && i < kPipesOwnIds; ++i) {
    set_flag(HardEvent::M_MTE1, allocate_event(HardEvent::M_MTE1, site), site);
  }
}

TPipe::~TPipe() noexcept(false) {
  if (std::uncaught_exceptions() > 0) return;
  for (int id = 0; on_cube() && id < kPipesOwnIds; ++id) wait_flag(HardEvent::M_MTE1, id, site_);
  barrier(PIPE_ALL, site_);
}

}  // namespace AscendC
