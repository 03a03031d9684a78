#include "kernels/common/target.h"
#include "kernels/edge/loops.h"
#include "kernels/reduce/shares.h"

namespace ascend::ASCEND_TARGET {
namespace {

constexpr int64_t kListedEdges = 1024;  // edges listed at once
constexpr int64_t kFloat = sizeof(float), kFloatsPerLine = kLine / kFloat;

ASCEND_INLINE float* row_of(const Place& place, int64_t edge) {
  return place.data + (place.positions ? place.positions[edge] : edge) * place.width;
}

// The part of a store's rows that the passes use.
struct Span {
  int64_t first = INT64_MAX, end = 0;

  void cover(const Rows& rows) {
    if (rows.size() == 0) return;
    int64_t last = rows.offset;
    for (size_t axis = 0; axis < rows.sizes.size(); ++axis) last += (rows.sizes[axis] - 1) * rows.strides[axis];
    first = std::min(first, rows.offset);
    end = std::max(end, last + 1);
  }
  int64_t bytes() const { return end ? (end - first) * kFloat : 0; }
};

int64_t edge_bytes(const EdgeJob& job) {
  int64_t elements = 1;
  for (const Pass& pass : job.plan.passes) elements += pass.out.size() + pass.left.size();
  return elements * kFloat;
}

// What all threads share.
struct Schedule {
  explicit Schedule(const EdgeJob& work) : job(work), spans(work.places.size()) {
    for (const Pass& pass : job.plan.passes) {
      loops.emplace_back(pass);
      for (const Rows* rows : {&pass.out, &pass.left, &pass.right}) spans[rows->store].cover(*rows);
    }
    int64_t bytes = 1;
    for (size_t store = 0; store < spans.size(); ++store) {
      const Place& place = job.places[store];
      if (spans[store].end == 0) continue;
      bytes += place.width ? spans[store].bytes() : 0;
      if (place.data) located.push_back(store);
      const bool is_far = place.bytes > tuning::kCached && spans[store].bytes() <= tuning::kEdgeBlockBytes / 2;
      if (place.width && is_far) prefetched.push_back(store);
    }
    block = std::clamp<int64_t>(tuning::kEdgeBlockBytes / bytes, 1, std::min(job.count, tuning::kMostBlockEdges));
  }

  const EdgeJob& job;
  std::vector<Loop> loops;
  std::vector<Span> spans;
  std::vector<size_t> located, prefetched;  // stores
  int64_t block;
};

// One thread's scratch rows.
class Worker {
 public:
  explicit Worker(const Schedule& schedule) : schedule_(schedule), rows_(schedule.spans.size() * schedule.block) {
    const std::vector<Store>& stores = schedule.job.plan.stores;
    const auto room = [](const Store& store) {
      return store.kind == Store::kScratch ? (store.width + kFloatsPerLine - 1) / kFloatsPerLine * kFloatsPerLine : 0;
    };
    int64_t elements = kFloatsPerLine;
    for (const Store& store : stores) elements += room(store) * schedule.block;
    scratch_.reset(new float[elements]);
    float* next = scratch_.get() + (kLine - address_of(scratch_.get()) % kLine) / kFloat;
    for (size_t store = 0; store < stores.size(); ++store) {
      for (int64_t at = 0; at < schedule.block; ++at, next += room(stores[store])) rows_in(store)[at] = next;
    }
  }

  void run(const int64_t* edges, int64_t count) {
    const std::vector<Pass>& passes = schedule_.job.plan.passes;
    const int64_t block = schedule_.block, pass_count = static_cast<int64_t>(passes.size());
    const int64_t asked_per_pass = (block + pass_count - 1) / pass_count;
    for (int64_t first = 0; first < count; first += block) {
      const int64_t size = std::min(block, count - first), next_end = std::min(first + 2 * block, count);
      locate(edges + first, size);
      int64_t asked = first + size;
      for (int64_t number = 0; number < pass_count; ++number) {
        const int64_t more = std::min(asked_per_pass, next_end - asked);
        ask_for(edges + asked, more);
        asked += more;
        const Pass& pass = passes[number];
        const Loop& loop = schedule_.loops[number];
        loop.run(loop, {rows_in(pass.out.store), rows_in(pass.left.store), rows_in(pass.right.store), size});
      }
    }
  }

