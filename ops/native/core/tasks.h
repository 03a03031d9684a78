// Tasks that may fail, on the caller's threads.
#pragma once

#include <atomic>
#include <exception>

#include "core/tensor.h"

namespace ascend {

// Calls body(number) for each number below `count`. A pool cannot pass an exception on, so the first one is kept,
// and thrown once all tasks have ended. Tasks that have not begun by then are skipped.
template <class Body>
void run_tasks(const Pool& pool, int64_t count, Body body) {
  if (count == 1) return body(int64_t{0});
  std::atomic<bool> has_failed{false};
  std::exception_ptr failure;
  auto task = [&](size_t number) {
    try {
      if (!has_failed) body(static_cast<int64_t>(number));
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  };
  pool.run([](void* state, size_t number) { (*static_cast<decltype(task)*>(state))(number); }, &task, count);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ascend
