#include "bindings/c_api.h"

#include <cstdio>
#include <cstring>
#include <map>

#include "bindings/table_text.h"
#include "core/checks.h"
#include "core/dispatch.h"
#include "core/strategy.h"

namespace ascend {
namespace {

thread_local char last_error[512];

template <class Body>
int guarded(Body body) noexcept {
  try {
    body();
    return 0;
  } catch (const Error& error) {
    std::snprintf(last_error, sizeof last_error, "%s", error.what());
    return static_cast<int>(error.fault);
  } catch (...) {
    std::snprintf(last_error, sizeof last_error, "out of memory");
    return static_cast<int>(Fault::kMemory);
  }
}

// The numbers are ONNX's AttributeProto.AttributeType.
enum AttributeType { kFloat = 1, kInteger = 2, kText = 3, kFloats = 6, kIntegers = 7 };

class Request {
 public:
  Request(const int64_t* words, int64_t count) : next_(words), left_(count) {}

  bool is_finished() const { return left_ <= 0; }

  template <class T = int64_t>
  T word() {
    if (left_ <= 0) reject("the request is cut short");
    --left_;
    T value;
    std::memcpy(&value, next_++, sizeof value);
    return value;
  }

  template <class List, class Word = int64_t>
  List list() {
    List items;
    for (int64_t left = word(); left > 0; --left) items.push_back(static_cast<typename List::value_type>(word<Word>()));
    return items;
  }

  AttributeValue attribute() {
    const int64_t type = word();
    if (type == kInteger) return word();
    if (type == kFloat) return static_cast<float>(word<double>());
    if (type == kText) return list<std::string>();
    if (type == kIntegers) return list<std::vector<int64_t>>();
    if (type == kFloats) return list<std::vector<float>, double>();
    reject("an attribute has an unknown type");
  }

  Tensor tensor() {
    Tensor tensor;
    const int64_t address = word(), type = word();
    tensor.data = reinterpret_cast<const char*>(address);
    tensor.type = static_cast<Type>(std::clamp<int64_t>(type, 0, 255));
    tensor.shape = list<Shape>();
    if (type == 0) return {};
    if (tensor.width() == 0) throw Error(Fault::kType, "ONNX type " + std::to_string(type) + " is not supported");
    for (int64_t size : tensor.shape) {
      if (size < 0) reject("a size is negative");
    }
    if (tensor.size() > 0 && address % tensor.width()) reject("a tensor is unaligned");
    return tensor;
  }

 private:
  const int64_t* next_;
  int64_t left_;
};

// Runs on the caller's thread and memory, and writes nothing if it throws.
class ArrayCall : public Call {
 public:
  ArrayCall(const Operator& op, std::vector<Tensor> given, const Tensor& out) : Call(op, out.type), out_(out) {
    inputs = std::move(given);
    output_is_borrowed = true;
  }

 private:
  char* allocate(const Shape& shape, int64_t) override {
    if (shape != out_.shape) reject("out has shape " + to_text(out_.shape) + ", but the result has " + to_text(shape));
    return const_cast<char*>(out_.data);
  }

  const Tensor out_;
};

Attributes read_attributes(const Operator& op, Request& request) {
  std::map<std::string, AttributeValue, std::less<>> given;
  for (int64_t left = request.word(); left > 0; --left) {
    const std::string name = request.list<std::string>();
    given[name] = request.attribute();
  }
  Attributes attributes(op, [&](const AttributeSpec& spec) -> std::optional<AttributeValue> {
    const auto entry = given.extract(spec.name);
    return entry ? std::optional(entry.mapped()) : std::nullopt;
  });
  if (!given.empty()) reject(std::string(op.name) + " has no attribute " + given.begin()->first);
  return attributes;
}

void run(Request request) {
  const Operator& op = operator_named(request.list<std::string>());
  const Attributes attributes = read_attributes(op, request);
  const bool zeroed = request.word() == 1;
  std::vector<Tensor> inputs;
  Tensor last = request.tensor();
  for (; !request.is_finished(); last = request.tensor()) inputs.push_back(std::move(last));
  ArrayCall call(op, std::move(inputs), last);
  call.output_is_zero = zeroed;
  call.run_operator(attributes);
}

// The table's own copy of the name, which lasts.
const char* strategy_named(std::string_view name) {
  for (const Operator& op : operators()) {
    const auto found = std::find(op.strategies.begin(), op.strategies.end(), name);
    if (found != op.strategies.end()) return *found;
  }
  reject("no kernel has the strategy " + std::string(name));
}

}  // namespace
}  // namespace ascend

using namespace ascend;

int ascend_run(const int64_t* words, int64_t count) {
  return guarded([&] { run({words, count}); });
}

int ascend_prefer_strategy(const char* name, int avoid) {
  return guarded([&] { set_preference({name ? strategy_named(name) : nullptr, avoid != 0}); });
}

const char* ascend_last_strategy(void) { return last_strategy(); }

const char* ascend_last_error(void) { return last_error; }

const char* ascend_operators(void) {
  thread_local std::string text;
  return guarded([&] { text = table_text(operators()); }) ? nullptr : text.c_str();
}

const char* ascend_instruction_set(void) {
  const char* name = nullptr;
  guarded([&] { name = target().name; });
  return name;
}
