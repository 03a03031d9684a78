// For slices of a few bytes, where many rows share their indices. Include after target.h.
//
// A band of rows is transposed into columns of one vector each, so that one index moves a slice of every row.
#pragma once

namespace ascend::ASCEND_TARGET {

struct alignas(kVectorBytes) Column {
  ASCEND_INLINE void assign(const Column& other) {
    if constexpr (kVectorBytes == kChunk) return store(bytes, load(other.bytes));
    *this = other;
  }

  char bytes[kVectorBytes];
};

// What a scatter does to each band.
struct ColumnUpdate {
  const char* source;
  int64_t source_length;
  int64_t saving;  // about the cycles that an update of one row costs without bands
  std::function<void(Column* targets, const Column* sources)> apply;
};

// Whether every index was in range; or nothing, where bands would not pay.
std::optional<bool> gather_in_bands(const GatherJob& job, int64_t rows, const Pool& pool);

// False where bands would not pay.
bool scattered_in_bands(const Scatter& job, const ColumnUpdate& update, const Pool& pool);

}  // namespace ascend::ASCEND_TARGET
