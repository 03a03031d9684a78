// Splitting work among threads. Part of target.h. Tasks must not throw.
#pragma once

namespace ascend::ASCEND_TARGET {

template <class Body>
void for_tasks(const Pool& pool, int64_t count, Body body) {
  if (count == 1) return body(int64_t{0});
  pool.run([](void* state, size_t number) { (*static_cast<Body*>(state))(static_cast<int64_t>(number)); }, &body,
           static_cast<size_t>(count));
}

// Calls body(begin, end) on ranges that cover [0, count), where each item costs as much as moving `cost` bytes.
template <class Body>
void for_ranges(const Pool& pool, int64_t count, int64_t cost, Body body) {
  if (count == 0) return;
  const double bytes = static_cast<double>(count) * static_cast<double>(cost);
  const double wanted = bytes < tuning::kBytesForThreads ? 1 : bytes / tuning::kBytesPerTask;
  const int64_t tasks = static_cast<int64_t>(std::min<double>(wanted, tuning::kMaxTasks));
  int64_t step = (count + tasks - 1) / tasks;
  if (step > 4 * kLine) step = (step + kLine - 1) / kLine * kLine;  // tasks share no cache line
  for_tasks(pool, (count + step - 1) / step, [&](int64_t task) {
    body(task * step, std::min(count, (task + 1) * step));
    finish_streaming();
  });
}

// Calls body(row, begin, end) for the part of each row of `length` items that `count` items from `first` on cover.
template <class Body>
ASCEND_INLINE void for_rows(int64_t first, int64_t count, int64_t length, Body body) {
  for (int64_t row = first / length, begin = first % length; count > 0; ++row, count -= length - begin, begin = 0) {
    body(row, begin, std::min(length, begin + count));
  }
}

inline void copy_in_parallel(const Pool& pool, char* to, const char* from, int64_t bytes) {
  for_ranges(pool, bytes, 2, [&](int64_t begin, int64_t end) { copy_bytes(to + begin, from + begin, end - begin); });
}

}  // namespace ascend::ASCEND_TARGET
