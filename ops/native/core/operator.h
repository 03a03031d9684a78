// What describes an operator, and one run of it. Nothing here knows any particular operator.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "core/host.h"

namespace ascend {

struct AttributeSpec {
  const char* name;
  AttributeValue fallback;  // also gives the type
  bool required = false;
  std::vector<AttributeValue> choices = {};  // empty: any value
};

inline AttributeSpec required_integer(const char* name) { return {name, int64_t{0}, true}; }
inline AttributeSpec flag(const char* name, int64_t fallback) {
  return {name, fallback, false, {int64_t{0}, int64_t{1}}};
}

// Only function bodies read it.
inline AttributeSpec spelling() { return {"spelling", int64_t{0}, false, {int64_t{0}, int64_t{1}, int64_t{2}}}; }

struct InputSpec {
  const char* name;
  std::vector<Type> types = {};  // empty: the element type
  bool optional = false;
  bool variadic = false;  // the last input, which stands for one or more
};

std::vector<Type> index_types();
std::vector<Type> number_types();  // all but bool and bfloat16
std::vector<Type> all_types();

class Attributes;

struct Operator {
  const char* name;
  std::vector<InputSpec> inputs;
  std::vector<AttributeSpec> attributes;
  std::vector<Type> element_types;
  bool may_run_in_place;  // the output may be input 0
  void (*run)(const Attributes&, Call&);
  std::vector<const char*> strategies;
  Type result = Type::kAbsent;    // the output's type, where that is not the element type
  int name_count = 1;             // a model may also call it NAME2, NAME3 and so on, up to this
  bool has_many_outputs = false;  // one or more, all of one type
  // Called once for each node, with its element type, when the session starts.
  std::unique_ptr<Prepared> (*prepare)(const Attributes&, const Host&, Type) = nullptr;

  Type result_for(Type element) const { return result == Type::kAbsent ? element : result; }
  bool is_variadic() const { return inputs.back().variadic; }
};

const std::vector<Operator>& operators();
const Operator& operator_named(std::string_view name);

// Every attribute of a node, checked.
class Attributes {
 public:
  // `read` gives the caller's value, or nothing if it has none.
  Attributes(const Operator& op, const std::function<std::optional<AttributeValue>(const AttributeSpec&)>& read);

  template <class T = int64_t>
  const T& get(std::string_view name) const {
    return std::get<T>(find(name));
  }

 private:
  const AttributeValue& find(std::string_view name) const;

  std::vector<std::pair<std::string_view, AttributeValue>> values_;
};

// One run of an operator. The caller supplies the inputs, the output's memory and the threads.
class Call : public Pool {
 public:
  Call(const Operator& op, Type result) : inputs(op.inputs.size()), op_(op), result_(result) {}

  // `prepared` is what the operator's `prepare` has made, if it has one.
  void run_operator(const Attributes& attributes, const Prepared* prepared = nullptr);

  template <class Own>
  const Own& prepared() const {
    return static_cast<const Own&>(*prepared_);
  }

  // Memory that lasts as long as the call, aligned for any element. Not for the tasks of its threads.
  virtual char* scratch(int64_t bytes);

  // An output's memory. It may overlap the inputs in any way: those then move to copies, so an operator must take
  // their addresses only after this.
  char* output(const Shape& shape, size_t place = 0);

  std::vector<Tensor> inputs;
  bool output_is_borrowed = false;  // it is somebody's array, so a call that fails must not have written it
  bool output_is_zero = false;

 protected:
  virtual char* allocate(const Shape& shape, int64_t bytes, size_t place) = 0;

 private:
  const Operator& op_;
  Type result_;
  const Prepared* prepared_ = nullptr;
  std::vector<std::unique_ptr<uint64_t[]>> blocks_;
};

// As JSON has it.
std::string to_text(const AttributeValue& value);

}  // namespace ascend
