// For tests/ops/test_native_attributes.py: an operator with every kind of attribute and an optional input, and one that
// borrows any kernel.
#include "core/operator.h"

namespace ascend {
namespace {

// Lists the attributes' numbers, the text's bytes, and then the size of `extra`, or -1 if it is left out.
void echo(const Attributes& attributes, Call& call) {
  std::vector<float> numbers = {static_cast<float>(attributes.get("count")), attributes.get<float>("scale")};
  const auto append = [&](const auto& list) { numbers.insert(numbers.end(), list.begin(), list.end()); };
  append(attributes.get<std::vector<int64_t>>("axes"));
  append(attributes.get<std::vector<float>>("weights"));
  append(attributes.get<std::string>("text"));
  numbers.push_back(call.inputs[1].present() ? static_cast<float>(call.inputs[1].size()) : -1);
  char* out = call.output({static_cast<int64_t>(numbers.size())});
  std::copy(numbers.begin(), numbers.end(), reinterpret_cast<float*>(out));
}

// Borrows the host's operator that `text` names.
struct Borrowed : Prepared {
  std::unique_ptr<HostKernel> kernel;
};

std::unique_ptr<Prepared> borrow(const Attributes& attributes, const Host& host, Type type) {
  auto borrowed = std::make_unique<Borrowed>();
  borrowed->kernel = host.borrow({attributes.get<std::string>("text").c_str(), 13, type, 1});
  return borrowed;
}

void run_borrowed(const Attributes&, Call& call) {
  const Tensor& data = call.inputs[0];
  call.prepared<Borrowed>().kernel->run(call, {data}, {call.output(data.shape), data.type, data.shape});
}

}  // namespace

const std::vector<Operator>& operators() {
  static const std::vector<Operator> table = {{"Echo",
                                               {{"data"}, {"extra", {}, /*optional=*/true}},
                                               {required_integer("count"),
                                                {"scale", 1.0f},
                                                {"axes", std::vector<int64_t>{}},
                                                {"weights", std::vector<float>{0.25f}},
                                                {"text", std::string()}},
                                               {Type::kFloat32},
                                               /*may_run_in_place=*/false,
                                               echo,
                                               {}},
                                              {"Borrow",
                                               {{"data"}},
                                               {{"text", std::string()}},
                                               {Type::kFloat32},
                                               /*may_run_in_place=*/false,
                                               run_borrowed,
                                               {},
                                               Type::kAbsent,
                                               1,
                                               false,
                                               borrow}};
  return table;
}

}  // namespace ascend
