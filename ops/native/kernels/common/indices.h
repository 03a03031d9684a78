// Reading indices. Part of target.h.
#pragma once

namespace ascend::ASCEND_TARGET {

// Calls `body` with the indices as a typed pointer.
template <class Body>
ASCEND_INLINE auto with_indices(const RawIndices& indices, Body body) {
  if (indices.wide) return body(reinterpret_cast<const int64_t*>(indices.data));
  return body(reinterpret_cast<const int32_t*>(indices.data));
}

// The index counted from the start, given `wrap` = the length or 0. One that is out of range stays so, as unsigned.
ASCEND_INLINE uint64_t position_of(int64_t index, int64_t wrap) {
  return static_cast<uint64_t>(index) + static_cast<uint64_t>((index >> 63) & wrap);
}

// Whether each index is one more than the last.
template <class Index>
bool consecutive(const Index* indices, int64_t count) {
  for (int64_t at = 1; at < count; ++at) {
    if (static_cast<uint64_t>(indices[at]) != static_cast<uint64_t>(indices[0]) + at) return false;
  }
  return true;
}

}  // namespace ascend::ASCEND_TARGET
