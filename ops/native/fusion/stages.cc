#include "fusion/stages.h"

#include <numeric>

#include "fusion/loops.h"

namespace ascend::fusion {
namespace {

class Stager {
 public:
  explicit Stager(const Region& region) : region_(region), values_(region.values), is_whole_(values_.size()) {
    for (size_t id = 0; id < values_.size(); ++id) {
      if (values_[id].kind == Value::kScatter) is_whole_[id] = is_whole_[values_[id].links[0].source] = true;
    }
  }

  // Each turn that fails makes at least one more value whole, so this ends.
  Staging run() {
    for (;;) {
      find_layouts();
      if (!find_depths()) continue;
      group();
      std::vector<Id> hoisted;
      for (Stage& stage : staging_.stages) choose_loops(region_, stage, hoisted);
      if (hoisted.empty()) return std::move(staging_);
      for (Id id : hoisted) is_whole_[id] = true;
    }
  }

 private:
  Layout in_new_memory(Memory memory, const Dims& shape) {
    staging_.memories.push_back(memory);
    return {static_cast<int>(staging_.memories.size()) - 1, 0, dense_strides(with_items(1, shape))};
  }

  // For a value that takes no work, because its elements lie in memory already.
  std::optional<Layout> given_layout(const Value& value) {
    if (value.kind == Value::kOperand) return in_new_memory({Memory::kOperand, value.number}, value.shape);
    if (value.kind == Value::kConstant) return in_new_memory({Memory::kConstant, value.number}, value.shape);
    const Id source = value.links[0].source;
    if (!is_in_memory(source)) return std::nullopt;
    if (value.kind == Value::kView) return viewed(*layouts_[source], value);
    if (value.kind == Value::kReshape) return reshaped(*layouts_[source], region_.shape(source), value.shape);
    return std::nullopt;
  }

  bool is_in_memory(Id id) const { return !takes_work_[id] || is_whole_[id]; }

  void find_layouts() {
    staging_ = {};
    layouts_.assign(values_.size(), std::nullopt);
    takes_work_.assign(values_.size(), false);
    for (size_t id = 0; id < values_.size(); ++id) {
      const Value& value = values_[id];
      if ((layouts_[id] = given_layout(value))) continue;
      takes_work_[id] = true;
      if (value.kind == Value::kScatter) {
        layouts_[id] = layouts_[value.links[0].source];
      } else if (value.result >= 0) {
        layouts_[id] = in_new_memory({Memory::kResult, value.result}, value.shape);
      } else if (is_whole_[id]) {
        layouts_[id] = in_new_memory({Memory::kTemporary, elements(value.shape) * width_of(value.type)}, value.shape);
      }
    }
  }

  // A value's depth is the number of stages that must follow its own. It runs as late as it can. One that is read at
  // two depths must be whole: then this returns false.
  bool find_depths() {
    depths_.assign(values_.size(), 0);
    std::vector<int> least(values_.size(), INT32_MAX);
    bool holds = true;
    for (Id id = static_cast<Id>(values_.size()) - 1; id >= 0; --id) {
      if (!is_in_memory(id) && least[id] < depths_[id]) is_whole_[id] = true, holds = false;
      const bool is_read = least[id] != INT32_MAX;
      depths_[id] += takes_work_[id] && is_whole_[id] && is_read;
      for (const Link& link : values_[id].links) {
        depths_[link.source] = std::max(depths_[link.source], depths_[id]);
        least[link.source] = std::min(least[link.source], depths_[id]);
      }
    }
    return holds;
  }

  // Values that hand tiles to each other share a stage. Returns the first value of each one's group.
  std::vector<Id> leaders() const {
    std::vector<Id> leader(values_.size());
    std::iota(leader.begin(), leader.end(), 0);
    const auto find = [&](Id id) {
      while (leader[id] != id) id = leader[id] = leader[leader[id]];
      return id;
    };
    for (Id id = 0; id < static_cast<Id>(values_.size()); ++id) {
      for (const Link& link : values_[id].links) {
        if (is_in_memory(link.source)) continue;
        const Id own = find(id), other = find(link.source);
        leader[std::max(own, other)] = std::min(own, other);
      }
    }
    for (Id& each : leader) each = leader[each];
    return leader;
  }

  void group() {
    const std::vector<Id> leader = leaders();
    std::vector<Id> order;
    for (Id id = 0; id < static_cast<Id>(values_.size()); ++id) {
      if (takes_work_[id]) order.push_back(id);
    }
    std::sort(order.begin(), order.end(), [&](Id a, Id b) {
      return std::tuple(-depths_[a], leader[a], a) < std::tuple(-depths_[b], leader[b], b);
    });
    std::vector<int> places(values_.size());
    for (Id id : order) {
      if (leader[id] == id) staging_.stages.emplace_back();
      Stage& stage = staging_.stages.back();
      const auto add_window = [&](Id seen) {
        stage.windows.push_back({*layouts_[seen], region_.type(seen), region_.shape(seen)});
        return static_cast<int>(stage.windows.size()) - 1;
      };
      Member member = {id, values_[id].shape};
      for (const Link& link : values_[id].links) {
        member.sources.push_back(is_in_memory(link.source) ? ~add_window(link.source) : places[link.source]);
      }
      if (layouts_[id] && values_[id].kind != Value::kScatter) member.home = add_window(id);
      places[id] = static_cast<int>(stage.members.size());
      stage.members.push_back(std::move(member));
    }
  }

  const Region& region_;
  const std::vector<Value>& values_;
  std::vector<bool> is_whole_;  // its readers wait until all of it lies in memory
  std::vector<bool> takes_work_;
  std::vector<std::optional<Layout>> layouts_;
  std::vector<int> depths_;
  Staging staging_;
};

}  // namespace

Staging staged(const Region& region) { return Stager(region).run(); }

}  // namespace ascend::fusion
