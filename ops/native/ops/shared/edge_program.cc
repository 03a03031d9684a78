#include "ops/shared/edge_program.h"

#include <sstream>

namespace ascend {
namespace {

constexpr size_t kMostDigits = 9;

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find(separator, start), text.size());
    if (end > start) parts.push_back(text.substr(start, end - start));
  }
  return parts;
}

[[noreturn]] void reject_word(std::string_view word, const char* fault) {
  reject("'" + std::string(word) + "' " + fault);
}

int64_t whole_number(std::string_view word) {
  if (word.empty() || word.size() > kMostDigits || word.find_first_not_of("0123456789") != word.npos) {
    reject_word(word, "is no whole number");
  }
  return std::stoll(std::string(word));
}

float slope_in(std::string_view word) {
  std::istringstream text{std::string(word)};
  text.imbue(std::locale::classic());
  double slope = 0;
  if (!(text >> slope) || !text.eof()) reject_word(word, "is no number");
  return static_cast<float>(slope);
}

void check_length(const std::vector<std::string_view>& words, size_t arguments) {
  if (words.size() != arguments + 1) reject("it takes " + std::to_string(arguments) + " arguments");
}

// The axis, counted within a row.
size_t row_axis(std::string_view word, const Rows& rows) {
  const int64_t axis = whole_number(word);
  check_within("axis", axis, 1, static_cast<int64_t>(rows.sizes.size()));
  return static_cast<size_t>(axis - 1);
}

[[noreturn]] void reject_shapes(const Shape& left, const Shape& right) {
  reject("the shapes " + to_text(left) + " and " + to_text(right) + " do not fit");
}

}  // namespace

EdgeProgram::EdgeProgram(std::string_view text, const Call& call, size_t first)
    : call_(call), first_(first), operand_is_read_(call.inputs.size() - first) {
  for (std::string_view line : split(text, ';')) {
    try {
      const Words words = split(line, ' ');
      steps_.push_back(step(words));
      step_is_table_.push_back(words[0] == "Slice" && is_table(words[1]));
      product(steps_.back().sizes);  // throws if a row is too large to count
      step_is_read_.push_back(false);
    } catch (const Error& error) {
      throw Error(error.fault, "step t" + std::to_string(steps_.size()) + " of the program: " + error.what());
    }
  }
  if (steps_.empty()) reject("the program has no step");
  step_is_read_.back() = true;
  for (const std::vector<bool>* flags : {&operand_is_read_, &step_is_read_}) {
    if (std::count(flags->begin(), flags->end(), false)) reject("the program must read every operand and step");
  }
}

Rows EdgeProgram::step(const Words& words) {
  constexpr std::pair<std::string_view, Action> kActions[] = {
      {"Neg", Action::kNeg}, {"Abs", Action::kAbs}, {"Relu", Action::kRelu}, {"Add", Action::kAdd},
      {"Sub", Action::kSub}, {"Mul", Action::kMul}, {"Div", Action::kDiv}};
  const std::string_view name = words.empty() ? "" : words[0];
  for (const auto& [own_name, action] : kActions) {
    if (name != own_name) continue;
    check_length(words, action >= Action::kAdd ? 2 : 1);
    return action >= Action::kAdd ? arithmetic(action, words[1], words[2]) : plan.mapped(action, rows(words[1]));
  }
  if (name == "Gather") return gather(words);
  if (name == "Clip") return clip(words);
  if (name == "Slice") return slice(words);
  if (name == "Reshape" || name == "Expand") return resize(words);
  if (name == "Concat") return concat(words);
  if (name != "LeakyRelu" && name != "ReduceSum") reject_word(name, "is no operator of edge programs");
  check_length(words, 2);
  const Rows value = rows(words[1]);
  if (name == "LeakyRelu") return plan.mapped(Action::kLeakyRelu, value, slope_in(words[2]));
  if (row_axis(words[2], value) + 1 != value.sizes.size()) reject("only the last axis can be summed");
  return plan.summed(value);
}

Rows EdgeProgram::gather(const Words& words) {
  check_length(words, 2);
  const Rows table = rows(words[1]);
  if (!is_table(words[1])) reject("a table must be an operand, or a slice of one");
  const size_t index = operand(words[2], true);
  if (call_.inputs[index].rank() != 1) reject_word(words[2], "must have rank 1");
  return plan.gathered(table, index, call_.inputs[index].size());
}

Rows EdgeProgram::arithmetic(Action action, std::string_view left_name, std::string_view right_name) {
  const int64_t rank = std::max(rank_of(left_name), rank_of(right_name));
  const Rows left = rows(left_name, rank), right = rows(right_name, rank);
  Shape shape = left.shape();
  const Shape other = right.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) shape[axis] = other[axis];
    if (other[axis] != 1 && other[axis] != shape[axis]) reject_shapes(left.shape(), other);
  }
  return plan.combined(action, left, right, shape[0], {shape.begin() + 1, shape.end()});
}

