// The fusion engine as the operators see it. docs/architecture.md describes its parts.
#pragma once

#include <mutex>

#include "core/operator.h"
#include "fusion/code.h"

namespace ascend::fusion {

// A program, ready to run on inputs of certain shapes.
class Plan {
 public:
  explicit Plan(const Region& region);

  void run(Call& call) const;

 private:
  std::vector<Shape> results_;
  Staging staging_;
  std::vector<Code> codes_;  // one for each stage
};

// A node's program, and its plans for the shapes that it has met last.
class Planned : public Prepared {
 public:
  void run(Call& call) const;

 protected:
  virtual void lower(const Call& call, Region& region) const = 0;

  std::vector<size_t> structural_;  // the inputs whose numbers are sizes or bounds, and so decide the plan

 private:
  using Key = std::vector<int64_t>;

  std::shared_ptr<const Plan> plan_for(const Call& call) const;

  mutable std::mutex lock_;
  mutable std::vector<std::pair<Key, std::shared_ptr<const Plan>>> plans_;  // the one that was used last comes first
};

inline AttributeSpec program_attribute() { return {"program", std::string(), true}; }

inline void run_program(const Attributes&, Call& call) { call.prepared<Planned>().run(call); }

}  // namespace ascend::fusion
