// Turns steps on tiles into instructions. It chooses the order of each one's loops, and the layout of its result.
#pragma once

#include "fusion/code.h"

namespace ascend::fusion {

// A value within a tile. Until the code is finished, each piece of scratch memory is a store of its own, after the
// windows. A gather moves nothing: its elements lie at `data`, plus `scale` times the number at `positions`.
struct Tile {
  Type type;
  Dims sizes;  // the items first
  Layout data;
  Layout positions = {};
  int64_t scale = 0;

  bool is_picked() const { return positions.store >= 0; }
  int64_t position_stride(int axis) const { return is_picked() ? positions.strides[axis] : 0; }
  bool varies(int axis) const { return sizes[axis] != 1 && (data.strides[axis] != 0 || position_stride(axis) != 0); }
  bool is_dense_along(int axis) const { return data.strides[axis] == 1 && position_stride(axis) == 0; }
  bool is_at(const Tile& other) const;  // the same elements in the same places
};

class Assembler {
 public:
  explicit Assembler(size_t windows) : first_scratch_(kFirstWindow + static_cast<int>(windows)) {}

  Tile constant(Type type, int64_t bits, const Dims& sizes);
  // Unwritten memory, which is dense along `inner`.
  Tile scratch(Type type, const Dims& sizes, int inner);

  void copy(const Tile& to, const Tile& from);
  // In row-major order.
  Tile dense(const Tile& tile);

  // The inputs have the result's sizes. It is written to `home` if that costs no more.
  Tile map(Operation operation, Type type, std::vector<Tile> inputs, const Tile* home = nullptr,
           int64_t axis_length = 0);
  // `target` has the sizes of the terms, and the stride 0 along what is reduced.
  void reduce(Update update, const Tile& target, Tile terms);
  void scatter(Update update, const Tile& target, Tile updates);
  // Of the last axis, which has size 1 in the result.
  Tile sum_in_lanes(const Tile& terms);
  // The kernel keeps the shape, or sums the last axes.
  Tile on_host(const HostKernel& kernel, const Tile& input, const Dims& sizes, bool is_a_sum);

  // Drops the instructions whose results nothing reads, and lets the others share scratch memory.
  Code finish();

 private:
  Tile along(const Tile& tile, int inner);
  int inner_axis_for(const std::vector<Tile>& inputs, const Dims& sizes, const Tile* home) const;
  void drop_unread();
  void place_scratch();

  const int first_scratch_;
  Code code_;
  std::vector<Instruction> scatters_;
  std::vector<int64_t> scratch_bytes_;
  struct Staged {
    Tile source, copy;
    int inner;
  };
  std::multimap<int, Staged> staged_;  // by the source's store
};

}  // namespace ascend::fusion
