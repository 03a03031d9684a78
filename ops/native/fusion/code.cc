// Gives each value of a stage its tile, and has the assembler write what that takes.
#include "fusion/code.h"

#include <numeric>

#include "fusion/assembler.h"

namespace ascend::fusion {
namespace {

// Applies `change` to the layouts of the tile's data and positions.
template <class Change>
Tile rearranged(const Tile& tile, const Dims& sizes, Change change) {
  return {tile.type, sizes, change(tile.data), tile.is_picked() ? change(tile.positions) : Layout{}, tile.scale};
}

Dims row_of(const Tile& tile) { return {tile.sizes.begin() + 1, tile.sizes.end()}; }

std::optional<Tile> in_shape(const Tile& tile, const Dims& row) {
  bool fits = true;
  const Tile seen = rearranged(tile, with_items(tile.sizes[0], row), [&](const Layout& layout) {
    const std::optional<Layout> found = reshaped(layout, row_of(tile), row);
    fits &= found.has_value();
    return found.value_or(layout);
  });
  return fits ? std::optional(seen) : std::nullopt;
}

// The part of a joined tile that starts at `start` along `axis`.
Tile part_of(Tile whole, int axis, int64_t start, int64_t count) {
  whole.data.offset += start * whole.data.strides[axis];
  whole.sizes[axis] = count;
  return whole;
}

class Coder {
 public:
  Coder(const Region& region, const Stage& stage)
      : region_(region), stage_(stage), assembler_(stage.windows.size()), homes_(stage.members.size()) {}

  Code run() {
    for (size_t at = 0; at < homes_.size(); ++at) {
      if (stage_.members[at].home >= 0) homes_[at] = window(stage_.members[at].home);
    }
    for (size_t at = homes_.size(); at-- > 0;) {
      if (homes_[at]) pass_home_on(stage_.members[at], *homes_[at]);
    }
    tiles_.reserve(homes_.size());
    for (size_t at = 0; at < homes_.size(); ++at) {
      tiles_.push_back(compute(stage_.members[at], homes_[at] ? &*homes_[at] : nullptr));
      if (stage_.members[at].home >= 0) assembler_.copy(*homes_[at], tiles_.back());
    }
    return assembler_.finish();
  }

 private:
  Dims sizes_of(const Dims& row) const { return with_items(stage_.items_per_tile, row); }

  Tile window(int place) const {
    const Window& seen = stage_.windows[place];
    Tile tile = {seen.type, sizes_of(seen.row), {kFirstWindow + place, 0, seen.layout.strides}};
    tile.data.strides[0] = stage_.items_per_tile > 1 ? seen.loop_strides.back() : 0;
    return tile;
  }

  Tile source(const Member& member, size_t link) const {
    const int place = member.sources[link];
    return place >= 0 ? tiles_[place] : window(~place);
  }

  Tile along_own_axes(const Member& member, size_t link, const Tile& tile) const {
    const Link& how = region_.values[member.id].links[link];
    return rearranged(tile, sizes_of(member.row), [&](const Layout& layout) { return aligned(layout, how); });
  }

  Tile input(const Member& member, size_t link) const { return along_own_axes(member, link, source(member, link)); }

  // A value that is only moved to where it belongs is better computed there.
  void pass_home_on(const Member& member, const Tile& home) {
    const Value& value = region_.values[member.id];
    const auto offer = [&](int place, const std::optional<Tile>& tile) {
      if (place >= 0 && !homes_[place]) homes_[place] = tile;
    };
    if (value.kind == Value::kJoin) {
      int64_t start = 0;
      const int axis = static_cast<int>(value.number);
      for (size_t link = 0; link < value.links.size(); ++link) {
        const int64_t count = region_.shape(value.links[link].source)[axis];
        offer(member.sources[link], part_of(home, axis + 1, std::exchange(start, start + count), count));
      }
    }
    const int first = member.sources[0];
    if (first < 0) return;
    const Dims& row = stage_.members[first].row;
    if (value.kind == Value::kMap && value.operation == Operation::kCopy) offer(first, home);
    if (value.kind == Value::kReshape) offer(first, in_shape(home, row));
    if (value.kind == Value::kView && !value.links[0].uncut)
      offer(first, before_transposing(home, value.links[0], row));
  }

