#include "fusion/loops.h"

#include <numeric>

#include "kernels/common/thresholds.h"

namespace ascend::fusion {
namespace {

constexpr int kNowhere = -1, kBlocked = -2;

// A possible loop: it takes the leading factor `count` off one axis of each value that it reaches.
struct Cut {
  int64_t count;
  std::vector<int> member_axes, window_axes;
  std::vector<Id> unreached = {};  // read by values that it reaches
  bool splits_lines = false;       // its items lie side by side in a large tensor, so a tile would use parts of lines

  int rank() const { return 2 * splits_lines + !unreached.empty(); }  // the lowest is best
};

// The axis of `to` that starts where `axis` of `from` does.
int axis_after_reshape(const Dims& from, int axis, const Dims& to) {
  const int64_t before = elements(from, 0, axis);
  int64_t passed = 1;
  for (int each = 0; each < to.size() && passed <= before; passed *= to[each++]) {
    if (passed == before && to[each] > 1) return each;
  }
  return kBlocked;
}

class LoopFinder {
 public:
  LoopFinder(const Region& region, Stage& stage) : region_(region), stage_(stage), readers_(stage.members.size()) {
    for (size_t at = 0; at < stage.members.size(); ++at) {
      const std::vector<int>& sources = stage.members[at].sources;
      for (size_t link = 0; link < sources.size(); ++link) {
        if (sources[link] >= 0) readers_[sources[link]].emplace_back(static_cast<int>(at), static_cast<int>(link));
      }
    }
  }

  void run(std::vector<Id>& hoisted) {
    const auto is_empty = [](const Member& member) { return elements(member.row) == 0; };
    if (std::any_of(stage_.members.begin(), stage_.members.end(), is_empty)) return;
    const int root = largest_end();
    while (widest() > tuning::kTileElements * 3 / 2) {  // a little over is better than many tiny tiles
      const std::optional<Cut> cut = best_cut(root);
      if (!cut) break;
      const bool is_last_axis = cut->count == elements(stage_.members[root].row);
      const bool has_a_price = !cut->unreached.empty() || (cut->splits_lines && !is_last_axis);
      if (has_a_price && widest() <= tuning::kMostTileElements / 2) break;
      if (!cut->unreached.empty())
        return void(hoisted.insert(hoisted.end(), cut->unreached.begin(), cut->unreached.end()));
      apply(*cut);
    }
    if (stage_.loops.size() > 0) stage_.items_per_tile = items_per_tile();
  }

 private:
  const Value& value_at(int at) const { return region_.values[stage_.members[at].id]; }

  const Dims& row_of(int source) const {
    return source >= 0 ? stage_.members[source].row : stage_.windows[~source].row;
  }

  int64_t widest() const {
    int64_t most = 0;
    for (const Member& member : stage_.members) {
      most = std::max(most, elements(member.row));
      // A reduction may read far more than it gives.
      if (region_.values[member.id].kind >= Value::kReduce) most = std::max(most, elements(row_of(member.sources[0])));
    }
    return most;
  }

  // The loops follow the axes of the largest value that nothing reads, which is usually the result.
  int largest_end() const {
    int best = static_cast<int>(stage_.members.size()) - 1;
    const auto weight = [&](int at) {
      const bool is_kept = stage_.members[at].home >= 0 || value_at(at).kind == Value::kScatter;
      return std::pair(is_kept, elements(stage_.members[at].row));
    };
    for (int at = 0; at < static_cast<int>(stage_.members.size()); ++at) {
      if (readers_[at].empty() && weight(at) > weight(best)) best = at;
    }
    return best;
  }

  int axis_in_source(int at, int link, int axis) const {
    const Member& member = stage_.members[at];
    const Value& value = value_at(at);
    if (value.kind == Value::kReshape) return axis_after_reshape(member.row, axis, row_of(member.sources[0]));
    return value.links[link].uncut >> axis & 1 ? kBlocked : value.links[link].axes[axis];
  }

  int axis_in_reader(int at, int link, int axis) const {
    const Member& member = stage_.members[at];
    const Value& value = value_at(at);
    if (value.kind == Value::kReshape) return axis_after_reshape(row_of(member.sources[0]), axis, member.row);
    const int own = value.links[link].axes.find(static_cast<int8_t>(axis));
    return own < 0 || value.links[link].uncut >> own & 1 ? kBlocked : own;
  }

