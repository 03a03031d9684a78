// libFuzzer harness for the sampling operators. Coordinates may have any bits, and shapes need not fit. Where plain
// loops can follow a call in little time, its result must be theirs.
#include <cmath>
#include <cstdlib>

#include "../native/scalar_operators.h"
#include "core/strategy.h"
#include "dice.h"

namespace ascend::test {
namespace {

struct SampledCall : Call {
  SampledCall(const Operator& op, const Case& test) : Call(op, Type::kFloat32) {
    inputs.clear();
    for (const Array& input : test.inputs) inputs.push_back(input.tensor());
  }

  char* allocate(const Shape& shape, int64_t, size_t) override {
    return result.emplace(Type::kFloat32, shape).bytes.data();
  }

  std::optional<Array> result;
};

class SampleAuthor : Dice {
 public:
  using Dice::Dice;

  void fuzz() {
    Case test{one_of<std::string>({"GridSampler", "DeformableAttention", "RoiSampler"}), {}, {}};
    set_preference({one_of<const char*>({nullptr, "packed", "planes"})});
    test.attributes.interpolation = below(2) ? "linear" : "nearest";
    test.attributes.padding_mode = one_of<std::string>({"zeros", "border", "reflection"});
    test.attributes.align_corners = below(2);
    test.op == "RoiSampler" ? add_boxes(test) : test.op == "GridSampler" ? add_grid(test) : add_levels(test);

    const Operator& op = operator_named(test.op);
    const Attributes attributes(op, [&](const AttributeSpec& spec) { return test.attributes.named(spec.name); });
    SampledCall call(op, test);
    try {
      call.run_operator(attributes, op.prepare(attributes, PlainHost(test), Type::kFloat32).get());
    } catch (const Error&) {
      if (!has_spoiled) std::abort();
      return;
    }
    if (!has_spoiled && !same_bits(*call.result, *expected_result(test))) std::abort();
  }

 private:
  float coordinate(float reach) {
    if (below(16) < 15) return (below(513) - 256) / 256.0f * reach;
    if (below(2)) return std::ldexp(below(2) ? 1.37f : -1.0f, static_cast<int>(below(130)));
    const auto bits = input_.ConsumeIntegral<uint32_t>();
    float any;
    std::memcpy(&any, &bits, sizeof any);
    return any;
  }

  // A few drawn numbers, repeated, so that a short input makes large tensors too.
  Array floats(Shape shape, float reach) {
    if (rarely()) {
      has_spoiled = true;
      below(2) ? shape.pop_back() : void(shape[below(shape.size())] = below(4));
    }
    std::vector<float> drawn(one_of<size_t>({3, 7, 17}));
    for (float& each : drawn) each = coordinate(reach);
    Array array(Type::kFloat32, shape);
    for (int64_t at = 0; at < array.size(); ++at) array.set(at, drawn[at % drawn.size()]);
    return array;
  }

  Array image(size_t axes) {
    Shape shape = {images_, channels_};
    while (shape.size() < 2 + axes) shape.push_back(1 + below(6));
    return floats(shape, 9);
  }

  void add_grid(Case& test) {
    const bool is_volume = below(2);
    const Shape grid =
        is_volume ? Shape{images_, 1, 1 + below(3), below(20), 3} : Shape{images_, 1 + below(9), below(40), 2};
    test.inputs = {image(2 + is_volume), floats(grid, one_of<float>({1, 4}))};
  }

  void add_levels(Case& test) {
    const int64_t queries = below(30);
    int64_t terms = 0;
    test.attributes.levels = 1 + below(4);
    test.attributes.reorder = below(2);
    for (int64_t level = 0; level < test.attributes.levels; ++level) {
      const int64_t points = rarely() ? 130 : below(9);
      test.inputs.insert(test.inputs.end(), {image(2), floats({images_, queries, points, 2}, 1.5f)});
      terms += points;
    }
    test.inputs.insert(test.inputs.begin(), floats({images_, 1, queries, terms}, 1));
  }

  void add_boxes(Case& test) {
    Settings& attributes = test.attributes;
    attributes.interpolation = below(2) ? "avg" : "max";
    attributes.half_pixel = below(2);
    attributes.sampling_ratio = below(4);
    attributes.output_height = 1 + below(4);
    attributes.output_width = 1 + below(4);
    const int64_t boxes = below(5);
    Array rois = floats({boxes, 4}, 12), images(Type::kInt64, {boxes});
    for (int64_t at = 0; at < boxes; ++at) images.set(at, spoiled(below(images_)));
    for (int64_t at = 0; at < rois.size(); ++at) {
      const bool is_reversed = at % 4 >= 2 && rois.get<float>(at) < rois.get<float>(at - 2);
      has_spoiled |= !(std::fabs(rois.get<float>(at)) < 50) || (is_reversed && attributes.sampling_ratio == 0);
    }
    test.inputs = {image(2), rois, images};
  }

  const int64_t images_ = 1 + below(4), channels_ = one_of<int64_t>({1, 3, 8, 11, 36});
};

}  // namespace
}  // namespace ascend::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ascend::test::SampleAuthor(data, size).fuzz();
  return 0;
}
