// For operators that try their own formulas against the host's kernel, and borrow that where none gives its bits.
#pragma once

#include <cmath>
#include <mutex>

#include "core/operator.h"
#include "core/strategy.h"

namespace ascend {

// The name under which tests see, or ask for, the borrowed kernel.
inline constexpr char kHostStrategy[] = "host";

inline bool host_is_preferred() {
  const Preference wanted = preference();
  return wanted.name && !wanted.avoid && std::string_view(wanted.name) == kHostStrategy;
}

template <class Job>
std::vector<const char*> with_host(const Strategies<Job>& own) {
  std::vector<const char*> names = own.names();
  names.push_back(kHostStrategy);
  return names;
}

// The outcome of a trial, which is held in a node's first run: a host lends no kernel outside a run.
template <class Outcome>
class Trial {
 public:
  template <class Hold>
  const Outcome& outcome(Hold hold) const {
    const std::lock_guard<std::mutex> held(lock_);
    if (!outcome_) outcome_ = hold();
    return *outcome_;
  }

 private:
  mutable std::mutex lock_;
  mutable std::optional<Outcome> outcome_;
};

struct TrialTensor {
  explicit TrialTensor(Shape sizes) : shape(std::move(sizes)), floats(product(shape)) {}

  // The numbers lie in [-bound, bound) and use all their bits, so that any other rounding shows.
  TrialTensor(Shape sizes, float bound, uint32_t seed) : TrialTensor(std::move(sizes)) {
    for (float& each : floats) {
      seed = seed * 1664525 + 1013904223;
      each = static_cast<float>(seed / 0x1p31 - 1) * bound;
    }
  }

  operator Tensor() const { return {reinterpret_cast<const char*>(floats.data()), Type::kFloat32, shape}; }

  // Every NaN equals every other.
  bool operator==(const TrialTensor& other) const {
    return std::equal(floats.begin(), floats.end(), other.floats.begin(), [](float a, float b) {
      return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
    });
  }

  Shape shape;
  std::vector<float> floats;
};

inline const float* floats_of(const Tensor& tensor) { return reinterpret_cast<const float*>(tensor.data); }
inline float* floats_to_write(const Tensor& tensor) { return const_cast<float*>(floats_of(tensor)); }

inline std::function<char*(int64_t)> scratch_of(Call& call) {
  return [&call](int64_t bytes) { return call.scratch(bytes); };
}

}  // namespace ascend