Rows EdgeProgram::clip(const Words& words) {
  check_length(words, 3);
  Rows value = rows(words[1]);
  for (const auto& [bound, action] : {std::pair(words[2], Action::kMax), std::pair(words[3], Action::kMin)}) {
    if (rank_of(bound) != 0) reject_word(bound, "must have rank 0");
    value = plan.combined(action, rows(bound, 1), value, value.count, value.sizes);
  }
  return value;
}

Rows EdgeProgram::slice(const Words& words) {
  check_length(words, 4);
  const Rows value = rows(words[1]);
  const size_t axis = row_axis(words[2], value);
  const int64_t start = whole_number(words[3]), end = whole_number(words[4]);
  check_within("end", end, start, value.sizes[axis]);
  return value.sliced(axis, start, end);
}

Rows EdgeProgram::resize(const Words& words) {
  if (words.size() < 2) reject("it takes a value");
  const Rows value = rows(words[1]);
  Shape sizes;
  std::transform(words.begin() + 2, words.end(), std::back_inserter(sizes), whole_number);
  if (product(sizes) == 0) reject("a size is 0");
  if (words[0] == "Reshape") {
    if (product(sizes) != value.size()) reject_shapes(value.sizes, sizes);
    return plan.reshaped(value, sizes);
  }
  const auto stretches = [](int64_t own, int64_t wanted) { return own == 1 || own == wanted; };
  if (!std::equal(value.sizes.begin(), value.sizes.end(), sizes.begin(), sizes.end(), stretches)) {
    reject_shapes(value.sizes, sizes);
  }
  return value.expanded(sizes);
}

Rows EdgeProgram::concat(const Words& words) {
  if (words.size() < 3) reject("it takes values and an axis");
  std::vector<Rows> parts;
  for (size_t at = 1; at + 1 < words.size(); ++at) parts.push_back(rows(words[at]));
  const size_t axis = row_axis(words.back(), parts[0]);
  Shape sizes = parts[0].sizes;
  sizes[axis] = 0;
  for (const Rows& part : parts) {
    Shape wanted = parts[0].shape();
    if (part.sizes.size() == sizes.size()) wanted[axis + 1] = part.sizes[axis];
    if (part.shape() != wanted) reject_shapes(parts[0].shape(), part.shape());
    sizes[axis] += part.sizes[axis];
    check_within("the joined size", sizes[axis], 0, kMaxElements);
  }
  return plan.joined(parts, axis, sizes);
}

// Its place among the call's inputs.
size_t EdgeProgram::operand(std::string_view name, bool is_index) {
  const auto number = static_cast<size_t>(whole_number(name.substr(1)));
  if (name[0] != 'x' || number >= operand_is_read_.size()) reject_word(name, "is no operand");
  if ((call_.inputs[first_ + number].type != Type::kFloat32) != is_index) {
    throw Error(Fault::kType, std::string(name) + (is_index ? " must hold integers" : " must hold floats"));
  }
  operand_is_read_[number] = true;
  return first_ + number;
}

// The name must have been read.
bool EdgeProgram::is_table(std::string_view name) const {
  return name[0] == 'x' || step_is_table_[whole_number(name.substr(1))];
}

int64_t EdgeProgram::rank_of(std::string_view name) {
  if (name[0] != 't') return call_.inputs[operand(name, false)].rank();
  return 1 + static_cast<int64_t>(rows(name).sizes.size());
}

// With a `rank`, an operand of a lower one is a single row, which all edges share.
Rows EdgeProgram::rows(std::string_view name, int64_t rank) {
  if (name[0] == 't') {
    const auto number = static_cast<size_t>(whole_number(name.substr(1)));
    if (number >= steps_.size()) reject_word(name, "is no earlier step");
    if (1 + static_cast<int64_t>(steps_[number].sizes.size()) < rank) reject_word(name, "has too low a rank");
    step_is_read_[number] = true;
    return steps_[number];
  }
  const size_t place = operand(name, false);
  Shape shape = call_.inputs[place].shape;
  shape.insert(shape.begin(), std::max<int64_t>(0, rank - call_.inputs[place].rank()), 1);
  if (shape.empty()) reject_word(name, "has too low a rank");
  return plan.operand(place, shape[0], {shape.begin() + 1, shape.end()});
}

EdgeJob EdgeProgram::job(int64_t count, char* out, int64_t out_bytes, const int64_t* targets) {
  EdgeJob job = {plan, {}, count};
  for (const Store& store : plan.stores) {
    Place place = {nullptr, 0, store.width};
    if (store.kind == Store::kOutput) place = {reinterpret_cast<float*>(out), out_bytes, store.width, targets};
    if (store.kind == Store::kOperand) {
      const Tensor& tensor = call_.inputs[store.operand];
      place = {reinterpret_cast<float*>(const_cast<char*>(tensor.data)), tensor.bytes(), store.width};
      if (store.index) {
        const Tensor& index = call_.inputs[*store.index];
        place.positions = positions_.emplace_back(index, tensor.shape[0]).data();
        // One picked row serves every edge.
        if (index.size() == 1) place = {place.data + place.positions[0] * store.width, tensor.bytes(), 0};
      }
    }
    job.places.push_back(place);
  }
  return job;
}

}  // namespace ascend
