#include "fusion/execution.h"

#include <thread>

#include "core/tasks.h"
#include "kernels/common/thresholds.h"

namespace ascend::fusion {
namespace {

constexpr int64_t kAlignment = 64;

// In pieces that are too small for the host to start threads for.
void run_on_host(const Instruction& instruction, const Block& block, const Call& call) {
  static constexpr int64_t kLastAxis = 1;
  const Type type = instruction.type;
  const int64_t width = width_of(type), length = block.length;
  const int64_t most =
      std::max<int64_t>((instruction.is_a_sum ? tuning::kHostSumElements : tuning::kHostMapElements) / length, 1);
  for (int64_t first = 0; first < block.rows; first += most) {
    const int64_t rows = std::min(most, block.rows - first);
    std::vector<Tensor> inputs = {{block.streams[1].data + first * length * width, type, {rows, length}}};
    if (instruction.is_a_sum) inputs.push_back({reinterpret_cast<const char*>(&kLastAxis), Type::kInt64, {1}});
    instruction.kernel->run(call, inputs, {block.streams[0].data + first * width, type, {rows, 1}});
  }
}

// Runs the loops from `outer` inwards.
void run_outers(const Instruction& instruction, Block block, size_t outer, int64_t items) {
  const Instruction::Outer& loop = instruction.outers[outer];
  const bool is_last = outer + 1 == instruction.outers.size();
  int64_t left = instruction.item_count == static_cast<int>(outer) ? items * instruction.per_item : loop.count;
  for (;;) {
    is_last ? instruction.loop(block) : run_outers(instruction, block, outer + 1, items);
    if (--left == 0) return;
    for (int at = 0; at < instruction.stream_count; ++at) {
      block.streams[at].data += loop.steps[at];
      block.streams[at].positions += loop.position_steps[at];
    }
  }
}

// One thread's memory.
class Worker {
 public:
  Worker(const Stage& stage, const Code& code, const std::vector<char*>& memories, const Call& call, char* scratch)
      : stage_(stage), code_(code), memories_(memories), call_(call), bases_(kFirstWindow + stage.windows.size()) {
    bases_[kScratchBase] = scratch + (kAlignment - reinterpret_cast<uintptr_t>(scratch) % kAlignment);
    bases_[kConstantsBase] = reinterpret_cast<char*>(const_cast<int64_t*>(code.constants.data()));
  }

  static int64_t tiles_along_the_last_loop(const Stage& stage) {
    return stage.loops.size() ? (stage.loops.back() + stage.items_per_tile - 1) / stage.items_per_tile : 1;
  }

  void move_to(int64_t tile) {
    const int last = stage_.loops.size() - 1;
    int64_t positions[kMostAxes];
    if (last >= 0) {
      const int64_t across = tiles_along_the_last_loop(stage_);
      positions[last] = tile % across * stage_.items_per_tile;
      items_ = std::min(stage_.items_per_tile, stage_.loops[last] - positions[last]);
      tile /= across;
    }
    for (int loop = last - 1; loop >= 0; tile /= stage_.loops[loop--]) positions[loop] = tile % stage_.loops[loop];
    for (size_t at = 0; at < stage_.windows.size(); ++at) {
      const Window& window = stage_.windows[at];
      int64_t offset = window.layout.offset;
      for (int loop = 0; loop <= last; ++loop) offset += positions[loop] * window.loop_strides[loop];
      char* memory = memories_[window.layout.store];
      bases_[kFirstWindow + at] =
          memory ? memory + offset * width_of(window.type) : nullptr;  // an empty tensor has none
    }
  }