  // Follows the axis to every value that depends on it. Nothing if a step needs the axis whole, or sees it twice.
  std::optional<Cut> cut_along(int root, int root_axis) const {
    Cut cut = {stage_.members[root].row[root_axis], std::vector<int>(stage_.members.size(), kNowhere),
               std::vector<int>(stage_.windows.size(), kNowhere)};
    std::vector<int> pending, independent;
    const auto place = [&](int source, int axis) {
      int& known = source >= 0 ? cut.member_axes[source] : cut.window_axes[~source];
      if (axis == kBlocked || known != kNowhere) return known == axis;
      known = axis;
      if (source >= 0) pending.push_back(source);
      return true;
    };
    place(root, root_axis);
    while (!pending.empty()) {
      const int at = pending.back(), axis = cut.member_axes[at];
      const Member& member = stage_.members[at];
      pending.pop_back();
      cut.count = std::gcd(cut.count, member.row[axis]);
      for (int link = 0; link < static_cast<int>(member.sources.size()); ++link) {
        const int source = member.sources[link], along = axis_in_source(at, link, axis);
        if (along == kNowhere && source >= 0) independent.push_back(source);
        if (along == kNowhere) continue;
        if (!place(source, along)) return std::nullopt;
        if (value_at(at).kind == Value::kReshape) cut.count = std::gcd(cut.count, row_of(source)[along]);
      }
      for (const auto& [reader, link] : readers_[at]) {
        if (!place(reader, axis_in_reader(reader, link, axis))) return std::nullopt;
      }
    }
    for (int at : independent) {
      if (cut.member_axes[at] != kNowhere) return std::nullopt;
      cut.unreached.push_back(stage_.members[at].id);
    }
    return cut.count > 1 ? std::optional(std::move(cut)) : std::nullopt;
  }

  // Calls body(window, axis, step) for each window that the cut moves: by `step` positions along its `axis`.
  template <class Body>
  void for_windows(const Cut& cut, Body body) const {
    for (size_t at = 0; at < stage_.members.size(); ++at) {
      const Member& member = stage_.members[at];
      const int axis = cut.member_axes[at];
      if (axis == kNowhere) continue;
      if (member.home >= 0) body(member.home, axis, member.row[axis] / cut.count);
      for (int source : member.sources) {
        if (source >= 0 || cut.window_axes[~source] == kNowhere) continue;
        const int along = cut.window_axes[~source];
        const bool reshapes = value_at(static_cast<int>(at)).kind == Value::kReshape;
        body(~source, along, (reshapes ? row_of(source)[along] : member.row[axis]) / cut.count);
      }
    }
  }

  std::optional<Cut> best_cut(int root) const {
    std::optional<Cut> best;
    const int64_t wide = widest() / 4;
    for (int axis = 0; axis < stage_.members[root].row.size() && (!best || best->rank() > 0); ++axis) {
      std::optional<Cut> cut = stage_.members[root].row[axis] > 1 ? cut_along(root, axis) : std::nullopt;
      if (!cut) continue;
      for_windows(*cut, [&](int place, int along, int64_t step) {
        const Window& window = stage_.windows[place];
        const bool is_wide = elements(window.row) >= wide || is_a_table(place);
        cut->splits_lines |= is_wide && window.layout.strides[along + 1] * step == 1;
      });
      if (!best || cut->rank() < best->rank()) best = std::move(cut);
    }
    return best;
  }

  bool is_a_table(int window) const {
    for (size_t at = 0; at < stage_.members.size(); ++at) {
      if (stage_.members[at].sources[0] == ~window) return value_at(static_cast<int>(at)).indexed.size() > 0;
    }
    return false;
  }

  void apply(const Cut& cut) {
    for (Window& window : stage_.windows) window.loop_strides.push_back(0);
    for_windows(cut, [&](int place, int axis, int64_t step) {
      Window& window = stage_.windows[place];
      window.loop_strides[stage_.loops.size()] = window.layout.strides[axis + 1] * step;
      window.row[axis] = step;
    });
    for (size_t at = 0; at < stage_.members.size(); ++at) {
      const Value& value = value_at(static_cast<int>(at));
      stage_.members[at].row[cut.member_axes[at]] /= cut.count;
      stage_.is_ordered |= value.kind == Value::kScatter && value.links[0].axes[cut.member_axes[at]] == Link::kRepeated;
    }
    stage_.loops.push_back(cut.count);
  }

  // Enough that the steps' own cost is small, and few enough that the widest value stays in the cache.
  int64_t items_per_tile() const {
    int64_t steps = 1, work = 1;
    for (size_t at = 0; at < stage_.members.size(); ++at) {
      if (value_at(static_cast<int>(at)).kind != Value::kMap) continue;
      ++steps;
      work += elements(stage_.members[at].row);
    }
    int64_t items = std::max(tuning::kTileElements / widest(), tuning::kElementsPerStep * steps / work);
    for (const Window& window : stage_.windows) {
      // In a transposition, a tile should cover whole lines.
      const int64_t stride = window.loop_strides.back(),
                    whole_lines = tuning::kElementsPerLines / std::max<int64_t>(stride, 1);
      if (stride > 0 && elements(window.row) > stride) items = std::max(items, whole_lines);
    }
    items = std::clamp<int64_t>(items, 1, std::max<int64_t>(tuning::kMostTileElements / widest(), 1));
    items -= items >= 64 ? items % 32 : items >= 8 ? items % 8 : 0;  // whole vectors
    return std::min(items, stage_.loops.back());
  }

  const Region& region_;
  Stage& stage_;
  std::vector<std::vector<std::pair<int, int>>> readers_;  // of each member: the reader's place, and its link
};

}  // namespace

void choose_loops(const Region& region, Stage& stage, std::vector<Id>& hoisted) {
  LoopFinder(region, stage).run(hoisted);
}

}  // namespace ascend::fusion
