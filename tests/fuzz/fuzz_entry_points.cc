// libFuzzer harness for ascend_run. It builds a well-formed request and spoils parts of it.
// Buffers are honest: each has exactly the size that its shape claims, unless no memory could have that shape.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <numeric>

#include "bindings/c_api.h"
#include "core/array_call.h"
#include "dice.h"

namespace ascend {
namespace {

using Bytes = std::vector<char>;
using Words = std::vector<int64_t>;

constexpr int64_t kMaxBytes = 1 << 20;

// The request is legal, but needs more memory or time than a fuzzer should spend.
struct TooLarge {};

void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken promise: %s (last error: %s)\n", promise, ascend_last_error());
  std::abort();
}

// 0 also for a shape that the library must reject.
int64_t element_count(const Shape& shape) {
  if (std::any_of(shape.begin(), shape.end(), [](int64_t size) { return size <= 0; })) return 0;
  int64_t count = 1;
  for (int64_t size : shape) {
    if (__builtin_mul_overflow(count, size, &count) || count > kMaxElements) return 0;
  }
  return count;
}

struct Argument {
  int64_t width() const { return type == static_cast<uint8_t>(type) ? width_of(static_cast<Type>(type)) : 0; }

  void append_to(Words& words, const char* data) const {
    words.insert(words.end(), {reinterpret_cast<int64_t>(data), type, /*name*/ 0, /*swapped*/ 0, rank});
    words.insert(words.end(), shape.begin(), shape.end());
    words.push_back(0);  // no strides
  }

  int64_t type, rank;
  Shape shape;
  Bytes bytes;
};

class Choices : public Dice {
 public:
  using Dice::Dice;

  int64_t size() { return spoiled(one_of<int64_t>({2, 1, 3, 0, 1, 2, 4, 5, 8, 16, 17, 33, 64, 67, 257, 2100, 9001})); }

  Shape shape(int64_t max_rank) {
    Shape sizes(rarely() ? below(12) : below(max_rank + 1));
    for (int64_t& each : sizes) each = size();
    return sizes;
  }

  Shape with_some_ones(Shape sizes) {
    for (int64_t& each : sizes) each = below(2) ? 1 : each;
    return sizes;
  }

  // Its shape only: no memory yet.
  Argument described(Type type, Shape sizes) {
    if (rarely()) sizes = shape(4);
    if (!sizes.empty() && rarely()) sizes[below(sizes.size())] = size();
    int64_t rank = sizes.size();
    if (rarely()) rank = sizes.empty() && below(2) ? INT64_MIN : INT64_MAX;
    return {spoiled(static_cast<int64_t>(type)), rank, std::move(sizes), {}};
  }

  Argument values(Type type, const Shape& sizes) {
    Argument argument = described(type, sizes);
    const int64_t bytes = element_count(argument.shape) * argument.width();
    if (bytes > kMaxBytes) throw TooLarge{};
    argument.bytes = noise(bytes);
    return argument;
  }

  // The words repeat if a spoiled shape asks for more.
  Argument filled(Type type, const Shape& sizes, const Words& words) {
    Argument argument = values(type, sizes);
    for (size_t at = 0, width = argument.width(); !words.empty() && at * width < argument.bytes.size(); ++at) {
      std::memcpy(&argument.bytes[at * width], &words[at % words.size()], width);
    }
    return argument;
  }

  Argument number(int64_t value) { return filled(Type::kInt64, {}, {value}); }
  Argument numbers(const Words& words) { return filled(Type::kInt64, {static_cast<int64_t>(words.size())}, words); }

  // A short pattern of numbers below `limit`, over and over.
  Words pattern(int64_t count, int64_t limit) {
    if (count > kMaxBytes) throw TooLarge{};
    Words words(std::max<int64_t>(count, 0));
    for (int64_t at = 0, period = 1 + below(7); at < count; ++at)
      words[at] = at < period ? below(limit) : words[at - period];
    return words;
  }

  Shape shape_with_an_axis() {
    Shape sizes = shape(3);
    sizes.push_back(size());
    return sizes;
  }

