#include "bindings/c_api.h"

#include <map>

#include "bindings/request.h"
#include "bindings/table_text.h"
#include "core/array_call.h"
#include "kernels/kernels.h"

namespace ascend {
namespace {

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
  const auto known = static_cast<Output>(std::clamp<int64_t>(request.word(), 0, static_cast<int>(Output::kZeroed)));
  std::vector<StridedArray> inputs;
  StridedArray last = request.array();
  for (; !request.is_finished(); last = request.array()) inputs.push_back(std::move(last));
  run_on_arrays(op, attributes, inputs, last, known);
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

int ascend_fill_in_place(const int64_t* words, int64_t count) {
  return guarded([&] {
    Request request(words, count);
    const Fill fill(request);
    const int64_t axis = fill_axis(fill.dim, fill.data);
    fill_in_place(fill.data, axis, fill_positions(fill.index, fill.data, axis), fill.value);
  });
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
  guarded([&] { name = kernels().instruction_set; });
  return name;
}
