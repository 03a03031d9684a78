#include "fusion/plan.h"

#include "fusion/execution.h"
#include "kernels/kernels.h"

namespace ascend::fusion {

Plan::Plan(const Region& region) : results_(region.results), staging_(staged(region)) {
  for (Stage& stage : staging_.stages) {
    codes_.push_back(code_for(region, stage));
    stage.members = {};
  }
}

void Plan::run(Call& call) const {
  std::vector<char*> results, memories;
  for (const Shape& shape : results_) results.push_back(call.output(shape, results.size()));
  memories.reserve(staging_.memories.size());
  for (const Memory& memory : staging_.memories) {
    const char* address = reinterpret_cast<const char*>(&memory.number);
    if (memory.kind == Memory::kOperand) address = call.inputs[memory.number].data;
    if (memory.kind == Memory::kResult) address = results[memory.number];
    if (memory.kind == Memory::kTemporary) address = call.scratch(memory.number);
    memories.push_back(const_cast<char*>(address));
  }
  for (size_t at = 0; at < codes_.size(); ++at) execute(staging_.stages[at], codes_[at], memories, call);
}

void Planned::run(Call& call) const { plan_for(call)->run(call); }

std::shared_ptr<const Plan> Planned::plan_for(const Call& call) const {
  constexpr size_t kMostPlans = 8;
  Key key;
  key.reserve(8 * call.inputs.size());
  for (const Tensor& input : call.inputs) {
    key.insert(key.end(), {static_cast<int64_t>(input.type), input.rank()});
    key.insert(key.end(), input.shape.begin(), input.shape.end());
  }
  for (size_t place : structural_) {
    const Tensor& input = call.inputs[place];
    if (input.type != Type::kInt64 && input.type != Type::kInt32) throw Error(Fault::kType, "sizes must be integers");
    const std::vector<int64_t> numbers = kernels().widened(input, 0);
    key.insert(key.end(), numbers.begin(), numbers.end());
  }
  {
    const std::lock_guard<std::mutex> held(lock_);
    const auto found = std::find_if(plans_.begin(), plans_.end(), [&](const auto& each) { return each.first == key; });
    if (found != plans_.end()) {
      std::rotate(plans_.begin(), found, found + 1);
      return plans_[0].second;
    }
  }
  Region region(call.inputs);
  lower(call, region);
  const auto plan = std::make_shared<const Plan>(region);
  const std::lock_guard<std::mutex> held(lock_);
  if (plans_.size() == kMostPlans) plans_.pop_back();
  plans_.emplace(plans_.begin(), std::move(key), plan);
  return plan;
}

}  // namespace ascend::fusion
