#include "ops/shared/indices.h"

namespace ascend {
namespace {

void check_count(int64_t count, int64_t room) {
  if (count < 0) reject("repeats holds " + std::to_string(count) + ", and none may be negative");
  if (count > room) reject("repeats asks for too many elements");
}

std::vector<int64_t> ends_of_counts(std::vector<int64_t> counts) {
  int64_t total = 0;
  for (int64_t& count : counts) {
    check_count(count, kMaxElements - total);
    count = total += count;
  }
  return counts;
}

// Output slice j is the data's slice number "how many of the sums are at most j". That holds for sums in any order.
std::vector<int64_t> ends_of_sums(std::vector<int64_t> sums, int64_t length) {
  const int64_t total = sums.empty() ? 0 : std::max<int64_t>(0, sums.back());
  check_count(total, kMaxElements);
  for (int64_t& sum : sums) sum = std::clamp<int64_t>(sum, 0, total);
  if (!std::is_sorted(sums.begin(), sums.end())) std::sort(sums.begin(), sums.end());
  const int64_t last = std::lower_bound(sums.begin(), sums.end(), total) - sums.begin();
  if (total > 0) check_position(last, length);
  sums.resize(last + 1);
  return sums;
}

void run_repeat_interleave(const Attributes& attributes, Call& call) {
  const Tensor &data = call.inputs[0], &repeats = call.inputs[1];
  const int64_t axis = axis_in_range("axis", attributes.get("axis"), data.rank()), length = data.shape[axis];
  check_index_rank("repeats", repeats);
  const auto* given = reinterpret_cast<const int64_t*>(repeats.data);
  std::vector<int64_t> ends;
  int64_t count = 0;
  if (attributes.get("cumulative")) {
    ends = ends_of_sums({given, given + repeats.size()}, length);
  } else if (repeats.size() == 1) {
    check_count(count = *given, length ? kMaxElements / length : INT64_MAX);
  } else if (repeats.size() == length) {
    ends = ends_of_counts({given, given + length});
  } else {
    reject("repeats has " + std::to_string(repeats.size()) + " entries, but needs 1 or " + std::to_string(length));
  }
  Shape shape = data.shape;
  shape[axis] = ends.empty() ? length * count : ends.back();
  char* out = call.output(shape);
  if (product(shape) == 0) return;
  RepeatJob job = {data.data, product(shape, 0, axis), length, product(shape, axis + 1) * data.width(), ends, count,
                   out};
  if (ends.empty()) job.length *= std::exchange(job.rows, 1);
  kernels().repeat.run(job, call);
}

}  // namespace

Operator repeat_interleave_operator() {
  return {"RepeatInterleave",
          {{"data"}, {"repeats", {Type::kInt64}}},
          {required_integer("axis"), flag("cumulative", 0), spelling()},
          all_types(),
          /*may_run_in_place=*/false,
          run_repeat_interleave,
          kernels().repeat.names()};
}

}  // namespace ascend