  Argument indices(const InputSpec& spec, const Shape& sizes, int64_t length) {
    Argument argument = values(one_of(spec.types), sizes);
    if (argument.bytes.empty()) return argument;
    const int64_t width = argument.width(), count = argument.bytes.size() / width;
    const int64_t reach = std::clamp<int64_t>(length, 1, INT64_MAX >> (64 - 8 * width));
    const int64_t first = below(256), step = 1 + below(256), shift = below(2) ? reach : 0;
    const auto set = [&](int64_t at, int64_t index) { std::memcpy(&argument.bytes[at * width], &index, width); };
    for (int64_t at = 0; at < count; ++at) set(at, (first + at * step) % reach - at % 2 * shift);
    while (below(8) == 7) {
      const int64_t at = below(count);
      set(at, below(2) ? extreme() : below(2) ? length : ~length);
    }
    return argument;
  }

  Bytes noise(int64_t count) {
    Bytes bytes(count);
    const int64_t first = below(256), step = below(256), period = std::min<int64_t>(count, 61);
    for (int64_t at = 0; at < period; ++at) bytes[at] = static_cast<char>(first + at * step);
    for (int64_t done = period; done < count; done *= 2) {
      std::memcpy(&bytes[done], bytes.data(), std::min(done, count - done));
    }
    return bytes;
  }
};

struct Request {
  std::map<std::string, AttributeValue> attributes;
  std::vector<Argument> inputs;
  Shape result;
};

void ask_one_hot(Choices& choose, const Operator& op, Type type, Request& request) {
  const Shape shape = choose.shape(3);
  const int64_t rank = shape.size(), axis = choose.below(rank + 1), classes = choose.size();
  request.attributes["axis"] = axis == rank && choose.below(2) ? -1 : axis;
  request.inputs = {choose.indices(op.inputs[0], shape, classes), choose.number(classes), choose.values(type, {}),
                    choose.values(type, {})};
  request.result = shape;
  request.result.insert(request.result.begin() + axis, classes);
}

void ask_gather(Choices& choose, const Operator& op, Type type, Request& request) {
  const Shape shape = choose.shape_with_an_axis();
  const int64_t axis = choose.below(shape.size()), batch_dims = choose.below(axis + 1);
  const Shape picks = choose.shape(2);
  Shape index_shape(shape.begin(), shape.begin() + batch_dims);
  if (choose.below(2)) index_shape = choose.with_some_ones(index_shape);
  index_shape.insert(index_shape.end(), picks.begin(), picks.end());
  request.attributes["axis"] = choose.axis(axis, shape.size());
  request.attributes["batch_dims"] = choose.axis(batch_dims, index_shape.size());
  request.inputs = {choose.values(type, shape), choose.indices(op.inputs[1], index_shape, shape[axis])};
  request.result = shape;
  request.result.insert(request.result.erase(request.result.begin() + axis), picks.begin(), picks.end());
}

void ask_scatter(Choices& choose, const Operator& op, Type type, Request& request) {
  const std::string name = op.name;
  request.result = choose.shape(4);
  const Shape shape = request.result.empty() ? Shape{1} : request.result;
  const Shape index_shape = choose.rarely() ? Shape{} : Shape{choose.size()};
  const int64_t dim = choose.below(shape.size());
  Shape updates = shape, source = shape;
  updates[dim] = index_shape.empty() ? 1 : index_shape[0];
  if (element_count(updates) > 4 * kMaxBytes) throw TooLarge{};
  source[dim] = name == "GatherReduce" ? choose.size() : updates[dim];
  request.attributes["dim"] = choose.axis(dim, shape.size());
  request.inputs = {choose.values(type, request.result), choose.indices(op.inputs[1], index_shape, shape[dim]),
                    choose.values(type, name == "IndexFill" ? Shape{} : source)};
  if (name != "GatherReduce") return;
  request.inputs.push_back(choose.indices(op.inputs[3], index_shape, source[dim]));
  updates.erase(updates.begin(), updates.begin() + choose.below(updates.size() + 1));
  request.inputs.push_back(choose.values(type, choose.with_some_ones(updates)));
}

void ask_bags(Choices& choose, const Operator& op, Type type, Request& request) {
  const int64_t rows = choose.size(), columns = choose.size();
  request.result = choose.shape(2);
  Shape index_shape = request.result;
  index_shape.push_back(choose.size());
  const Shape bounds = {request.result.empty() ? choose.size() : 0};
  if (request.result.empty()) request.result = bounds;
  request.result.push_back(columns);
  if (element_count({index_shape.back(), element_count(request.result)}) > 16 * kMaxBytes) throw TooLarge{};
  const bool weighted = std::get<int64_t>(request.attributes["weighted"]);
  request.inputs = {choose.values(type, {rows, columns}), choose.indices(op.inputs[1], index_shape, rows),
                    choose.indices(op.inputs[2], bounds, index_shape[0]),
                    choose.indices(op.inputs[3], bounds, index_shape[0]),
                    choose.values(type, weighted ? index_shape : Shape{0})};
}

void ask_box(Choices& choose, const Operator&, Type type, Request& request) {
  Shape box = request.result = choose.shape_with_an_axis();
  Words starts, ends, steps;
  for (size_t axis = 0, cut = 1 + choose.below(box.size()); axis < cut; ++axis) {
    const int64_t length = std::max<int64_t>(box[axis], 0), start = choose.below(length);
    const int64_t end = length - choose.below(length - start), step = 1 + choose.below(4);
    starts.push_back(choose.spoiled(choose.axis(start, length)));
    ends.push_back(choose.spoiled(end));
    steps.push_back(choose.spoiled(step));
    box[axis] = start < end ? (end - start - 1) / step + 1 : 0;
  }
  if (std::get<int64_t>(request.attributes["broadcast"])) {
    box = choose.with_some_ones({box.begin() + choose.below(box.size() + 1), box.end()});
  }
  request.inputs = {choose.values(type, request.result), choose.numbers(starts), choose.numbers(ends),
                    choose.numbers(steps), choose.values(type, box)};
}

void ask_mask(Choices& choose, const Operator& op, Type type, Request& request) {
  const std::string name = op.name;
  const Shape shape = request.result = choose.shape_with_an_axis();
  const int64_t axis = name == "MaskedSelect" ? choose.below(shape.size()) : 0;
  const auto end = shape.end() - choose.below(shape.size() - axis);
  const Shape sizes(shape.begin() + axis, end), slice(end, shape.end());
  // Any byte but 0 is true.
  const Words flags = choose.pattern(element_count(sizes), choose.rarely() ? 256 : 2);
  Shape picked = slice;
  picked.insert(picked.begin(), flags.size() - std::count(flags.begin(), flags.end(), 0));
  request.inputs = {choose.values(type, shape), choose.filled(Type::kBool, sizes, flags)};
  if (name == "MaskedSelect") {
    request.attributes["axis"] = choose.axis(axis, shape.size());
    request.result.resize(axis);
    request.result.insert(request.result.end(), picked.begin(), picked.end());
  } else if (name == "MaskedFill") {
    request.inputs.push_back(choose.values(type, choose.below(2) ? slice : Shape{}));
  } else {
    request.inputs.push_back(choose.values(type, std::get<int64_t>(request.attributes["mode"]) == 2 ? shape : picked));
  }
}

void ask_repeat(Choices& choose, const Operator&, Type type, Request& request) {
  const Shape shape = request.result = choose.shape_with_an_axis();
  const int64_t axis = choose.below(shape.size());
  const bool one_count = choose.below(2), cumulative = std::get<int64_t>(request.attributes["cumulative"]);
  Words counts = choose.pattern(shape[axis], choose.rarely() ? 70 : 5);
  if (one_count && !counts.empty()) std::fill(counts.begin(), counts.end(), counts[0]);
  request.result[axis] = std::accumulate(counts.begin(), counts.end(), int64_t{0});
  if (cumulative) std::partial_sum(counts.begin(), counts.end(), counts.begin());
  if (one_count && !cumulative) counts.resize(1);
  while (!counts.empty() && choose.below(8) == 7) counts[choose.below(counts.size())] = choose.extreme();
  request.attributes["axis"] = choose.axis(axis, shape.size());
  request.inputs = {choose.values(type, shape), choose.numbers(counts)};
}

void ask_top(Choices& choose, const Operator&, Type type, Request& request) {
  const Shape shape = request.result = choose.shape_with_an_axis();
  const int64_t axis = choose.below(shape.size());
  request.result[axis] = std::min(choose.size(), shape[axis]);
  request.attributes["axis"] = choose.axis(axis, shape.size());
  request.inputs = {choose.values(type, shape), choose.number(choose.spoiled(request.result[axis]))};
}

// Every operator that runs without a host.
const std::map<std::string, decltype(&ask_box)> kAskers = {
    {"OneHot", ask_one_hot},       {"GatherV2", ask_gather},        {"EmbeddingBag", ask_bags},
    {"IndexFill", ask_scatter},    {"IndexCopy", ask_scatter},      {"IndexReduce", ask_scatter},
    {"GatherReduce", ask_scatter}, {"StridedSliceAssign", ask_box}, {"MaskedSelect", ask_mask},
    {"MaskedFill", ask_mask},      {"MaskedScatter", ask_mask},     {"RepeatInterleave", ask_repeat},
    {"ArgTopK", ask_top}};

// The operator's name and the attributes. A spoiled length would make addresses of other words, so lengths are honest.
Words head_of(Choices& choose, const Operator& op, const Request& request) {
  constexpr int64_t kInteger = 2, kText = 3;  // as ONNX numbers the types of attributes
  Words words;
  const auto add_text = [&](std::string text) {
    if (choose.rarely()) text[choose.below(text.size())] = static_cast<char>(choose.below(256));
    words.push_back(text.size());
    words.insert(words.end(), text.begin(), text.end());
  };
  add_text(op.name);
  words.push_back(request.attributes.size());
  for (const auto& [name, value] : request.attributes) {
    add_text(name);
    const std::string* text = std::get_if<std::string>(&value);
    words.push_back(text ? kText : kInteger);
    if (text) {
      add_text(*text);
    } else {
      words.push_back(choose.spoiled(std::get<int64_t>(value)));
    }
  }
  return words;
}

// Passes the first `count` words, from memory of exactly that size.
int call(int (*entry)(const int64_t*, int64_t), const Words& words, int64_t count) {
  const Words exact(words.begin(), words.begin() + std::clamp<int64_t>(count, 0, words.size()));
  const int fault = entry(exact.data(), std::min<int64_t>(count, exact.size()));
  require(0 <= fault && fault <= static_cast<int>(Fault::kValue), "a small request fails only by its own fault");
  require(fault == 0 || *ascend_last_error(), "a failure has a message");
  return fault;
}

// Runs the request with an output of its own, and then with one that overlaps an input.
void fuzz_run(Choices& choose) {
  const Operator& op = operator_named(std::next(kAskers.begin(), choose.below(kAskers.size()))->first);
  const Type type = choose.one_of(op.element_types);
  Request request;
  for (const AttributeSpec& spec : op.attributes) {
    if (!spec.choices.empty()) request.attributes[spec.name] = choose.one_of(spec.choices);
  }
  kAskers.at(op.name)(choose, op, type, request);
  Argument out = choose.values(op.result_for(type), request.result);
  const bool zeroed = choose.below(2);
  if (zeroed) std::fill(out.bytes.begin(), out.bytes.end(), 0);
  Words head = head_of(choose, op, request);
  head.push_back(static_cast<int64_t>(zeroed ? Output::kZeroed : Output::kBorrowed));
  const int64_t count = choose.spoiled(INT64_MAX);

  const size_t shared = choose.below(request.inputs.size());
  Argument& input = request.inputs[shared];
  const auto run = [&](const char* input_data, char* out_data) {
    Words words = head;
    for (const Argument& each : request.inputs) each.append_to(words, &each == &input ? input_data : each.bytes.data());
    out.append_to(words, out_data);
    return call(ascend_run, words, count);
  };
  const auto inputs_before = request.inputs;
  const Bytes out_before = out.bytes;
  const int fault = run(input.bytes.data(), out.bytes.data());
  require(fault == 0 || out.bytes == out_before, "a failed call writes nothing");

  const bool unaligned = choose.rarely();
  const size_t shift = choose.below(8) * 8 + unaligned, input_at = choose.below(2) * shift, out_at = shift - input_at;
  Bytes memory = choose.noise(std::max(input_at + input.bytes.size(), out_at + out.bytes.size()));
  std::copy(input.bytes.begin(), input.bytes.end(), memory.begin() + input_at);
  const Bytes memory_before = memory;
  Bytes expected = memory;
  std::copy(out.bytes.begin(), out.bytes.end(), expected.begin() + out_at);
  head.back() = static_cast<int64_t>(Output::kBorrowed);
  const int overlapping_fault = run(memory.data() + input_at, memory.data() + out_at);
  require(overlapping_fault == fault, "overlap and alignment do not change the verdict");
  require(memory == (overlapping_fault ? memory_before : expected), "overlap does not change what is written");
  for (size_t at = 0; at < request.inputs.size(); ++at) {
    require(request.inputs[at].bytes == inputs_before[at].bytes, "inputs are only read");
  }
}

}  // namespace
}  // namespace ascend

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ascend::Choices choose(data, size);
  try {
    ascend::fuzz_run(choose);
  } catch (const ascend::TooLarge&) {
    // Skipped.
  }
  return 0;
}
