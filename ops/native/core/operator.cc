#include "core/operator.h"

#include <cstring>
#include <sstream>

#include "core/checks.h"

namespace ascend {
namespace {

template <class T>
void write(std::ostream& out, const T& value) {
  out << value;
}

void write(std::ostream& out, const std::string& text) { out << '"' << text << '"'; }

template <class T>
void write(std::ostream& out, const std::vector<T>& list) {
  out << '[';
  for (const T& each : list) out << (&each == list.data() ? "" : ", ") << each;
  out << ']';
}

void check_attribute(const AttributeSpec& spec, const AttributeValue& value) {
  if (value.index() != spec.fallback.index()) reject(std::string("attribute ") + spec.name + " is malformed");
  if (spec.choices.empty() || std::count(spec.choices.begin(), spec.choices.end(), value)) return;
  std::string choices;
  for (const AttributeValue& each : spec.choices) choices += (choices.empty() ? "" : ", ") + to_text(each);
  reject(std::string("attribute ") + spec.name + " is " + to_text(value) + ", and must be one of " + choices);
}

void check_type(const char* name, Type type, const std::vector<Type>& allowed) {
  if (!std::count(allowed.begin(), allowed.end(), type)) {
    throw Error(Fault::kType, std::string(name) + " cannot have ONNX type " + std::to_string(static_cast<int>(type)));
  }
}

bool overlaps(const Tensor& tensor, const char* out, int64_t out_bytes) {
  const auto first = reinterpret_cast<uintptr_t>(tensor.data), out_first = reinterpret_cast<uintptr_t>(out);
  return first < out_first ? out_first < first + tensor.bytes() : first < out_first + out_bytes;
}

}  // namespace

std::string to_text(const AttributeValue& value) {
  std::ostringstream text;
  std::visit([&](const auto& held) { write(text, held); }, value);
  return text.str();
}

std::vector<Type> index_types() { return {Type::kInt64, Type::kInt32}; }

std::vector<Type> number_types() {
  return {Type::kFloat32, Type::kFloat64, Type::kFloat16, Type::kInt8,   Type::kInt16, Type::kInt32,
          Type::kInt64,   Type::kUint8,   Type::kUint16,  Type::kUint32, Type::kUint64};
}

std::vector<Type> all_types() {
  std::vector<Type> types = number_types();
  types.insert(types.end(), {Type::kBool, Type::kBfloat16});
  return types;
}

const Operator& operator_named(std::string_view name) {
  for (const Operator& op : operators()) {
    if (op.name == name) return op;
  }
  reject("no such operator");
}

Attributes::Attributes(const Operator& op,
                       const std::function<std::optional<AttributeValue>(const AttributeSpec&)>& read) {
  values_.reserve(op.attributes.size());
  for (const AttributeSpec& spec : op.attributes) {
    const std::optional<AttributeValue> given = read(spec);
    if (!given && spec.required) reject(std::string("attribute ") + spec.name + " is required");
    if (given) check_attribute(spec, *given);
    values_.emplace_back(spec.name, given.value_or(spec.fallback));
  }
}

const AttributeValue& Attributes::find(std::string_view name) const {
  for (const auto& [own_name, value] : values_) {
    if (own_name == name) return value;
  }
  throw std::logic_error("the operator declares no attribute " + std::string(name));
}

void Call::run_operator(const Attributes& attributes, const Prepared* prepared) {
  if (inputs.size() < op_.inputs.size() || (inputs.size() > op_.inputs.size() && !op_.is_variadic())) {
    reject(std::string(op_.name) + " cannot take " + std::to_string(inputs.size()) + " inputs");
  }
  const bool has_own_result = op_.result != Type::kAbsent;
  const Type element = has_own_result ? inputs[0].type : result_;
  check_type(has_own_result ? op_.inputs[0].name : "the output", element, op_.element_types);
  if (has_own_result) check_type("the output", result_, {op_.result});
  for (size_t at = 0; at < inputs.size(); ++at) {
    const InputSpec& spec = op_.inputs[std::min(at, op_.inputs.size() - 1)];
    if (spec.optional && !inputs[at].present()) continue;
    if (!spec.types.empty()) {
      check_type(spec.name, inputs[at].type, spec.types);
    } else if (inputs[at].type != element) {
      throw Error(Fault::kType, std::string(spec.name) + " must have the output's type");
    }
  }
  if (op_.prepare && !prepared) reject(std::string(op_.name) + " runs only in a session");
  prepared_ = prepared;
  op_.run(attributes, *this);
}

char* Call::scratch(int64_t bytes) {
  return reinterpret_cast<char*>(
      blocks_.emplace_back(std::unique_ptr<uint64_t[]>(new uint64_t[(bytes + 7) / 8])).get());
}

char* Call::output(const Shape& shape, size_t place) {
  const int64_t bytes = product(shape) * width_of(result_);
  char* out = allocate(shape, bytes, place);
  for (size_t at = 0; at < inputs.size(); ++at) {
    Tensor& tensor = inputs[at];
    const bool in_place = at == 0 && op_.may_run_in_place && tensor.data == out;
    if (in_place || tensor.bytes() == 0 || !overlaps(tensor, out, bytes)) continue;
    tensor.data = static_cast<char*>(std::memcpy(scratch(tensor.bytes()), tensor.data, tensor.bytes()));
  }
  return out;
}

}  // namespace ascend
