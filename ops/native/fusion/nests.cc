#include "fusion/nests.h"

namespace ascend::fusion {

Nest::Nest(const Streams& streams, int inner, bool keeps_inner)
    : streams_(streams), counts_{streams[0]->sizes[inner]}, axes_{static_cast<int8_t>(inner)} {
  const Dims& sizes = streams[0]->sizes;
  if (inner == 0 && sizes[0] > 1) item_loop_ = 0;
  for (int axis = sizes.size() - 1; axis >= 0; --axis) {
    if (axis == inner || sizes[axis] == 1) continue;
    const int last = counts_.size() - 1, own = axes_[last];
    const auto goes_on = [&](const Tile* tile) {
      return tile->data.strides[axis] == tile->data.strides[own] * counts_[last] &&
             tile->position_stride(axis) == tile->position_stride(own) * counts_[last];
    };
    // The last tile may have fewer items, so nothing can continue a loop over them.
    const bool may_merge = last != item_loop_ && !(keeps_inner && last == 0);
    if (may_merge && std::all_of(streams.begin(), streams.end(), goes_on)) {
      counts_[last] *= sizes[axis];
    } else {
      counts_.push_back(sizes[axis]);
      axes_.push_back(static_cast<int8_t>(axis));
    }
    if (axis == 0) item_loop_ = counts_.size() - 1;
  }
}

int Nest::dense_loop_of(const Tile& tile) const {
  for (int loop = 1; loop < counts_.size(); ++loop) {
    if (tile.is_dense_along(axes_[loop]) && counts_[loop] >= 4) return loop;
  }
  return 0;
}

Instruction Nest::instruction(TileLoop loop, int rows) const {
  if (rows == 0 && counts_.size() > 1) {
    rows = static_cast<int>(std::max_element(counts_.begin() + 1, counts_.end()) - counts_.begin());
  }
  Instruction made;
  made.loop = loop;
  made.stream_count = streams_.size();
  made.block.length = counts_[0];
  made.block.rows = rows ? counts_[rows] : 1;
  if (item_loop_ >= 0) {
    made.per_item = counts_[item_loop_] / streams_[0]->sizes[0];
    made.item_count = item_loop_ == 0 ? Instruction::kLength : Instruction::kRows;
  }
  for (int at = 0; at < streams_.size(); ++at) {
    const Tile& tile = *streams_[at];
    const int64_t width = width_of(tile.type);
    made.starts[at].base = tile.data.store;
    made.starts[at].offset = tile.data.offset * width;
    if (tile.is_picked()) {
      made.starts[at].position_base = tile.positions.store;
      made.starts[at].position_offset = tile.positions.offset * width_of(Type::kInt64);
    }
    Stream& stream = made.block.streams[at];
    stream.scale = tile.scale * width;
    stream.step = tile.data.strides[axes_[0]] * width;
    stream.position_step = tile.position_stride(axes_[0]);
    stream.row_step = rows ? tile.data.strides[axes_[rows]] * width : 0;
    stream.position_row_step = rows ? tile.position_stride(axes_[rows]) : 0;
  }
  for (int outer = counts_.size() - 1; outer > 0; --outer) {
    if (outer == rows) continue;
    if (outer == item_loop_) made.item_count = static_cast<int>(made.outers.size());
    Instruction::Outer& around = made.outers.emplace_back(Instruction::Outer{counts_[outer], {}, {}});
    for (int at = 0; at < streams_.size(); ++at) {
      around.steps[at] = streams_[at]->data.strides[axes_[outer]] * width_of(streams_[at]->type);
      around.position_steps[at] = streams_[at]->position_stride(axes_[outer]);
    }
  }
  return made;
}

}  // namespace ascend::fusion
