// Opens the part of a file that is compiled once per instruction set. Include it last, and end with end_target.h.
//
// The instruction set comes from a pragma, not a compiler flag: the standard library's inline functions, included
// before it, then stay portable, and the linker cannot hand an AVX2 copy of one to a processor without AVX2.
#pragma once

#include <array>
#include <atomic>
#include <cstring>
#include <functional>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <thread>
#include <type_traits>
#include <utility>

#include "core/jobs.h"

#if defined(ASCEND_TARGET_avx2)
#include <immintrin.h>
#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2")
#endif
#endif

#if defined(__GNUC__)
#define ASCEND_INLINE inline __attribute__((always_inline))
#define ASCEND_INLINE_LAMBDA __attribute__((always_inline))
#define ASCEND_NOINLINE __attribute__((noinline))
#define ASCEND_LIKELY(condition) __builtin_expect(!!(condition), 1)
#else
#define ASCEND_INLINE inline
#define ASCEND_INLINE_LAMBDA
#define ASCEND_NOINLINE
#define ASCEND_LIKELY(condition) (condition)
#endif

namespace ascend::ASCEND_TARGET {

Extent extent(const RawIndices&);
bool one_hot(const OneHotJob&, const Pool&);
bool gather(const GatherJob&, const Pool&);
void index_fill(const Scatter&, uint64_t value, const Pool&);
void index_copy(const Scatter&, const char* source, const Pool&);
void index_reduce(const ReduceJob&, const Pool&);
void strided_fill(const StridedFillJob&);

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/memory.h"
#include "kernels/common/tasks.h"
