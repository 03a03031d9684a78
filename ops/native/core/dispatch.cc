// Picks the kernels and cache settings for this processor, once.
#include <cstdlib>
#include <cstring>

#if defined(__linux__)
#include <unistd.h>
#endif

#include "core/jobs.h"

namespace ascend {

namespace portable {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}

namespace {

const Kernels& choose_kernels() {
  std::vector<const Kernels*> usable = {&portable::kKernels};
#if defined(ASCEND_HAS_AVX2)
  if (__builtin_cpu_supports("avx2")) usable.push_back(&avx2::kKernels);
#endif
  const char* wanted = std::getenv("ASCEND_ONNX_ISA");
  if (!wanted || !*wanted) return *usable.back();
  std::string names;
  for (const Kernels* candidate : usable) {
    if (std::strcmp(wanted, candidate->name) == 0) return *candidate;
    names += std::string(" ") + candidate->name;
  }
  throw Error(Fault::kValue, std::string("ASCEND_ONNX_ISA is '") + wanted + "', but this machine has only:" + names);
}

int64_t choose_streaming_threshold() {
  if (const char* bytes = std::getenv("ASCEND_ONNX_STREAM_BYTES")) return std::strtoll(bytes, nullptr, 10);
  int64_t cache = 0;
#if defined(_SC_LEVEL3_CACHE_SIZE)
  cache = sysconf(_SC_LEVEL3_CACHE_SIZE);
#endif
  // A server's last-level cache is shared by many cores, so one kernel cannot count on all of it.
  constexpr int64_t kMegabyte = 1 << 20;
  return std::clamp<int64_t>(cache / 4 * 3, 8 * kMegabyte, 24 * kMegabyte);
}

}  // namespace

const Kernels& kernels() {
  static const Kernels& chosen = choose_kernels();
  return chosen;
}

int64_t streaming_threshold() {
  static const int64_t bytes = choose_streaming_threshold();
  return bytes;
}

}  // namespace ascend
