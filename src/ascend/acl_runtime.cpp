#include <acl/acl.h>

#include <string>

#include "ascend/runtime.h"
#include "tilewright/error.h"

#define TILEWRIGHT_ACL(function, ...) require_success(#function, function(__VA_ARGS__))

namespace tilewright::ascend {
namespace {

void require_success(const std::string& function, aclError status) {
  if (status == ACL_SUCCESS) return;
  throw Error(Error::Kind::unsupported,
              function + " failed with ACL error " + std::to_string(status));
}

class AclRuntime final : public Runtime {
 public:
  Facts current_device() override {
#ifdef TILEWRIGHT_ASCEND_CPU_MODE
    // Its ACL cannot be asked. It starts a process for each core, so a few are enough.
    return {0, 4, 8};
#else
    int32_t index = 0;
    int64_t groups = 0, vector_cores = 0;
    TILEWRIGHT_ACL(aclrtGetDevice, &index);
    TILEWRIGHT_ACL(aclrtGetDeviceInfo, index, ACL_DEV_ATTR_CUBE_CORE_NUM, &groups);
    TILEWRIGHT_ACL(aclrtGetDeviceInfo, index, ACL_DEV_ATTR_VECTOR_CORE_NUM, &vector_cores);
    return {index, static_cast<int>(groups), static_cast<int>(vector_cores)};
#endif
  }

  std::shared_ptr<std::byte> allocate(size_t bytes) override {
    void* memory = nullptr;
    TILEWRIGHT_ACL(aclrtMalloc, &memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST);
    return {static_cast<std::byte*>(memory), aclrtFree};
  }

  void upload(void* to, std::span<const std::byte> from) override {
    TILEWRIGHT_ACL(aclrtMemcpy, to, from.size(), from.data(), from.size(),
                   ACL_MEMCPY_HOST_TO_DEVICE);
  }

  void download(std::span<std::byte> to, const void* from) override {
    TILEWRIGHT_ACL(aclrtMemcpy, to.data(), to.size(), from, to.size(), ACL_MEMCPY_DEVICE_TO_HOST);
  }

  void launch(const std::function<void()>& entry) override {
#ifdef TILEWRIGHT_ASCEND_CPU_MODE
    entry();
#else
    aclrtGetLastError(ACL_RT_THREAD_LEVEL);  // clears what the caller's own calls left there
    entry();
    require_success("a kernel's launch", aclrtGetLastError(ACL_RT_THREAD_LEVEL));
#endif
  }

  void zero(void* to, size_t bytes, Stream stream) override {
    TILEWRIGHT_ACL(aclrtMemsetAsync, to, bytes, 0, bytes, stream);
  }

  void synchronize(Stream stream) override { TILEWRIGHT_ACL(aclrtSynchronizeStream, stream); }
};

}  // namespace

Runtime* tilewright_ascend_runtime() {
  static AclRuntime runtime;
  return &runtime;
}

}  // namespace tilewright::ascend
