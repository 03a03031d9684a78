// libFuzzer harness for the programs of Fused, EdgeMap and EdgeReduce: their readers, the planner and the loops.
// It grows a program step by step and keeps the steps that run, so that it reaches deep regions. Then it damages the
// text.
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "core/operator.h"
#include "dice.h"

namespace ascend {
namespace {

using Bytes = std::vector<char>;

constexpr int64_t kMaxBytes = 1 << 18;

// The program is legal, but needs more memory than a fuzzer should spend.
struct TooLarge {};

struct Operand {
  Type type;
  Shape shape;
  Bytes bytes;  // exactly as many as the shape needs, so that AddressSanitizer sees any overrun
};

// Stands for any of the host's kernels. It reads all of its input and writes all of its output.
struct Checksum : HostKernel {
  void run(const Call&, const std::vector<Tensor>& inputs, const Tensor& output) const override {
    char sum = 0;
    for (int64_t at = 0; at < inputs[0].bytes(); ++at) sum ^= inputs[0].data[at];
    std::fill_n(const_cast<char*>(output.data), output.bytes(), sum & 1);
  }
};

struct FakeHost : Host {
  explicit FakeHost(size_t operands) : operands_(operands) {}

  std::unique_ptr<HostKernel> borrow(const HostOperator&) const override { return std::make_unique<Checksum>(); }
  size_t input_count() const override { return operands_; }
  size_t output_count() const override { return 1; }
  bool is_computed(size_t) const override { return true; }

  size_t operands_;
};

struct FuzzedCall : Call {
  FuzzedCall(const Operator& op, char filler) : Call(op, Type::kFloat32), filler_(filler) {}

  char* allocate(const Shape& shape, int64_t bytes, size_t) override {
    if (bytes > kMaxBytes) throw TooLarge{};
    result = {Type::kFloat32, shape, Bytes(bytes, filler_)};
    return result.bytes.data();
  }

  char* scratch(int64_t bytes) override {
    if (bytes > 64 * kMaxBytes) throw TooLarge{};
    return static_cast<char*>(std::memset(Call::scratch(bytes), filler_, bytes));
  }