  std::optional<Tile> before_transposing(const Tile& tile, const Link& link, const Dims& row) const {
    Link back = {0, {}};
    for (int axis = 0; axis < row.size(); ++axis) {
      back.axes.push_back(static_cast<int8_t>(link.axes.find(static_cast<int8_t>(axis))));
      if (back.axes.back() == Link::kRepeated && row[axis] != 1) return std::nullopt;
    }
    if (elements(row) != elements(tile.sizes, 1)) return std::nullopt;
    return Tile{tile.type, sizes_of(row), aligned(tile.data, back)};
  }

  Tile compute(const Member& member, const Tile* home) {
    const Value& value = region_.values[member.id];
    const Dims sizes = sizes_of(member.row);
    switch (value.kind) {
      case Value::kView:
        return rearranged(source(member, 0), sizes, [&](const Layout& layout) { return viewed(layout, value); });
      case Value::kReshape: {
        const std::optional<Tile> seen = in_shape(source(member, 0), member.row);
        return seen ? *seen : *in_shape(assembler_.dense(source(member, 0)), member.row);
      }
      case Value::kMap: {
        std::vector<Tile> inputs;
        for (size_t link = 0; link < value.links.size(); ++link) inputs.push_back(input(member, link));
        if (value.operation == Operation::kCopy) return inputs[0];
        return assembler_.map(value.operation, value.type, std::move(inputs), home, value.number);
      }
      case Value::kGather:
        return addressed(member);
      case Value::kScatter: {
        const Tile target = addressed(member);
        assembler_.scatter(value.update, target, input(member, value.links.size() - 1));
        return target;
      }
      case Value::kJoin:
        return joined(member, home);
      case Value::kReduce:
        return reduced(member);
      case Value::kSumInLanes:
        return assembler_.sum_in_lanes(source(member, 0));
      default:
        return assembler_.on_host(*value.kernel, source(member, 0), sizes, value.kind == Value::kHostSum);
    }
  }

  // The elements of the table that the positions pick.
  Tile addressed(const Member& member) {
    const Value& value = region_.values[member.id];
    const Tile given = source(member, 0), table = given.is_picked() ? assembler_.dense(given) : given;
    Tile tile = along_own_axes(member, 0, table);
    for (int axis : value.indexed) tile.scale = std::gcd(tile.scale, table.data.strides[axis + 1]);
    if (tile.scale == 0) return tile;
    std::optional<Tile> total;
    for (int at = 0; at < value.indexed.size(); ++at) {
      Tile term = input(member, at + 1);
      if (const int64_t factor = table.data.strides[value.indexed[at] + 1] / tile.scale; factor != 1) {
        term = assembler_.map(Operation::kMul, Type::kInt64,
                              {term, assembler_.constant(Type::kInt64, factor, term.sizes)});
      }
      total = total ? assembler_.map(Operation::kAdd, Type::kInt64, {*total, term}) : term;
    }
    tile.positions = total->data;
    return tile;
  }

  Tile joined(const Member& member, const Tile* home) {
    const Value& value = region_.values[member.id];
    const Dims sizes = sizes_of(member.row);
    const int axis = static_cast<int>(value.number) + 1;
    // Short parts are laid out across the items.
    const bool has_long_parts = elements(sizes, axis) >= 4 * static_cast<int64_t>(value.links.size());
    const int inner = has_long_parts || sizes[0] < 8 ? sizes.size() - 1 : 0;
    const Tile whole = home ? *home : assembler_.scratch(value.type, sizes, inner);
    int64_t start = 0;
    for (size_t link = 0; link < value.links.size(); ++link) {
      const Tile part = source(member, link);
      assembler_.copy(part_of(whole, axis, start, part.sizes[axis]), part);
      start += part.sizes[axis];
    }
    return whole;
  }

  Tile reduced(const Member& member) {
    const Value& value = region_.values[member.id];
    const Dims sizes = sizes_of(member.row);
    const Tile terms = source(member, 0);
    const Tile result = assembler_.scratch(value.type, sizes, terms.is_dense_along(0) ? 0 : sizes.size() - 1);
    assembler_.copy(result, assembler_.constant(value.type, value.number, sizes));
    assembler_.reduce(value.update, {value.type, terms.sizes, result.data}, terms);
    return result;
  }

  const Region& region_;
  const Stage& stage_;
  Assembler assembler_;
  std::vector<std::optional<Tile>> homes_;  // where each member must end up, or had better be computed
  std::vector<Tile> tiles_;
};

}  // namespace

Code code_for(const Region& region, const Stage& stage) { return Coder(region, stage).run(); }

}  // namespace ascend::fusion
