// Divides a list of edges among threads by target, so that all edges into one target stay on one thread, in order.
// Include after target.h.
//
// A pool does not say how many threads it has. So the first task starts with every target. Whenever another task
// starts, it gets half of the targets that are left. With one thread none does, so no time goes into dividing.
#pragma once

namespace ascend::ASCEND_TARGET {

// The edges from `next` on whose target is in [low, high).
struct Share {
  int64_t low, high, next;
};

// Lists up to `most` of the share's next edges in `edges`, and returns their number.
inline int64_t list_edges(Share& share, const int64_t* targets, int64_t end, int64_t* edges, int64_t most) {
  const auto low = static_cast<uint64_t>(share.low), span = static_cast<uint64_t>(share.high - share.low);
  int64_t count = 0, edge = share.next;
  for (; edge < end && count < most; ++edge) {
    edges[count] = edge;
    count += static_cast<uint64_t>(targets[edge]) - low < span;
  }
  share.next = edge;
  return count;
}

class Shares {
 public:
  static constexpr int64_t kTasks = 16;  // each scans all the edges, so more would gain little

  Shares(const int64_t* targets, int64_t count, int64_t length, int64_t edge_bytes)
      : targets_(targets), count_(count), least_edges_(tuning::kBytesPerTask / 4 / edge_bytes + kSamples) {
    offered_[0] = {0, length, 0};
  }

  // Waits for a share. False once all the work is done. Call `finish` after each share.
  bool take(Share& share) {
    waiting_.fetch_add(1, std::memory_order_relaxed);
    for (; unfinished_.load(std::memory_order_relaxed) > 0; std::this_thread::yield()) {
      if (offers_.load(std::memory_order_relaxed) == 0) continue;
      const std::lock_guard<std::mutex> held(lock_);
      if (offers_ == 0) continue;
      share = offered_[--offers_];
      waiting_.fetch_sub(1, std::memory_order_relaxed);
      return true;
    }
    return false;
  }

  void finish() { unfinished_.fetch_sub(1, std::memory_order_relaxed); }

  // Gives the upper half of the share's remaining edges to a waiting task, if there is one and it pays.
  void split_on_demand(Share& share) {
    if (waiting_.load(std::memory_order_relaxed) <= offers_.load(std::memory_order_relaxed)) return;
    const int64_t left = count_ - share.next;
    if (left < least_edges_ || share.high - share.low < 2) return;
    int64_t sample[kSamples], size = 0;
    for (int64_t at = 0; at < kSamples; ++at) {
      sample[size] = targets_[share.next + at * (left / kSamples)];
      size += sample[size] >= share.low && sample[size] < share.high;
    }
    if (size < kSamples / kTasks || size * (left / kSamples) < least_edges_ / 2) return;
    std::nth_element(sample, sample + size / 2, sample + size);
    const int64_t middle = std::max(sample[size / 2], share.low + 1);
    const std::lock_guard<std::mutex> held(lock_);
    if (offers_ == kTasks) return;
    unfinished_.fetch_add(1, std::memory_order_relaxed);
    offered_[offers_++] = {middle, share.high, share.next};
    share.high = middle;
  }

 private:
  static constexpr int64_t kSamples = 256;

  const int64_t* const targets_;
  const int64_t count_, least_edges_;
  std::mutex lock_;  // also orders the writes to a target before and after it changes hands
  Share offered_[kTasks];
  std::atomic<int64_t> offers_{1}, unfinished_{1}, waiting_{0};
};

}  // namespace ascend::ASCEND_TARGET
