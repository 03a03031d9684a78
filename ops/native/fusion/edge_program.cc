#include "fusion/edge_program.h"

#include <set>

#include "fusion/words.h"

namespace ascend::fusion {
namespace {

class EdgeReader {
 public:
  // The operands are the call's inputs from `first` on.
  EdgeReader(const Call& call, size_t first, Region& region) : call_(call), first_(first), region_(region) {}

  Id read(std::string_view text) {
    for (std::string_view line : split(text, ';')) {
      const Words words = split(line, ' ');
      steps_.push_back(in_step(steps_.size(), [&] { return step(words); }));
      if (words[0] == "Slice" && is_table(words[1])) tables_.insert("t" + std::to_string(steps_.size() - 1));
    }
    if (steps_.empty()) reject("the program has no step");
    if (read_.size() + 1 != steps_.size() + call_.inputs.size() - first_) {
      reject("the program must read every operand and step");
    }
    return steps_.back();
  }

 private:
  bool is_table(std::string_view name) const { return name[0] == 'x' || tables_.count(name); }

  Id named(std::string_view name, bool is_index = false) {
    const auto number = static_cast<size_t>(whole_number(name.substr(1)));
    if (name[0] == 't' && number >= steps_.size()) reject_word(name, "is no earlier step");
    if (name[0] != 't' && (name[0] != 'x' || number >= call_.inputs.size() - first_))
      reject_word(name, "is no operand");
    const Id id = name[0] == 't' ? steps_[number] : region_.operand(first_ + number);
    if ((region_.type(id) != Type::kFloat32) != is_index) {
      throw Error(Fault::kType, std::string(name) + (is_index ? " must hold integers" : " must hold floats"));
    }
    read_.emplace(name[0], number);
    return id;
  }

  // A value with an axis of edges.
  Id rows(std::string_view name) {
    const Id id = named(name);
    if (region_.rank(id) == 0) reject_word(name, "has too low a rank");
    return id;
  }

  int row_axis(std::string_view word, Id value) const {
    check_within("axis", whole_number(word), 1, region_.rank(value) - 1);
    return static_cast<int>(whole_number(word));
  }

  Id step(const Words& words) {
    const std::string_view name = words.empty() ? "" : words[0];
    const auto is = [&](std::string_view wanted, size_t arguments) {
      if (name == wanted && words.size() != arguments + 1)
        reject("it takes " + std::to_string(arguments) + " arguments");
      return name == wanted;
    };
    const auto of_two = [&](Operation operation) { return region_.map(operation, {named(words[1]), named(words[2])}); };
    const auto with_number = [&](Operation operation, float number) {
      return region_.map(operation, {rows(words[1]), region_.constant(Type::kFloat32, number)});
    };
    if (is("Add", 2)) return of_two(Operation::kAdd);
    if (is("Sub", 2)) return of_two(Operation::kSub);
    if (is("Mul", 2)) return of_two(Operation::kMul);
    if (is("Div", 2)) return of_two(Operation::kDiv);
    if (is("Neg", 1)) return region_.map(Operation::kNeg, {rows(words[1])});
    if (is("Abs", 1)) return region_.map(Operation::kAbs, {rows(words[1])});
    if (is("Relu", 1)) return with_number(Operation::kAtLeast, 0);
    if (is("LeakyRelu", 2)) return with_number(Operation::kLeakyRelu, real_number(words[2]));
    if (is("Clip", 3)) return region_.map(Operation::kAtMost, {of_two(Operation::kAtLeast), named(words[3])});
    if (is("Gather", 2)) return gathered(words);
    if (is("Slice", 4)) return sliced(words);
    if (is("ReduceSum", 2)) return summed(words);
    if (name != "Reshape" && name != "Expand" && name != "Concat") reject_word(name, "is no operator of edge programs");
    if (words.size() < (name == "Concat" ? 3u : 2u)) reject("it takes more arguments");
    return name == "Concat" ? joined(words) : resized(words);
  }

  Id gathered(const Words& words) {
    const Id table = rows(words[1]), index = named(words[2], true);
    if (!is_table(words[1])) reject("a table must be an operand, or a slice of one");
    if (region_.rank(index) != 1) reject_word(words[2], "must have rank 1");
    return region_.gather(region_.by_slices(table, index, 0));
  }

  Id sliced(const Words& words) {
    const Id value = rows(words[1]);
    const int axis = row_axis(words[2], value);
    const int64_t start = whole_number(words[3]), end = whole_number(words[4]);
    check_within("start", start, 0, INT64_MAX);
    check_within("end", end, start, region_.shape(value)[axis]);
    return region_.sliced(value, axis, start, end - start);
  }

  Id summed(const Words& words) {
    const Id value = rows(words[1]);
    const Dims shape = region_.shape(value);
    if (row_axis(words[2], value) + 1 != shape.size()) reject("only the last axis can be summed");
    return region_.reshaped(region_.sum_in_lanes(value), {shape.begin(), shape.end() - 1});
  }

  Id joined(const Words& words) {
    std::vector<Id> parts;
    for (size_t at = 1; at + 1 < words.size(); ++at) parts.push_back(rows(words[at]));
    return region_.joined(parts, row_axis(words.back(), parts[0]));
  }

  Id resized(const Words& words) {
    const Id value = rows(words[1]);
    Dims shape = {region_.shape(value)[0]};
    for (size_t at = 2; at < words.size(); ++at) {
      shape.push_back(whole_number(words[at]));
      if (shape.back() == 0) reject("a size is 0");
    }
    if (words[0] == "Reshape") return region_.reshaped(value, shape);
    const Id wider = region_.expanded(value, shape);
    if (region_.rank(value) != shape.size() || region_.shape(wider) != shape)
      reject_shapes(region_.shape(value), shape);
    return wider;
  }

  const Call& call_;
  const size_t first_;
  Region& region_;
  std::vector<Id> steps_;
  std::set<std::pair<char, size_t>> read_;
  std::set<std::string, std::less<>> tables_;
};

class EdgeProgram : public Planned {
 public:
  EdgeProgram(const Attributes& attributes, bool scatters) : text_(attributes.get<std::string>("program")) {
    if (!scatters) return;
    update_ = update_named(attributes.get<std::string>("reduction"));
    broadcasts_ = attributes.get("broadcast");
  }

 private:
  void lower(const Call& call, Region& region) const override {
    const Id result = EdgeReader(call, update_ ? 2 : 0, region).read(text_);
    if (!update_) return region.add_result(result);
    if (call.inputs[0].rank() == 0) reject("data must have an axis");
    check_index_rank("index", call.inputs[1]);
    const Id data = region.operand(0), index = region.reshaped(region.operand(1), {call.inputs[1].size()});
    const Addressing addressing = region.by_slices(data, index, 0);
    Dims wanted = addressing.shape;
    if (broadcasts_) wanted[0] = 1;
    if (region.shape(result) != wanted) {
      reject("the program gives shape " + to_text(as_shape(region.shape(result))) + ", but data needs " +
             to_text(as_shape(wanted)));
    }
    region.add_result(region.scatter(addressing, region.expanded(result, addressing.shape), *update_));
  }

  const std::string text_;
  std::optional<Update> update_;
  bool broadcasts_ = false;
};

}  // namespace

std::unique_ptr<Prepared> edge_program(const Attributes& attributes, bool scatters) {
  return std::make_unique<EdgeProgram>(attributes, scatters);
}

}  // namespace ascend::fusion
