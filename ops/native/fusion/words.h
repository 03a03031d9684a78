// The words of a program's text.
#pragma once

#include <charconv>
#include <cmath>
#include <sstream>
#include <string_view>

#include "core/checks.h"
#include "kernels/tile/tile.h"

namespace ascend::fusion {

using Words = std::vector<std::string_view>;

// Empty parts are left out.
inline Words split(std::string_view text, char separator) {
  Words parts;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find(separator, start), text.size());
    if (end > start) parts.push_back(text.substr(start, end - start));
  }
  return parts;
}

[[noreturn]] inline void reject_word(std::string_view word, const char* fault) {
  std::string shown(word);
  std::replace_if(
      shown.begin(), shown.end(), [](char each) { return each < ' ' || each > '~'; }, '?');
  reject("'" + shown + "' " + fault);
}

inline int64_t whole_number(std::string_view word) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (error != std::errc() || end != word.data() + word.size()) reject_word(word, "is no whole number");
  return number;
}

inline float real_number(std::string_view word) {
  std::istringstream text{std::string(word)};
  text.imbue(std::locale::classic());
  double number = 0;
  if (!(text >> number) || !text.eof() || std::abs(number) > 3.4028235e38) reject_word(word, "is no number");
  return static_cast<float>(number);
}

inline Update update_named(std::string_view reduction) {
  if (reduction == "add") return Update::kAdd;
  if (reduction == "mul") return Update::kMul;
  if (reduction == "max") return Update::kMax;
  if (reduction == "min") return Update::kMin;
  if (reduction != "none") reject_word(reduction, "is no reduction");
  return Update::kAssign;
}

// Runs `body`, and names the step in any error.
template <class Body>
auto in_step(size_t number, Body body) {
  try {
    return body();
  } catch (const Error& error) {
    throw Error(error.fault, "step t" + std::to_string(number) + " of the program: " + error.what());
  }
}

}  // namespace ascend::fusion
