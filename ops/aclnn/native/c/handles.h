// What a program holds as an opaque pointer is a number that is never used twice. So a handle that was destroyed, or
// is of another kind, gives a status and not a crash.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "core/checks.h"

namespace ascend::acl {

inline std::atomic<uintptr_t> last_handle{0};

template <class Handle, class Object>
class Handles {
 public:
  // It is never destroyed, since a program's own static objects may still call at exit.
  static Handles& all() {
    static Handles* const handles = new Handles;
    return *handles;
  }

  Handle* add(std::shared_ptr<Object> object) {
    auto* handle = reinterpret_cast<Handle*>(last_handle += alignof(std::max_align_t));
    const std::lock_guard lock(mutex_);
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  // `gone` says how a handle of this kind ends.
  std::shared_ptr<Object> find(const char* name, const Handle* handle, const char* gone = kDestroyed) {
    const std::lock_guard lock(mutex_);
    return entry(name, handle, gone)->second;
  }

  void remove(const char* name, const Handle* handle, const char* gone = kDestroyed) {
    const std::lock_guard lock(mutex_);
    objects_.erase(entry(name, handle, gone));
  }

 private:
  static constexpr const char* kDestroyed = "was destroyed, or never created";

  auto entry(const char* name, const Handle* handle, const char* gone) {
    require(name, handle);
    const auto found = objects_.find(handle);
    if (found == objects_.end()) reject(std::string(name) + " " + gone);
    return found;
  }

  std::mutex mutex_;
  std::map<const Handle*, std::shared_ptr<Object>> objects_;
};

}  // namespace ascend::acl
