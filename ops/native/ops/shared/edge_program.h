// Reads the text of an edge program, which docs/operators.md defines, and checks it against a call's inputs.
#pragma once

#include <deque>

#include "ops/shared/indices.h"

namespace ascend {

class EdgeProgram {
 public:
  // The operands are the call's inputs from `first` on.
  EdgeProgram(std::string_view text, const Call& call, size_t first);

  const Rows& result() const { return steps_.back(); }

  // Checks every index, and finds the stores' memory. A reduction gives the checked position of each edge's target.
  EdgeJob job(int64_t count, char* out, int64_t out_bytes, const int64_t* targets = nullptr);

  PassList plan;

 private:
  using Words = std::vector<std::string_view>;

  Rows step(const Words& words);
  Rows gather(const Words& words);
  Rows arithmetic(Action action, std::string_view left, std::string_view right);
  Rows clip(const Words& words);
  Rows slice(const Words& words);
  Rows resize(const Words& words);
  Rows concat(const Words& words);

  size_t operand(std::string_view name, bool is_index);
  Rows rows(std::string_view name, int64_t rank = 0);
  bool is_table(std::string_view name) const;
  int64_t rank_of(std::string_view name);

  const Call& call_;
  const size_t first_;
  std::vector<Rows> steps_;
  std::vector<bool> operand_is_read_, step_is_read_, step_is_table_;
  std::deque<Positions> positions_;
};

inline InputSpec edge_operands() {
  return {"operands", {Type::kFloat32, Type::kInt64, Type::kInt32}, /*optional=*/false, /*variadic=*/true};
}

inline AttributeSpec program_attribute() { return {"program", std::string(), true}; }

// A function has one body, so each program of a model needs a name of its own.
constexpr int kProgramNames = 32;

}  // namespace ascend
