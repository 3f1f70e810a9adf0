// One operator call on an NPU: its device, the caller's stream, and its scratch memory.
//
// ACL cannot free memory in a stream's order. So a call that takes scratch ends with `finish`,
// which waits for its kernels. One that takes none only queues them.
#pragma once

#include <vector>

#include "ascend/runtime.h"
#include "core/check.h"
#include "tilewright/context.h"

// A TILEWRIGHT_ASCEND_ENTRY function of the Ascend library, with the type of its declaration.
#define TILEWRIGHT_FROM_ASCEND(entry)                                                           \
  ([] {                                                                                         \
    static const auto found = reinterpret_cast<decltype(&(entry))>(ascend::find_entry(#entry)); \
    return found;                                                                               \
  }())

namespace tilewright::ascend {

// Both throw an Error if the Ascend library is missing.
void* find_entry(const char* name);
Runtime& runtime();

class Call {
 public:
  // The checker's device must be the thread's current one, as for ACL's own operators. Errors name
  // the checker's operator.
  Call(const Checker& check, const Context& context);
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  const Checker& check() const { return check_; }
  const Facts& facts() const { return facts_; }

  // Queues a kernel through its entry.
  template <class... Parameters>
  void launch(void (*entry)(Launch, Parameters...), int blocks, const auto&... arguments) const {
    const Launch where{static_cast<uint32_t>(blocks), stream_};
    check_.in_its_name([&] { runtime_.launch([&] { entry(where, arguments...); }); });
  }

  // An array on the device, aligned to a block, for the kernels that this call queues.
  template <class T>
  T* scratch(int64_t count) {
    return reinterpret_cast<T*>(take(count * sizeof(T)));
  }

  // It acts at once, so no queued kernel may be using `to`.
  void upload(void* to, std::span<const std::byte> from);
  // It is queued.
  void zero(void* to, size_t bytes);

  // For the small tensors that a plan needs: waits for the stream, and returns a view of a copy on
  // the host, with the same strides, that lasts as long as the call.
  Array download(const Array& array);

  void wait();
  // Waits for the stream, and frees the scratch.
  void finish();

 private:
  std::byte* take(size_t bytes);

  Checker check_;
  Runtime& runtime_;
  Facts facts_;
  Stream stream_;
  std::vector<std::shared_ptr<std::byte>> scratch_;
  std::vector<std::vector<std::byte>> downloads_;
};

}  // namespace tilewright::ascend
