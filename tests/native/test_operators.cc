// Holds every operator against scalar loops. Several callers run each case at once, on the same inputs.
#include <atomic>
#include <cstdio>
#include <cstring>
#include <future>
#include <memory>
#include <thread>

#include "kernels/kernels.h"
#include "random_cases.h"

namespace ascend::test {
namespace {

constexpr int kRandomCasesPerType = 40, kRandomCasesPerStrategy = 8, kPoolThreads = 3;

// Sizes from which the kernels take another path.
const std::vector<Geometry> kLargeGeometries = {
    {{700'001}, 0, 70'001},      // one long row, copied by all threads
    {{9001, 37}, 1, 20},         // many short rows: tiles, and the fill by mask
    {{1003, 301}, 1, 500},       // transposed bands, the last one short
    {{37, 5, 203}, 2, 1100},     // bands of rows that lie apart
    {{41, 9001}, 1, 4001},       // rows longer than a tile
    {{2101, 259}, 0, 1700},      // wide slices, written once; edges sorted by target
    {{2, 1501, 256}, 1, 390},    // slices of whole lines
    {{1301, 256}, 0, 1400},      // more of them picked, or summed in registers and streamed
    {{2, 700, 4, 64}, 1, 901},   // in registers, with weights for parts of a slice
    {{2601, 80}, 0, 1500},       // fewer whole lines
    {{37, 9001}, 0, 21},         // slices that look ahead in themselves
    {{9001, 17}, 0, 41'001},     // edges divided among threads
    {{3001, 4}, 0, 9001},        // slices of one vector
    {{3001, 16}, 0, 41'001},     // and of two
    {{3, 700, 4, 33}, 1, 901},   // sorted, in several rows, with weights for parts of a slice
    {{2, 21, 9001}, 1, 9},       // one-hot by comparing vectors, in several blocks
    {{3, 5, 401, 70}, 2, 300}};  // batch axes
const Geometry kSortedByThreads = {{301, 32}, 0, 131'101};

enum class Mode { kOneThread, kPool, kPoolInPlace };

// Kernels take other paths for an output that starts a cache line. On one thread it does so; otherwise in some cases.
class TestCall : public Call {
 public:
  TestCall(const Operator& op, const Case& test, Type type, Mode mode, bool aligned)
      : Call(op, op.result_for(type)),
        type_(op.result_for(type)),
        mode_(mode),
        margin_(aligned || mode == Mode::kOneThread ? 0 : 3 * width_of(type_)) {
    inputs.clear();
    for (const Array& input : test.inputs) inputs.push_back(input.tensor());
    output_is_zero = mode == Mode::kPool && aligned;
    if (mode != Mode::kPoolInPlace) return;
    std::copy_n(inputs[0].data, inputs[0].bytes(), make_output(inputs[0].shape));
    inputs[0].data = start();
  }

  char* allocate(const Shape& shape, int64_t, size_t) override {
    return mode_ == Mode::kPoolInPlace ? start() : make_output(shape);
  }

  bool wrote(const Array& expected) const {
    Array actual(type_, shape_);
    std::copy_n(start(), actual.bytes.size(), actual.bytes.begin());
    return std::count(memory_.get(), start(), kUnwritten) == margin_ && same_bits(actual, expected);
  }

  void run(Task task, void* state, size_t count) const override {
    if (mode_ == Mode::kOneThread) return Pool::run(task, state, count);
    used_pool = true;
    // Tasks are dealt in turn, so that neighbours are on different threads however the threads are scheduled.
    std::vector<std::thread> threads;
    for (size_t first = 0; first < kPoolThreads; ++first) {
      threads.emplace_back([=] {
        for (size_t number = first; number < count; number += kPoolThreads) task(state, number);
      });
    }
    for (std::thread& thread : threads) thread.join();
  }

  mutable bool used_pool = false;

 private:
  static constexpr char kUnwritten = '\x5a';
  static constexpr std::align_val_t kLine{64};

  struct Release {
    void operator()(char* memory) const { operator delete(memory, kLine); }
  };

  char* start() const { return memory_.get() + margin_; }

  char* make_output(const Shape& shape) {
    const int64_t bytes = margin_ + product(shape) * width_of(type_);
    memory_.reset(static_cast<char*>(operator new(bytes, kLine)));
    std::fill_n(memory_.get(), bytes, output_is_zero ? 0 : kUnwritten);
    shape_ = shape;
    return start();
  }

  const Type type_;
  const Mode mode_;
  const int64_t margin_;
  Shape shape_;
  std::unique_ptr<char, Release> memory_;
};

struct Tally {
  uint64_t turn, stride;  // one case in `stride` runs, and those needed to reach a strategy or the pool
  int passed = 0, failed = 0;
  std::atomic<int> threaded_runs{0}, preferred_runs{0};
};

bool agrees(const Operator& op, const Case& test, Type type, Mode mode, const std::optional<Array>& expected,
            Tally& tally) {
  TestCall call(op, test, type, mode, tally.passed % 3 == 0);
  try {
    const Attributes attributes(op, [&](const AttributeSpec& spec) { return test.attributes.named(spec.name); });
    call.run_operator(attributes, op.prepare ? op.prepare(attributes, PlainHost(test), type).get() : nullptr);
  } catch (const Error& error) {
    return !expected && error.fault == test.fault;
  }
  tally.threaded_runs += call.used_pool;
  tally.preferred_runs += last_strategy() && last_strategy() == preference().name;
  return expected && call.wrote(*expected);
}

void check(const Operator& op, Type type, const Geometry& geometry, bool strays, Tally& tally, bool is_needed = false) {
  if (tally.turn++ % tally.stride != 0 && !is_needed) return;
  const Case test = random_case(op, type, geometry, strays);
  const std::optional<Array> expected = expected_result(test);
  std::vector<std::future<bool>> callers;
  for (Mode mode : {Mode::kOneThread, Mode::kPool, op.may_run_in_place ? Mode::kPoolInPlace : Mode::kPool}) {
    callers.push_back(
        std::async(std::launch::async, [&, mode] { return agrees(op, test, type, mode, expected, tally); }));
  }
  bool passed = true;
  for (std::future<bool>& caller : callers) passed &= caller.get();
  ++(passed ? tally.passed : tally.failed);
  if (passed) return;
  std::printf("FAILED %s on ONNX type %d, shape %s, dim %d, %d indices\n", op.name, static_cast<int>(type),
              to_text(geometry.shape).c_str(), static_cast<int>(geometry.dim), static_cast<int>(geometry.count));
}

void check_operator(const Operator& op, Tally& tally) {
  tally.threaded_runs = 0;
  for (Type type : op.element_types) {
    for (int turn = 0; turn < kRandomCasesPerType; ++turn) {
      const Geometry geometry = random_geometry();
      check(op, type, geometry, turn % 5 == 0, tally);
    }
  }
  // The reductions have loops of their own for each type, reduction and kind of weight: by target, and on one vector.
  for (Type type : std::strstr(op.name, "Reduce") ? op.element_types : std::vector<Type>{}) {
    for (int turn = 0; turn < kRandomCasesPerType; ++turn) {
      const Geometry geometry =
          turn % 2 ? Geometry{{120, 288 / width_of(type)}, 0, 70} : Geometry{{9, 32 / width_of(type)}, 0, 20};
      check(op, type, geometry, false, tally);
    }
  }
  for (Type type : {Type::kUint8, Type::kFloat16, Type::kFloat32, Type::kInt64}) {
    if (!std::count(op.element_types.begin(), op.element_types.end(), type)) continue;
    for (const Geometry& geometry : kLargeGeometries) {
      // The operators that run in place meet no stray index on the pool's threads.
      const bool strays = !op.may_run_in_place && type == Type::kFloat16;
      check(op, type, geometry, strays, tally, tally.threaded_runs == 0);
    }
  }
  if (std::string_view(op.name) == "GatherReduce") {
    check(op, Type::kInt64, kSortedByThreads, false, tally);
  }
  if (tally.threaded_runs == 0) {
    std::printf("FAILED %s: no case was large enough to use the pool\n", op.name);
    ++tally.failed;
  }
}

// Each strategy must be right wherever it fits, also at sizes where it would not be chosen.
void check_strategy(const Operator& op, const char* strategy, Tally& tally) {
#if defined(ASCEND_WITHOUT_GNU)
  // It holds a target in vectors, and this build has them only with AVX2.
  if (std::string(strategy) == "by_target" && std::string(kernels().instruction_set) == "portable") return;
#endif
  set_preference({strategy});
  tally.preferred_runs = 0;
  for (Type type : op.element_types) {
    std::vector<Geometry> geometries = {
        {{300, 128}, 0, 200}, {{67, 90}, 1, 70}, {{2, 9, 256}, 1, 64}, {{68, 90}, 1, 70}, {{8, 12, 50}, 2, 40}};
    std::generate_n(std::back_inserter(geometries), kRandomCasesPerStrategy, random_geometry);
    for (const Geometry& geometry : geometries) check(op, type, geometry, false, tally, tally.preferred_runs == 0);
  }
  set_preference({});
  if (tally.preferred_runs == 0) {
    std::printf("FAILED %s: no case fits the strategy %s\n", op.name, strategy);
    ++tally.failed;
  }
}

}  // namespace
}  // namespace ascend::test

// The optional arguments are a seed and a stride. As many seeds in a row as the stride cover all kinds of case.
int main(int count, char** arguments) {
  using namespace ascend;
  const uint64_t seed = count > 1 ? std::stoull(arguments[1]) : 0;
  test::seed_cases(seed);
  test::Tally tally{seed, count > 2 ? std::stoull(arguments[2]) : 1};
  std::printf("%s kernels, streaming threshold %lld\n", kernels().instruction_set,
              static_cast<long long>(streaming_threshold()));
  for (const Operator& op : operators()) {
    test::check_operator(op, tally);
    for (const char* strategy : op.strategies) test::check_strategy(op, strategy, tally);
  }
  std::printf("%d passed, %d failed\n", tally.passed, tally.failed);
  return tally.failed != 0;
}