  Operand result;
  char filler_;
};

// The result's shape, or nothing if the program is refused.
std::optional<Shape> run(const char* name, const std::string& program, const std::vector<Operand>& operands) {
  const Operator& op = operator_named(name);
  const Attributes attributes(op, [&](const AttributeSpec& spec) {
    if (std::string_view(spec.name) == "reduction") return std::optional<AttributeValue>(std::string("add"));
    return std::string_view(spec.name) == "program" ? std::optional<AttributeValue>(program) : std::nullopt;
  });
  FuzzedCall calls[] = {{op, 0}, {op, '\x5a'}};
  try {
    const std::unique_ptr<Prepared> prepared = op.prepare(attributes, FakeHost(operands.size()), Type::kFloat32);
    for (FuzzedCall& call : calls) {
      call.inputs.clear();
      for (const Operand& each : operands) call.inputs.push_back({each.bytes.data(), each.type, each.shape});
      call.run_operator(attributes, prepared.get());
    }
  } catch (const Error&) {
    return std::nullopt;
  } catch (const TooLarge&) {
    return std::nullopt;
  }
  if (calls[0].result.bytes != calls[1].result.bytes) {
    std::fprintf(stderr, "the result depends on what the memory held before: %s\n", program.c_str());
    std::abort();
  }
  return calls[0].result.shape;
}

// In a pattern, $ is the last value and @ any value. % is a new operand like the last value, and & one of indices.
// # is a number, ^ an axis, * a list of numbers, ~ a permutation and = the last value's sizes, divided anew.
const std::vector<std::string> kFusedSteps = {"Gather $ & axis:^",
                                              "Gather % $ axis:^",
                                              "Gather $ # axis:^",
                                              "GatherElements $ & axis:^",
                                              "GatherElements % $ axis:^",
                                              "GatherND $ & batch_dims:#",
                                              "GatherND % $",
                                              "ScatterElements % & $ axis:^",
                                              "ScatterElements @ & $ axis:^ reduction:add",
                                              "ScatterND % & $ reduction:max",
                                              "ScatterND $ & @ reduction:mul",
                                              "Identity $",
                                              "Transpose $ perm:~",
                                              "Transpose $",
                                              "Reshape $ [=]",
                                              "Reshape $ [*] allowzero:#",
                                              "Reshape $ &",
                                              "Flatten $ axis:^",
                                              "Squeeze $ [^]",
                                              "Unsqueeze $ [^]",
                                              "Expand $ [*]",
                                              "Tile $ [*]",
                                              "Slice $ [#] [#] [^] [#]",
                                              "Slice $ [#] [99] [^]",
                                              "Slice $ & & - &",
                                              "Concat $ % @ axis:^",
                                              "Concat $ $ axis:^",
                                              "Pad $ [*,*]",
                                              "Pad $ [*,*] @",
                                              "DepthToSpace $ blocksize:# mode:CRD",
                                              "SpaceToDepth $ blocksize:#",
                                              "ConstantOfShape [=] to:# bits:#",
                                              "Add $ %",
                                              "Sub @ $",
                                              "Mul $ @",
                                              "Div $ %",
                                              "Mod $ @",
                                              "Mod $ #",
                                              "Div $ #",
                                              "Min $ @ %",
                                              "Max $ %",
                                              "Neg $",
                                              "Abs $",
                                              "Square $",
                                              "Floor $",
                                              "Ceil $",
                                              "Relu $",
                                              "LeakyRelu $ alpha:0.2",
                                              "Clip $ - @",
                                              "Clip $ # #",
                                              "Cast $ to:1",
                                              "Cast $ to:6",
                                              "Cast $ to:7",
                                              "Cast $ to:9",
                                              "Cast $ to:11",
                                              "Where @ $ %",
                                              "Where $ @ @",
                                              "Equal $ %",
                                              "Less $ @",
                                              "GreaterOrEqual $ %",
                                              "And $ @",
                                              "Xor $ %",
                                              "Not $",
                                              "BitwiseOr $ %",
                                              "BitwiseNot $",
                                              "Exp $",
                                              "ReduceSum $ [-1] keepdims:#",
                                              "ReduceSum $ [^]",
                                              "SumInLanes $ [-1]",
                                              "ReduceMin $ [^,^]",
                                              "ReduceMax $ [^] keepdims:0"};
const std::vector<std::string> kEdgeSteps = {"Add $ %",      "Sub % $",       "Mul $ @",       "Div $ $",
                                             "Neg $",        "Abs $",         "Relu $",        "LeakyRelu $ 0.2",
                                             "Clip $ % %",   "Gather $ &",    "Slice $ ^ # #", "ReduceSum $ ^",
                                             "Concat $ $ ^", "Reshape $ # #", "Reshape $ #",   "Expand $ # #"};

class Author : public Dice {
 public:
  using Dice::Dice;

  void fuzz() {
    is_fused_ = below(4) < 3;
    Shape shape(below(5));
    for (int64_t& size : shape) size = one_of<int64_t>({2, 1, 3, 4, 0, 5, 8, 17, 33, 700});
    shapes_ = {shape};
    names_ = {operand(is_fused_ ? one_of(all_types()) : Type::kFloat32, shape)};
    for (int64_t left = 1 + below(24); left > 0; --left) try_step(one_of(is_fused_ ? kFusedSteps : kEdgeSteps));
    if (!is_fused_) scatter_edges();
    std::string text = whole(program_, names_.back());
    for (int64_t left = below(4); left > 0 && !text.empty(); --left) {
      const size_t place = below(text.size());
      text.replace(place, below(3), input_.ConsumeRandomLengthString(3));
    }
    run_with_operands(text);
  }

 private:
  std::string operand(Type type, const Shape& shape) {
    const int64_t width = width_of(type), first = below(8), step = below(4), reach = 1 + below(4);
    if (product(shape) > kMaxBytes / width) throw TooLarge{};
    Bytes bytes(product(shape) * width);
    for (size_t at = 0; at < bytes.size(); at += width) {
      const int64_t number = type == Type::kBool ? at % 2 : (first + at / width * step) % reach - first % 2;
      std::memcpy(&bytes[at], &number, width);
    }
    if (const int64_t wild = rarely() ? extreme() : 0; wild && width > 1 && !bytes.empty()) {
      std::memcpy(bytes.data(), &wild, width);
    }
    operands_.push_back({type, shape, std::move(bytes)});
    return "x" + std::to_string(operands_.size() - 1);
  }

