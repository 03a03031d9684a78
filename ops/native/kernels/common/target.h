// Opens the part of a file that is compiled once per instruction set. Include it first, and end with end_target.h.
//
// The instruction set comes from a pragma, not a compiler flag: the standard library's inline functions, included
// before it, then stay portable, and the linker cannot hand an AVX2 copy of one to a processor without AVX2.
// A build may join several such files into one, so this header opens the part each time that it is included.
#include <array>
#include <atomic>
#include <bitset>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <thread>
#include <type_traits>
#include <utility>

#include "core/checks.h"
#include "kernels/common/thresholds.h"
#include "kernels/kernels.h"

#if defined(ASCEND_TARGET_avx2)
#include <immintrin.h>
#if defined(__clang__) && defined(_MSC_VER)
// Before version 19, clang-cl's immintrin.h leaves out what no flag has turned on. Each of these needs those above it.
// clang-format off
#include <smmintrin.h>
#include <avxintrin.h>
#include <avx2intrin.h>
// clang-format on
#endif
#endif

#if defined(ASCEND_TARGET_avx2)
#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2"))), apply_to = function)
#elif defined(__GNUC__)
#pragma GCC push_options
#pragma GCC target("avx2")
#endif
#endif

// clang-cl has GNU's vector types and builtins too. MSVC has none, but takes any intrinsic without a flag or a pragma.
// ASCEND_WITHOUT_GNU gives other compilers MSVC's code, to test it.
#if (defined(__GNUC__) || defined(__clang__)) && !defined(ASCEND_WITHOUT_GNU)
#define ASCEND_GNU
#define ASCEND_INLINE inline __attribute__((always_inline))
#define ASCEND_INLINE_LAMBDA __attribute__((always_inline))
#define ASCEND_NOINLINE __attribute__((noinline))
#define ASCEND_LIKELY(condition) __builtin_expect(!!(condition), 1)
#elif defined(_MSC_VER)
#define ASCEND_INLINE __forceinline
#define ASCEND_INLINE_LAMBDA
#define ASCEND_NOINLINE __declspec(noinline)
#define ASCEND_LIKELY(condition) (condition)
#else
#define ASCEND_INLINE inline
#define ASCEND_INLINE_LAMBDA
#define ASCEND_NOINLINE
#define ASCEND_LIKELY(condition) (condition)
#endif

#include "kernels/common/memory.h"
#include "kernels/common/tasks.h"
#include "kernels/common/indices.h"
