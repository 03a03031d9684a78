// The checks that MaskedSelect, MaskedFill and MaskedScatter share.
#pragma once

#include "ops/shared/indices.h"

namespace ascend {

// The second input, as one flag for each slice of the first from `axis` on.
class MaskInput {
 public:
  MaskInput(const Call& call, int64_t axis) : mask_(call.inputs[1]) {
    const Tensor& data = call.inputs[0];
    if (mask_.rank() == 0) reject("mask must have rank 1 or more");
    if (axis + mask_.rank() > data.rank()) {
      reject("mask has shape " + to_text(mask_.shape) + ", with more axes than data has from axis " +
             std::to_string(axis) + " on");
    }
    sizes_.assign(data.shape.begin() + axis, data.shape.begin() + axis + mask_.rank());
    slice_.assign(data.shape.begin() + axis + mask_.rank(), data.shape.end());
    // Empty data may claim any sizes, and needs no flags.
    if (sizes_ != mask_.shape) refit(data.size() > 0);
  }

  // Valid only while no input moves.
  const char* flags() const { return refitted_.empty() ? mask_.data : refitted_.data(); }
  int64_t length() const { return refitted_.empty() ? mask_.size() : static_cast<int64_t>(refitted_.size()); }
  const Shape& slice() const { return slice_; }

 private:
  // As coordinates would, a mask of another shape serves while its true flags lie inside the data.
  void refit(bool needs_flags) {
    refitted_.resize(needs_flags ? product(sizes_) : 0);
    for (int64_t flag = 0, count = mask_.size(); flag < count; ++flag) {
      if (!mask_.data[flag]) continue;
      int64_t place = 0, stride = 1, position = flag;
      for (int64_t axis = mask_.rank() - 1; axis >= 0; position /= mask_.shape[axis--]) {
        const int64_t coordinate = position % mask_.shape[axis];
        check_position(coordinate, sizes_[axis]);
        if (needs_flags) place += coordinate * std::exchange(stride, stride * sizes_[axis]);
      }
      if (needs_flags) refitted_[place] = 1;
    }
  }

  const Tensor& mask_;
  Shape sizes_, slice_;
  std::vector<char> refitted_;
};

}  // namespace ascend
