// The part of ACL, CANN's host API, that the library and its tests call.
//
// Queued work runs only in aclrtSynchronizeStream, so host code that forgets to wait sees stale
// data, or frees memory under a kernel. A kernel's fault is thrown from there.
#pragma once

#include <cstddef>
#include <cstdint>

#define TILEWRIGHT_ASCEND_MODEL

using aclError = int;
using aclrtStream = void*;
using aclrtEvent = void*;

constexpr aclError ACL_SUCCESS = 0, ACL_ERROR_INVALID_PARAM = 100000;

enum aclrtMemMallocPolicy { ACL_MEM_MALLOC_HUGE_FIRST };
enum aclrtMemcpyKind { ACL_MEMCPY_HOST_TO_DEVICE = 1, ACL_MEMCPY_DEVICE_TO_HOST };
enum aclrtDevAttr { ACL_DEV_ATTR_CUBE_CORE_NUM, ACL_DEV_ATTR_VECTOR_CORE_NUM };
enum aclrtLastErrLevel { ACL_RT_THREAD_LEVEL };

// Returns and clears it. The model sets it only for a launch on a stream that it did not create.
aclError aclrtGetLastError(aclrtLastErrLevel level);

aclError aclInit(const char* config_path);
const char* aclrtGetSocName();
aclError aclrtSetDevice(int32_t device);
aclError aclrtGetDevice(int32_t* device);
aclError aclrtGetDeviceInfo(uint32_t device, aclrtDevAttr attribute, int64_t* value);

aclError aclrtMalloc(void** memory, size_t bytes, aclrtMemMallocPolicy policy);
aclError aclrtFree(void* memory);
aclError aclrtMemcpy(void* to, size_t capacity, const void* from, size_t bytes,
                     aclrtMemcpyKind kind);
aclError aclrtMemsetAsync(void* to, size_t capacity, int32_t value, size_t bytes,
                          aclrtStream stream);

aclError aclrtCreateStream(aclrtStream* stream);
aclError aclrtSynchronizeStream(aclrtStream stream);

// The model has no clock: the time between two events is NaN.
aclError aclrtCreateEvent(aclrtEvent* event);
aclError aclrtDestroyEvent(aclrtEvent event);
aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream);
aclError aclrtEventElapsedTime(float* milliseconds, aclrtEvent start, aclrtEvent end);
