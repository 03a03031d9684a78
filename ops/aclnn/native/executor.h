// A planned call, and the rules of CANN's second phase.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string_view>

#include "core/strided_array.h"

namespace ascend {

struct CallPlan {
  using Stages = std::vector<std::optional<StridedArray>>;

  const char* call;
  std::vector<StridedArray> tensors;
  Stages staged;                            // the tensors that need a dense twin in the workspace
  std::function<void(const Stages&)> work;  // gets those twins
};

struct Workspace {
  char* data;
  int64_t claimed_size;  // what the caller says
  int64_t real_size;     // as far as it is known
};

class Executor {
 public:
  explicit Executor(CallPlan plan) : plan_(std::move(plan)) {}

  int64_t workspace_size() const;
  void make_repeatable();

  // Accepts one launch, for `run` to carry out. A launch that is refused does not use the executor up.
  // Returns whether there may be another.
  bool claim(std::string_view call, const Workspace& workspace);
  void run(char* workspace) const;

 private:
  void check_not_spent() const;

  const CallPlan plan_;
  std::mutex mutex_;
  bool repeatable_ = false, spent_ = false;
};

}  // namespace ascend
