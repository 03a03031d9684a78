// What target.h includes before it chooses the instruction set. The build precompiles it.
#pragma once

#include <array>
#include <atomic>
#include <bitset>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <thread>
#include <type_traits>
#include <utility>

#include "core/checks.h"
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
