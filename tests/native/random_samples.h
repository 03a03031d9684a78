// Cases for the sampling operators. One in four has a host whose kernel gives bits that none of ours does.
#pragma once

#include <cmath>

#include "core/strategy.h"
#include "random_arrays.h"
#include "random_cases.h"

namespace ascend::test {

class RandomSamples {
 public:
  RandomSamples(RandomArrays& random, const Geometry& geometry)
      : random_(random),
        is_large_(product(geometry.shape) > 100'000),
        images_(is_large_ ? 2 : random.one_of<int64_t>({1, 1, 2, 3, 19})),
        channels_(is_large_ ? random.one_of<int64_t>({3, 12, 40}) : random.one_of<int64_t>({1, 2, 8, 9, 33})),
        count_(is_large_ ? 20'000 / channels_ : geometry.count % 300 / images_) {}

  Case make(const std::string& op, bool strays) {
    Case test{op, {}, {}};
    Settings& attributes = test.attributes;
    attributes.interpolation = random_.below(3) ? "linear" : "nearest";
    attributes.padding_mode = random_.one_of<std::string>({"zeros", "border", "reflection"});
    attributes.align_corners = random_.below(2);
    if (!is_large_ && !preference().name && random_.below(4) == 0) {
      attributes.in_double = op == "RoiSampler" ? "RoiAlign" : random_.below(2) ? "GridSample" : "ReduceSum";
    }
    op == "RoiSampler" ? add_boxes(test, strays) : op == "GridSampler" ? add_grid(test) : add_levels(test);
    return test;
  }

 private:
  Array image(size_t axes) {
    Shape shape = {images_, channels_};
    while (shape.size() < 2 + axes) shape.push_back(random_.one_of<int64_t>({1, 2, 3, 5, 12}));
    if (is_large_ && axes == 2) shape = {images_, channels_, 150, 160};
    return random_.values(Type::kFloat32, shape);
  }

  // Mostly in the image. A few have any bits.
  Array grid(const Shape& shape) {
    Array array = random_.values(Type::kFloat32, shape);
    const float scale = random_.one_of<float>({0.3f, 0.6f, 3});
    for (int64_t at = 0, size = array.size(); at < size; ++at) array.set(at, array.get<float>(at) * scale);
    return array;
  }

  void add_grid(Case& test) {
    const bool is_volume = random_.below(3) == 0;
    test.inputs = {image(2 + is_volume),
                   grid(is_volume ? Shape{images_, 1, 2, count_, 3} : Shape{images_, 2, count_, 2})};
  }

  void add_levels(Case& test) {
    const auto levels =
        random_.one_of<Shape>({{4}, {1, 1}, {3}, {4, 4, 4}, {3, 6, 3}, {4, 4, 4, 4}, {2, 0, 18}, {3, 4}});
    const int64_t queries = count_ / 4, terms = std::accumulate(levels.begin(), levels.end(), int64_t{0});
    const Shape weights = {images_, 1, queries, terms};
    test.attributes.levels = levels.size();
    test.attributes.reorder = test.attributes.in_double.empty() && random_.below(2);
    const bool is_broadcast = !preference().name && random_.below(8) == 0;
    test.inputs = {random_.values(Type::kFloat32, is_broadcast ? random_.with_some_ones(weights) : weights)};
    for (int64_t points : levels)
      test.inputs.insert(test.inputs.end(), {image(2), grid({images_, queries, points, 2})});
  }

  void add_boxes(Case& test, bool strays) {
    Settings& attributes = test.attributes;
    attributes.interpolation = random_.below(2) ? "avg" : "max";
    attributes.half_pixel = random_.below(2);
    attributes.sampling_ratio = random_.below(3);
    attributes.spatial_scale = random_.one_of<float>({1, 0.25f, 0.3f});
    attributes.output_height = 1 + random_.below(4);
    attributes.output_width = 1 + random_.below(7);
    const int64_t boxes = is_large_ ? count_ / 4 : count_ % 9;
    Array rois(Type::kFloat32, {boxes, 4});
    for (int64_t at = 0; at < rois.size(); ++at) {
      const float step = random_.below(2000) / 99.0f;
      rois.set(at, at % 4 < 2 ? step - 6 : rois.get<float>(at - 2) + step * random_.below(3));
    }
    test.inputs = {image(2), rois, random_.indices(Type::kInt64, {boxes}, images_, false, strays)};
  }

  RandomArrays& random_;
  const bool is_large_;
  const int64_t images_, channels_, count_;
};

}  // namespace ascend::test
