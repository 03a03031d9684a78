// A kernel is a list of strategies that all give the same bits. A job takes the first that fits it and pays.
#pragma once

#include <string_view>

#include "core/tensor.h"

namespace ascend {

// `fits` and `pays` are pure. The last strategy of a list must fit every job.
template <class Job>
struct Strategy {
  const char* name;
  bool (*fits)(const Job&);  // it would give the right result
  bool (*pays)(const Job&);  // it is expected to beat those after it
  void (*run)(const Job&, const Pool&);
};

template <class Job>
bool always(const Job&) {
  return true;
}

// For tests and benchmarks: one strategy to take wherever it fits, or to take only as the last resort.
struct Preference {
  const char* name = nullptr;
  bool avoid = false;
};

Preference preference();
void set_preference(Preference wanted);

// The name of the strategy that this thread ran last.
const char*& last_strategy();

// A view of a constant array. A std::vector would be built at load time, with instructions that may not exist.
template <class Job>
class Strategies {
 public:
  template <size_t N>
  constexpr Strategies(const Strategy<Job> (&list)[N]) : first_(list), last_(list + N - 1) {}

  const Strategy<Job>& choose(const Job& job, Preference wanted) const {
    const auto is_named = [&](const Strategy<Job>* each) {
      return wanted.name && std::string_view(wanted.name) == each->name;
    };
    for (const Strategy<Job>* each = first_; each <= last_; ++each) {
      if (is_named(each) && !wanted.avoid && each->fits(job)) return *each;
    }
    for (const Strategy<Job>* each = first_; each < last_; ++each) {
      if (!is_named(each) && each->fits(job) && each->pays(job)) return *each;
    }
    return *last_;
  }

  void run(const Job& job, const Pool& pool) const {
    const Strategy<Job>& chosen = choose(job, preference());
    last_strategy() = chosen.name;
    chosen.run(job, pool);
  }

  std::vector<const char*> names() const {
    std::vector<const char*> found;
    for (const Strategy<Job>* each = first_; each <= last_; ++each) found.push_back(each->name);
    return found;
  }

 private:
  const Strategy<Job>*first_, *last_;
};

}  // namespace ascend
