#include "fusion/program.h"

#include "fusion/words.h"
#include "kernels/kernels.h"

namespace ascend::fusion {
namespace {

bool is_list(std::string_view word) { return word.size() >= 2 && word.front() == '[' && word.back() == ']'; }

Dims numbers_in(std::string_view word) {
  if (!is_list(word)) return {whole_number(word)};
  Dims numbers;
  for (std::string_view each : split(word.substr(1, word.size() - 2), ',')) numbers.push_back(whole_number(each));
  return numbers;
}

Setting parse_setting(const StepKind& kind, std::string_view word) {
  const size_t sign = word.find('=');
  const std::string_view name = word.substr(0, sign), text = word.substr(sign + 1);
  const Words known = split(kind.settings, ' ');
  if (!std::count(known.begin(), known.end(), name)) reject_word(name, "is no setting of this operator");
  if (name == "alpha") real_number(text);
  if (name == "reduction") update_named(text);
  if (name == "mode" && text != "DCR" && text != "CRD") reject_word(text, "is no mode");
  const bool is_text = name == "alpha" || name == "reduction" || name == "mode";
  const Dims numbers = is_text ? Dims{} : name == "perm" ? numbers_in(text) : Dims{whole_number(text)};
  return {std::string(name), std::string(text), numbers};
}

}  // namespace

Program::Program(std::string text, const Host& host) {
  std::replace_if(
      text.begin(), text.end(), [](char each) { return each == '\n' || each == '\r' || each == '\t'; }, ' ');
  const Words lines = split(text, ';');
  const Words ending = lines.empty() ? Words{} : split(lines.back(), ' ');
  if (ending.size() < 2 || ending[0] != "Return") reject("the program must end with Return and its results");
  for (size_t at = 0; at + 1 < lines.size(); ++at) {
    steps_.push_back(in_step(at, [&] { return parse_step(split(lines[at], ' ')); }));
    borrow_for(steps_.back(), host);
  }
  for (size_t at = 1; at < ending.size(); ++at) {
    const Read read = parse_read(ending[at]);
    if (read.kind != Read::kStep) reject_word(ending[at], "is no earlier step");
    results_.push_back(read.numbers[0]);
  }
  if (const size_t outputs = host.output_count(); outputs != results_.size()) {
    reject("Return lists " + std::to_string(results_.size()) + " of the steps, but the node's outputs are " +
           std::to_string(outputs));
  }
  if (last_input_ >= host.input_count()) reject("the program reads more operands than the node has");
}

Read Program::parse_read(std::string_view word) {
  if (word == "-") return {Read::kNothing, {}};
  if (word[0] != 'x' && word[0] != 't') return {is_list(word) ? Read::kList : Read::kNumber, numbers_in(word)};
  const int64_t number = whole_number(word.substr(1));
  if (word[0] == 't' && static_cast<uint64_t>(number) >= steps_.size()) reject_word(word, "is no earlier step");
  if (number < 0 || number > INT32_MAX) reject_word(word, "is no operand");
  if (word[0] == 't') return {Read::kStep, {number}};
  const int64_t input = number + 1;  // the operands follow `like`
  last_input_ = std::max<size_t>(last_input_, input);
  return {Read::kOperand, {input}};
}

Step Program::parse_step(const Words& words) {
  Step step = {step_kind(words.empty() ? "" : words[0]), {}, {}};
  if (!step.kind) reject_word(words.empty() ? "" : words[0], "is no operator of programs");
  for (size_t at = 1; at < words.size(); ++at) {
    if (words[at].find('=') != words[at].npos) {
      step.settings.push_back(parse_setting(*step.kind, words[at]));
      continue;
    }
    const size_t place = step.reads.size();
    const Read& read = step.reads.emplace_back(parse_read(words[at]));
    if (place >= 32 || !(step.kind->structural >> place & 1)) continue;
    if (read.kind == Read::kStep || read.kind == Read::kNumber) reject_word(words[at], "must be an operand or a list");
    if (read.kind == Read::kOperand) structural_.push_back(read.numbers[0]);
  }
  if (step.reads.size() < step.kind->least_reads || step.reads.size() > step.kind->most_reads) {
    reject(std::string(step.kind->name) + " has too " + (step.reads.size() < step.kind->least_reads ? "few" : "many") +
           " values");
  }
  const auto is_type = [](const Setting& each) { return each.name == "to"; };
  const bool makes_a_type = words[0] == "Cast" || words[0] == "ConstantOfShape";
  if (makes_a_type && std::none_of(step.settings.begin(), step.settings.end(), is_type))
    reject_word("to", "is missing");
  return step;
}

// The types are known only in a run, so a sum borrows a kernel for each that it may meet.
void Program::borrow_for(const Step& step, const Host& host) {
  const std::string name = step.kind->name;
  const auto borrow = [&](const HostOperator& wanted) {
    std::unique_ptr<HostKernel>& kernel = kernels_[{name, wanted.type}];
    if (!kernel) kernel = host.borrow(wanted);
  };
  if (name == "Exp" || name == "Sigmoid" || name == "Tanh" || name == "Erf")
    borrow({name.c_str(), 13, Type::kFloat32, 1});
  if (name != "ReduceSum") return;
  for (Type type : {Type::kFloat32, Type::kInt32, Type::kInt64})
    borrow({"ReduceSum", 13, type, 2, {{"keepdims", int64_t{1}}}});
}

const HostKernel* Program::kernel(const std::string& name, Type type) const {
  const auto found = kernels_.find({name, type});
  return found == kernels_.end() ? nullptr : found->second.get();
}

void Program::lower(const Call& call, Region& region) const {
  std::vector<Id> ids;
  region.values.reserve(2 * steps_.size() + call.inputs.size());
  for (const Step& step : steps_) {
    ids.push_back(in_step(ids.size(), [&] { return step.kind->lower({*this, step, call, ids, region}); }));
  }
  for (size_t step : results_) {
    if (region.type(ids[step]) != call.inputs[0].type) {
      throw Error(Fault::kType, "every result must have the type of the input like");
    }
    region.add_result(ids[step]);
  }
}

Id Lowering::value(size_t read) const {
  if (!has(read) || step.reads[read].kind == Read::kList) reject("it needs a tensor as value " + std::to_string(read));
  const int64_t number = step.reads[read].numbers[0];
  if (step.reads[read].kind == Read::kNumber) return region.constant_bits(Type::kInt64, number);
  return step.reads[read].kind == Read::kOperand ? region.operand(number) : earlier_[number];
}

Dims Lowering::numbers(size_t read) const {
  if (!has(read)) reject("it needs numbers as value " + std::to_string(read));
  if (step.reads[read].kind != Read::kOperand) return step.reads[read].numbers;
  const Tensor& tensor = call_.inputs[step.reads[read].numbers[0]];
  check_index_rank("a list of sizes", tensor);
  return Dims(kernels().widened(tensor, 0));
}

const Setting* Lowering::setting(std::string_view name) const {
  const auto is_named = [&](const Setting& each) { return each.name == name; };
  const auto found = std::find_if(step.settings.begin(), step.settings.end(), is_named);
  return found == step.settings.end() ? nullptr : &*found;
}

int64_t Lowering::number(std::string_view name, int64_t fallback) const {
  const Setting* found = setting(name);
  return found ? found->numbers[0] : fallback;
}

std::string Lowering::word(std::string_view name, const char* fallback) const {
  const Setting* found = setting(name);
  return found ? found->text : fallback;
}

}  // namespace ascend::fusion
