// A stable counting sort. Include after target.h.
#pragma once

namespace ascend::ASCEND_TARGET {

// Entries are numbered in 32 bits, which halves the sort's traffic.
constexpr int64_t kMaxSorted = UINT32_MAX - 2;

// Calls place(entry, rank) for each entry below `count`. The ranks of those with key_of(entry) == k are
// [starts[k], starts[k + 1]), where `starts` is the result.
template <class KeyOf, class Place>
std::vector<uint32_t> sort_by_key(int64_t count, int64_t keys, KeyOf key_of, Place place) {
  std::vector<uint32_t> starts(keys + 2);
  uint32_t* const slots = starts.data();
  for (int64_t entry = 0; entry < count; ++entry) ++slots[key_of(entry) + 2];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (int64_t entry = 0; entry < count; ++entry) place(entry, slots[key_of(entry) + 1]++);
  return starts;
}

}  // namespace ascend::ASCEND_TARGET
