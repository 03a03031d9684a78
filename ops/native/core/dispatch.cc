// What is settled once for this processor.
#include <atomic>
#include <cstdlib>
#include <cstring>

#include "core/operator.h"
#include "core/system.h"
#include "kernels/common/thresholds.h"
#include "kernels/kernels.h"

namespace ascend {

namespace portable {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}

// CMake lists the files in ops/, of which each NAME.cc defines NAME_operator().
#define ASCEND_OPERATOR(name) Operator name##_operator();
#include "operator_list.h"
#undef ASCEND_OPERATOR

namespace {

std::vector<Operator> make_operators() {
  std::vector<Operator> table;
#define ASCEND_OPERATOR(name) table.push_back(name##_operator());
#include "operator_list.h"
  return table;
}

const Kernels& choose_kernels() {
  std::vector<const Kernels*> usable = {&portable::kKernels};
#if defined(ASCEND_HAS_AVX2)
  if (has_avx2()) usable.push_back(&avx2::kKernels);
#endif
  const char* wanted = std::getenv("ASCEND_ONNX_ISA");
  if (!wanted || !*wanted) return *usable.back();
  std::string names;
  for (const Kernels* candidate : usable) {
    if (std::strcmp(wanted, candidate->instruction_set) == 0) return *candidate;
    names += std::string(" ") + candidate->instruction_set;
  }
  throw Error(Fault::kValue, std::string("ASCEND_ONNX_ISA is '") + wanted + "', but this machine has only:" + names);
}

int64_t choose_streaming_threshold() {
  if (const char* bytes = std::getenv("ASCEND_ONNX_STREAM_BYTES")) return std::strtoll(bytes, nullptr, 10);
  const int64_t cache = level_3_cache_bytes();
  return std::clamp<int64_t>(cache / 4 * 3, tuning::kLeastStreamedBytes, tuning::kMostCachedBytes);
}

std::atomic<const char*> preferred{nullptr};
std::atomic<bool> avoided{false};

}  // namespace

const Kernels& kernels() {
  static const Kernels& chosen = choose_kernels();
  return chosen;
}

const std::vector<Operator>& operators() {
  // Never freed: a session may still be running while the process exits.
  static const auto* table = new std::vector<Operator>(make_operators());
  return *table;
}

Preference preference() { return {preferred, avoided}; }

void set_preference(Preference wanted) {
  preferred = wanted.name;
  avoided = wanted.avoid;
}

const char*& last_strategy() {
  thread_local const char* name = "";
  return name;
}

int64_t streaming_threshold() {
  static const int64_t bytes = choose_streaming_threshold();
  return bytes;
}

}  // namespace ascend
