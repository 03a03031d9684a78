#include "c/scalars.h"

#include <cmath>
#include <cstdio>
#include <optional>
#include <variant>

#include "core/checks.h"

namespace ascend::acl {
namespace {

struct FloatFormat {
  int exponent_bits, fraction_bits;

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  uint64_t sign() const { return uint64_t{1} << (exponent_bits + fraction_bits); }
  uint64_t infinity() const { return sign() - (uint64_t{1} << fraction_bits); }
};

constexpr FloatFormat kHalf = {5, 10}, kBrainFloat = {8, 7}, kSingle = {8, 23};

double decoded(uint64_t bits, const FloatFormat& format) {
  const uint64_t magnitude = bits & ~format.sign();
  const int exponent = std::max(static_cast<int>(magnitude >> format.fraction_bits), 1);
  const auto units = static_cast<double>(magnitude - (uint64_t(exponent - 1) << format.fraction_bits));
  double number = std::ldexp(units, exponent - format.bias() - format.fraction_bits);
  if (magnitude >= format.infinity()) number = magnitude == format.infinity() ? HUGE_VAL : NAN;
  return bits & format.sign() ? -number : number;
}

// Rounds to nearest, ties to even. Nothing if a finite number would become infinite.
std::optional<uint64_t> encoded(double number, const FloatFormat& format) {
  const uint64_t sign = std::signbit(number) ? format.sign() : 0;
  if (number == 0) return sign;
  if (std::isinf(number)) return sign | format.infinity();
  if (std::isnan(number)) return sign | format.infinity() | uint64_t{1} << (format.fraction_bits - 1);
  const int exponent = std::max(std::ilogb(number), 1 - format.bias());
  const double units = std::nearbyint(std::ldexp(std::fabs(number), format.fraction_bits - exponent));
  // The units' leading 1 adds the exponent's last step.
  const uint64_t magnitude = (uint64_t(exponent + format.bias() - 1) << format.fraction_bits) + uint64_t(units);
  return magnitude < format.infinity() ? std::optional(sign | magnitude) : std::nullopt;
}

using Number = std::variant<int64_t, uint64_t, double>;

template <class T>
T as(uint64_t bits) {
  T value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

Number number_of(const Scalar& scalar) {
  const uint64_t bits = scalar.bits;
  switch (scalar.element.type) {
    case Type::kBool:
      return int64_t{bits != 0};
    case Type::kInt8:
      return int64_t{as<int8_t>(bits)};
    case Type::kInt16:
      return int64_t{as<int16_t>(bits)};
    case Type::kInt32:
      return int64_t{as<int32_t>(bits)};
    case Type::kInt64:
      return as<int64_t>(bits);
    case Type::kUint8:
    case Type::kUint16:
    case Type::kUint32:
    case Type::kUint64:
      return bits;
    case Type::kFloat16:
      return decoded(bits, kHalf);
    case Type::kBfloat16:
      return decoded(bits, kBrainFloat);
    case Type::kFloat32:
      return decoded(bits, kSingle);
    case Type::kFloat64:
      return as<double>(bits);
    case Type::kAbsent:
      break;
  }
  throw Error(Fault::kType, "value has type " + scalar.element.name + ", and must be a real number");
}

std::optional<int64_t> whole(int64_t number) { return number; }
std::optional<int64_t> whole(uint64_t number) {
  return number <= INT64_MAX ? std::optional(static_cast<int64_t>(number)) : std::nullopt;
}
std::optional<int64_t> whole(double number) {
  const bool fits = number >= -0x1p63 && number < 0x1p63 && number == std::trunc(number);
  return fits ? std::optional(static_cast<int64_t>(number)) : std::nullopt;
}

std::optional<uint64_t> bits_in(Type type, const Number& number) {
  const double real = std::visit([](auto each) { return static_cast<double>(each); }, number);
  if (type == Type::kFloat16) return encoded(real, kHalf);
  if (type == Type::kFloat32) return encoded(real, kSingle);
  if (type == Type::kBfloat16) return encoded(real, kBrainFloat);
  const std::optional<int64_t> integer = std::visit([](auto each) { return whole(each); }, number);
  if (!integer) return std::nullopt;
  if (type == Type::kBool && *integer != 0 && *integer != 1) return std::nullopt;
  if (type == Type::kInt32 && (*integer < INT32_MIN || *integer > INT32_MAX)) return std::nullopt;
  return static_cast<uint64_t>(*integer);
}

template <class Integer>
std::string text_of(Integer number) {
  return std::to_string(number);
}
std::string text_of(double number) {
  char text[32];
  std::snprintf(text, sizeof text, "%.15g", number);
  return text;
}

}  // namespace

ElementType element_type(aclDataType type) {
  static constexpr struct {
    aclDataType canns;
    Type ours;
    const char* name;
  } kTypes[] = {
      {ACL_FLOAT, Type::kFloat32, "float32"},
      {ACL_FLOAT16, Type::kFloat16, "float16"},
      {ACL_BF16, Type::kBfloat16, "bfloat16"},
      {ACL_DOUBLE, Type::kFloat64, "float64"},
      {ACL_INT8, Type::kInt8, "int8"},
      {ACL_UINT8, Type::kUint8, "uint8"},
      {ACL_INT16, Type::kInt16, "int16"},
      {ACL_UINT16, Type::kUint16, "uint16"},
      {ACL_INT32, Type::kInt32, "int32"},
      {ACL_UINT32, Type::kUint32, "uint32"},
      {ACL_INT64, Type::kInt64, "int64"},
      {ACL_UINT64, Type::kUint64, "uint64"},
      {ACL_BOOL, Type::kBool, "bool"},
      {ACL_STRING, Type::kAbsent, "string"},
      {ACL_COMPLEX64, Type::kAbsent, "complex64"},
      {ACL_COMPLEX128, Type::kAbsent, "complex128"},
  };
  for (const auto& each : kTypes) {
    if (each.canns == type) return {each.ours, each.name};
  }
  return {Type::kAbsent, "number " + std::to_string(type)};
}

uint64_t converted_for(const StridedArray& tensor, const Scalar& value) {
  if (value.element.type == tensor.type) return value.bits;
  const Number number = number_of(value);
  if (const std::optional<uint64_t> bits = bits_in(tensor.type, number)) return *bits;
  const std::string text = std::visit([](auto each) { return text_of(each); }, number);
  reject("value is " + text + ", which " + tensor.type_name + " cannot hold");
}

}  // namespace ascend::acl
