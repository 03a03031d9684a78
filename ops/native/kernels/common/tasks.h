// Splitting work among threads and into cache-sized tiles. Part of target.h. Tasks must not throw.
#pragma once

namespace ascend::ASCEND_TARGET {

constexpr int64_t kTile = 8 << 10;             // stays in the first-level cache
constexpr int64_t kCachedBytes = 512 << 10;    // stays in the second-level cache, and needs no prefetching
constexpr int64_t kBytesPerTask = 512 << 10;   // pays for handing a task over
constexpr int64_t kBytesForThreads = 5 << 19;  // pays for waking a thread
constexpr int64_t kMaxTasks = 128;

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
  const double wanted = bytes < kBytesForThreads ? 1 : bytes / kBytesPerTask;
  const int64_t tasks = wanted < kMaxTasks ? static_cast<int64_t>(wanted) : kMaxTasks;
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

// Has compose(tile, begin, end) build the items [begin, end) of `out`, a tile at a time, so that it may write a byte
// twice at little cost. Where streaming, a tile is built on the stack and then written past the cache.
template <class Compose>
ASCEND_INLINE void for_tiles(char* out, int64_t begin, int64_t end, int64_t item_bytes, bool streaming,
                             Compose compose) {
  alignas(kLine) char staged[kTile];
  streaming = streaming && item_bytes <= kTile;
  int64_t step = std::max<int64_t>(1, kTile / item_bytes);
  const int64_t items_per_whole_lines = kLine / std::gcd(item_bytes, kLine);
  if (step > items_per_whole_lines) step -= step % items_per_whole_lines;
  for (int64_t first = begin; first < end; first += step) {
    const int64_t last = std::min(end, first + step);
    compose(streaming ? staged : out + first * item_bytes, first, last);
    if (streaming) copy_bytes(out + first * item_bytes, staged, (last - first) * item_bytes, true);
  }
}

}  // namespace ascend::ASCEND_TARGET
