// The table of operators as JSON, for the test that holds it against the Python one.
#pragma once

#include "core/operator.h"

namespace ascend {

template <class Item, class Text>
std::string json_list(const std::vector<Item>& items, Text text_of) {
  std::string text;
  for (const Item& item : items) text += (text.empty() ? "" : ", ") + text_of(item);
  return "[" + text + "]";
}

inline std::string table_text(const std::vector<Operator>& table) {
  const auto quoted = [](const char* name) { return to_text(AttributeValue(std::string(name))); };
  const auto number = [](auto value) { return std::to_string(static_cast<int>(value)); };
  const auto value = [](const AttributeValue& held) { return to_text(held); };
  const auto input = [&](const InputSpec& spec) {
    return "[" + quoted(spec.name) + ", " + json_list(spec.types, number) + ", " + number(spec.optional) + ", " +
           number(spec.variadic) + "]";
  };
  const auto attribute = [&](const AttributeSpec& spec) {
    return "[" + quoted(spec.name) + ", " + number(spec.fallback.index()) + ", " +
           (spec.required ? "null" : value(spec.fallback)) + ", " + json_list(spec.choices, value) + "]";
  };
  return json_list(table, [&](const Operator& op) {
    return R"({"name": )" + quoted(op.name) + R"(, "inputs": )" + json_list(op.inputs, input) + R"(, "attributes": )" +
           json_list(op.attributes, attribute) + R"(, "element_types": )" + json_list(op.element_types, number) +
           R"(, "result": )" + number(op.result) + R"(, "in_place": )" + number(op.may_run_in_place) +
           R"(, "name_count": )" + number(op.name_count) + R"(, "strategies": )" + json_list(op.strategies, quoted) +
           "}";
  });
}

}  // namespace ascend
