// The runtime that a node lives in, as an operator sees it when the session starts.
//
// An operator that needs the runtime's own arithmetic borrows its kernel, and so has its bits on every release and
// processor. docs/extending.md describes this.
#pragma once

#include <memory>
#include <variant>

#include "core/checks.h"

namespace ascend {

using AttributeValue = std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>>;

class Call;

// An operator of the host's that has one output.
struct HostOperator {
  const char* name;
  int version;  // an opset in which the operator changed, and not just any that has it
  Type type;
  size_t input_count;
  std::vector<std::pair<const char*, AttributeValue>> attributes = {};  // no lists; it has no defaults
  const char* domain = "";
  std::vector<std::pair<const char*, Type>> constraints = {{"T", type}};  // exactly those that its kernel has
};

class HostKernel {
 public:
  virtual ~HostKernel() = default;

  // The tensors may lie in any memory. The kernel writes `output`, which must have exactly the result's shape.
  // It uses the call's threads if the work is large, so a task of those threads may give it only small work.
  virtual void run(const Call& call, const std::vector<Tensor>& inputs, const Tensor& output) const = 0;
};

class Host {
 public:
  virtual ~Host() = default;

  virtual std::unique_ptr<HostKernel> borrow(const HostOperator& wanted) const = 0;

  // Of the node.
  virtual size_t input_count() const = 0;
  virtual size_t output_count() const = 0;

  // Whether the node has this input, and the host computes it in each run instead of holding it as a constant.
  virtual bool is_computed(size_t input) const = 0;
};

// What an operator makes once for a node, and uses in each of its runs.
struct Prepared {
  virtual ~Prepared() = default;
};

}  // namespace ascend
