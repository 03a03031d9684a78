// The device, its streams and its memory.
#include "c/runtime.h"

#include <cstring>
#include <new>

#include "c/handles.h"
#include "c/status.h"

namespace ascend::acl {
namespace {

struct Stream {};
using Streams = Handles<void, Stream>;

std::atomic<bool> is_initialised{false};

// The blocks that aclrtMalloc has handed out.
class Memory {
 public:
  // Never destroyed, as with Handles.
  static Memory& all() {
    static Memory* const memory = new Memory;
    return *memory;
  }

  void* allocate(size_t size) {
    constexpr std::align_val_t kAlignment{64};
    void* first = size > kMaxElements ? nullptr : operator new(size, kAlignment, std::nothrow);
    if (!first) throw Error(Fault::kMemory, "there is no memory for " + std::to_string(size) + " bytes");
    Room room{{first, [](void* memory) { operator delete(memory, kAlignment); }}, static_cast<int64_t>(size)};
    const std::lock_guard lock(mutex_);
    blocks_.emplace(first, std::move(room));
    return first;
  }

  void release(const void* first) {
    const std::lock_guard lock(mutex_);
    if (!blocks_.erase(first)) reject("devPtr is not from aclrtMalloc, or is already freed");
  }

  Room room_at(const void* address) {
    const auto number = reinterpret_cast<uintptr_t>(address);
    const std::lock_guard lock(mutex_);
    if (auto after = blocks_.upper_bound(address); after != blocks_.begin()) {
      const auto& [first, whole] = *--after;
      const uintptr_t skipped = number - reinterpret_cast<uintptr_t>(first);
      if (skipped < static_cast<uintptr_t>(whole.bytes))
        return {whole.block, whole.bytes - static_cast<int64_t>(skipped)};
    }
    return {nullptr, static_cast<int64_t>(std::min<uint64_t>(kMaxElements, UINTPTR_MAX - number))};
  }

 private:
  std::mutex mutex_;
  std::map<const void*, Room> blocks_;
};

void check_device(int32_t number) {
  if (number < 0) reject("deviceId is " + std::to_string(number) + ", and must not be negative");
}

void check_holds(const char* name, const void* address, size_t count) {
  require(name, address);
  const Room room = room_at(address);
  if (count <= static_cast<uint64_t>(room.bytes)) return;
  const std::string limit =
      room.block ? name + (" has " + std::to_string(room.bytes)) + " bytes" : "no memory is so large";
  reject("count is " + std::to_string(count) + ", but " + limit);
}

}  // namespace

Room room_at(const void* address) { return Memory::all().room_at(address); }

void check_stream(aclrtStream stream) {
  if (stream) Streams::all().find("stream", stream);
}

}  // namespace ascend::acl

using namespace ascend;
using namespace ascend::acl;

aclError aclInit(const char*) {
  if (!is_initialised.exchange(true)) return ACL_SUCCESS;
  return fail(__func__, ACL_ERROR_REPEAT_INITIALIZE, "it has been called already, and aclFinalize has not");
}

aclError aclFinalize(void) {
  is_initialised = false;
  return ACL_SUCCESS;
}

aclError aclrtSetDevice(int32_t deviceId) {
  return status_of(__func__, kRuntimeStatuses, [&] { check_device(deviceId); });
}

aclError aclrtResetDevice(int32_t deviceId) {
  return status_of(__func__, kRuntimeStatuses, [&] { check_device(deviceId); });
}

aclError aclrtCreateStream(aclrtStream* stream) {
  return status_of(__func__, kRuntimeStatuses, [&] {
    require("stream", stream);
    *stream = Streams::all().add(std::make_shared<Stream>());
  });
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
  return status_of(__func__, kRuntimeStatuses, [&] { check_stream(stream); });
}

aclError aclrtDestroyStream(aclrtStream stream) {
  return status_of(__func__, kRuntimeStatuses, [&] { Streams::all().remove("stream", stream); });
}

aclError aclrtMalloc(void** devPtr, size_t size, aclrtMemMallocPolicy) {
  return status_of(__func__, kRuntimeStatuses, [&] {
    require("devPtr", devPtr);
    if (size == 0) reject("size must be above 0");
    *devPtr = Memory::all().allocate(size);
  });
}

aclError aclrtFree(void* devPtr) {
  return status_of(__func__, kRuntimeStatuses, [&] {
    require("devPtr", devPtr);
    Memory::all().release(devPtr);
  });
}

aclError aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count, aclrtMemcpyKind kind) {
  return status_of(__func__, kRuntimeStatuses, [&] {
    check_within("kind", kind, ACL_MEMCPY_HOST_TO_HOST, ACL_MEMCPY_DEFAULT);
    if (count == 0) return;
    check_holds("dst", dst, count);
    check_holds("src", src, count);
    if (count > destMax) reject("count is " + std::to_string(count) + ", but destMax is " + std::to_string(destMax));
    std::memmove(dst, src, count);
  });
}