  void run(size_t first, size_t end) const {
    for (size_t number = first; number < end; ++number) {
      const Instruction& instruction = code_.instructions[number];
      Block block = instruction.block;
      for (int at = 0; at < instruction.stream_count; ++at) {
        const Instruction::Start& start = instruction.starts[at];
        block.streams[at].data = bases_[start.base] + start.offset;
        block.streams[at].positions = reinterpret_cast<int64_t*>(bases_[start.position_base] + start.position_offset);
      }
      if (instruction.item_count == Instruction::kLength) block.length = items_ * instruction.per_item;
      if (instruction.item_count == Instruction::kRows) block.rows = items_ * instruction.per_item;
      if (instruction.kernel) {
        run_on_host(instruction, block, call_);
      } else if (instruction.outers.empty()) {
        instruction.loop(block);
      } else {
        run_outers(instruction, block, 0, items_);
      }
    }
  }

 private:
  const Stage& stage_;
  const Code& code_;
  const std::vector<char*>& memories_;
  const Call& call_;
  std::vector<char*> bases_;
  int64_t items_ = 1;
};

// Hands out the tiles in order. Where tiles may update the same element, each waits for its turn to do that.
class Dealer {
 public:
  Dealer(int64_t tiles, int64_t per_turn, bool is_ordered)
      : tiles_(tiles), per_turn_(per_turn), is_ordered_(is_ordered) {}

  bool has_more() const { return next_.load(std::memory_order_relaxed) < tiles_; }

  void work(Worker& worker, const Code& code) {
    try {
      for (int64_t first; (first = next_.fetch_add(per_turn_, std::memory_order_relaxed)) < tiles_;) {
        for (int64_t tile = first; tile < std::min(first + per_turn_, tiles_); ++tile) {
          worker.move_to(tile);
          worker.run(0, code.first_scatter);
          if (is_ordered_ && !wait_for(tile)) return;
          worker.run(code.first_scatter, code.instructions.size());
          if (is_ordered_) done_.store(tile + 1, std::memory_order_release);
        }
      }
    } catch (...) {
      has_failed_ = true;
      next_ = tiles_;
      throw;
    }
  }

 private:
  // The tile before is with a thread that is running, so this ends.
  bool wait_for(int64_t tile) const {
    constexpr int kSpins = 2000;
    for (int64_t spins = 0; done_.load(std::memory_order_acquire) != tile; ++spins) {
      if (has_failed_.load(std::memory_order_relaxed)) return false;
      if (spins > kSpins) std::this_thread::yield();
    }
    return true;
  }

  const int64_t tiles_, per_turn_;
  const bool is_ordered_;
  std::atomic<int64_t> next_{0};
  alignas(kAlignment) std::atomic<int64_t> done_{0};
  std::atomic<bool> has_failed_{false};
};

}  // namespace

void execute(const Stage& stage, const Code& code, const std::vector<char*>& memories, Call& call) {
  if (code.instructions.empty()) return;
  const int64_t tiles = elements(stage.loops, 0, stage.loops.size() - 1) * Worker::tiles_along_the_last_loop(stage);
  const int64_t per_task = std::max<int64_t>(tuning::kBytesPerTask / code.bytes_per_tile, 1);
  const bool pays = tiles > 1 && tiles >= tuning::kBytesForThreads / code.bytes_per_tile;
  const int64_t most_tasks = stage.is_ordered ? tuning::kMostOrderedTasks : tuning::kMaxTasks;
  const int64_t tasks = pays ? std::clamp<int64_t>(tiles / per_task, 2, most_tasks) : 1;
  Dealer dealer(tiles, stage.is_ordered ? 1 : per_task, stage.is_ordered);
  const int64_t bytes = code.scratch_bytes + kAlignment;
  char* first_scratch = call.scratch(bytes);
  std::atomic<bool> is_taken{false};
  // A pool does not say how many threads it has. Tasks that start once all tiles are dealt take no memory.
  run_tasks(call, tasks, [&](int64_t) {
    if (!dealer.has_more()) return;
    const std::unique_ptr<char[]> own(is_taken.exchange(true) ? new char[bytes] : nullptr);
    Worker worker(stage, code, memories, call, own ? own.get() : first_scratch);
    dealer.work(worker, code);
  });
}

}  // namespace ascend::fusion