  // The last value's shape, with a few changes.
  Shape similar() {
    Shape shape = shapes_.back();
    shape.erase(shape.begin(), shape.begin() + (below(4) == 3 ? below(shape.size() + 1) : 0));
    for (int64_t& size : shape) size = below(4) == 3 ? 1 + below(3) : size;
    return shape;
  }

  static std::string listed(const Shape& numbers) {
    std::string text;
    for (int64_t number : numbers) text += (text.empty() ? "" : ",") + std::to_string(number);
    return text;
  }

  std::string filled_in(char sign) {
    Shape numbers = shapes_.back();
    const int64_t rank = numbers.size();
    switch (sign) {
      case '$':
        return names_.back();
      case '@':
        return one_of(names_);
      case '%':
        return operand(below(2) ? Type::kFloat32 : one_of(all_types()), similar());
      case '&':
        return operand(one_of(index_types()), similar());
      case '#':
        return std::to_string(spoiled(one_of<int64_t>({1, 0, 2, -1, 3, 7, -2})));
      case '^':
        return std::to_string(spoiled(axis(below(rank + 1), rank)));
      case '*':
        for (int64_t& number : numbers) number = rarely() ? one_of<int64_t>({-1, INT64_MIN, INT64_MAX}) : below(4);
        return listed(numbers);
      case '~':
        for (int64_t at = 0; at < rank; ++at) std::swap(numbers[at] = at, numbers[below(at + 1)]);
        return "[" + listed(numbers) + "]";
      case '=':
        if (rank > 1 && below(2)) numbers.erase(numbers.begin() + below(rank));
        numbers.insert(numbers.begin() + below(numbers.size() + 1), -1);
        if (below(2)) std::reverse(numbers.begin(), numbers.end());
        return listed(numbers);
      default:
        return std::string(1, sign == ':' ? '=' : sign);
    }
  }

  // Every result is cast to the type of Fused's input `like`.
  std::string whole(const std::string& steps, const std::string& last) const {
    const auto count = std::count(steps.begin(), steps.end(), ';');
    return is_fused_ ? steps + "Cast " + last + " to=1; Return t" + std::to_string(count) : steps;
  }

  std::optional<Shape> run_with_operands(const std::string& text) const {
    std::vector<Operand> all = operands_;
    if (is_fused_) all.insert(all.begin(), Operand{Type::kFloat32, {}, Bytes(4)});
    return run(is_fused_ ? "Fused" : "EdgeMap", text, all);
  }

  void try_step(const std::string& pattern) {
    const size_t operands_before = operands_.size();
    std::string longer = program_;
    for (char sign : pattern + ";") longer += filled_in(sign);
    const std::string name = "t" + std::to_string(names_.size() - 1);
    const std::optional<Shape> shape = run_with_operands(whole(longer, name));
    if (!shape) return operands_.resize(operands_before);
    program_ = longer;
    names_.push_back(name);
    shapes_.push_back(*shape);
  }

  void scatter_edges() {
    const std::vector<Operand> sources = operands_;
    const Shape data = similar(), index = {shapes_.back().empty() ? 1 : shapes_.back()[0]};
    operands_.clear();
    operand(Type::kFloat32, data);
    operand(one_of(index_types()), index);
    operands_.insert(operands_.end(), sources.begin(), sources.end());
    run("EdgeReduce", program_, operands_);
    operands_ = sources;
  }

  bool is_fused_ = true;
  std::string program_;
  std::vector<Operand> operands_;
  std::vector<std::string> names_;  // of the first operand and of each step
  std::vector<Shape> shapes_;
};

}  // namespace
}  // namespace ascend

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    ascend::Author(data, size).fuzz();
  } catch (const ascend::TooLarge&) {
    // Skipped.
  }
  return 0;
}