 private:
  float** rows_in(size_t store) { return rows_.data() + store * schedule_.block; }

  void locate(const int64_t* edges, int64_t count) {
    for (size_t store : schedule_.located) {
      const Place place = schedule_.job.places[store];
      float** rows = rows_in(store);
      for (int64_t at = 0; at < count; ++at) rows[at] = row_of(place, edges[at]);
    }
  }

  // GCC drops the call of a function that only prefetches.
  ASCEND_INLINE void ask_for(const int64_t* edges, int64_t count) const {
    for (size_t store : schedule_.prefetched) {
      const Place place = schedule_.job.places[store];
      const Span span = schedule_.spans[store];
      for (int64_t at = 0; at < count; ++at) prefetch(address_of(row_of(place, edges[at]) + span.first), span.bytes());
    }
  }

  const Schedule& schedule_;
  std::vector<float*> rows_;
  std::unique_ptr<float[]> scratch_;
};

// Gives each task a worker. A task must not throw, so a lack of memory is raised once all have ended.
class Crew {
 public:
  explicit Crew(const EdgeJob& job) : schedule_(job) {}

  template <class Body>
  void with_worker(Body body) {
    try {
      Worker worker(schedule_);
      body(worker);
    } catch (const std::bad_alloc&) {
      lacked_memory_ = true;
    }
  }

  void check() const {
    if (lacked_memory_) throw std::bad_alloc();
  }

 private:
  const Schedule schedule_;
  std::atomic<bool> lacked_memory_{false};
};

void run_in_ranges(const EdgeJob& job, const Pool& pool) {
  Crew crew(job);
  for_ranges(pool, job.count, edge_bytes(job), [&](int64_t begin, int64_t end) {
    crew.with_worker([&](Worker& worker) {
      int64_t edges[kListedEdges];
      for (int64_t first = begin; first < end; first += kListedEdges) {
        const int64_t count = std::min(kListedEdges, end - first);
        std::iota(edges, edges + count, first);
        worker.run(edges, count);
      }
    });
  });
  crew.check();
}

// A pool with no threads runs the ranges one after the other.
void reduce_in_order(const EdgeJob& job, const Pool&) { run_in_ranges(job, Pool()); }

bool pays_in_shares(const EdgeJob& job) { return job.count >= tuning::kBytesForThreads / edge_bytes(job); }

// Each thread takes the edges into its own targets.
void reduce_in_shares(const EdgeJob& job, const Pool& pool) {
  Crew crew(job);
  Shares shares(job.places.back().positions, job.count, job.targets, edge_bytes(job));
  for_tasks(pool, Shares::kTasks, [&](int64_t) {
    crew.with_worker([&](Worker& worker) {
      int64_t edges[kListedEdges];
      for (Share share; shares.take(share); shares.finish()) {
        while (share.next < job.count) {
          shares.split_on_demand(share);
          worker.run(edges, list_edges(share, job.places.back().positions, job.count, edges, kListedEdges));
        }
      }
    });
  });
  crew.check();
}

constexpr Strategy<EdgeJob> kEdgeMapStrategies[] = {{"blocks", always, always, run_in_ranges}};

constexpr Strategy<EdgeJob> kEdgeReduceStrategies[] = {
    {"shares", always, pays_in_shares, reduce_in_shares},
    {"in_order", always, always, reduce_in_order},
};

}  // namespace

extern const Strategies<EdgeJob> kEdgeMap = kEdgeMapStrategies, kEdgeReduce = kEdgeReduceStrategies;

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
