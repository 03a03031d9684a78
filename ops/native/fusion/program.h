// The program of a Fused node, as docs/fusion.md defines it. It is read and checked once, when the session starts.
#pragma once

#include "fusion/plan.h"

namespace ascend::fusion {

struct Read {
  enum Kind { kNothing, kOperand, kStep, kNumber, kList } kind;
  Dims numbers;  // one, but for a list; for an operand, its place among the node's inputs
};

struct Setting {
  std::string name, text;
  Dims numbers;  // if the text is a whole number, or a list of those
};

class Lowering;

// What the language knows of an operator.
struct StepKind {
  const char* name;
  size_t least_reads, most_reads;
  Id (*lower)(const Lowering&);
  const char* settings = "";  // their names, separated by spaces
  unsigned structural = 0;    // a bit for each read that gives sizes, axes or bounds
};

// Null if there is none of that name.
const StepKind* step_kind(std::string_view name);

struct Step {
  const StepKind* kind;
  std::vector<Read> reads;
  std::vector<Setting> settings;
};

class Program : public Planned {
 public:
  Program(std::string text, const Host& host);

  // The host's kernel for a step of this name and type. Null if the program has borrowed none.
  const HostKernel* kernel(const std::string& name, Type type) const;

 private:
  Step parse_step(const std::vector<std::string_view>& words);
  Read parse_read(std::string_view word);
  void borrow_for(const Step& step, const Host& host);
  void lower(const Call& call, Region& region) const override;

  std::vector<Step> steps_;
  std::vector<size_t> results_;
  size_t last_input_ = 0;  // that it reads
  std::map<std::pair<std::string, Type>, std::unique_ptr<HostKernel>> kernels_;
};

// One step on its way into a region.
class Lowering {
 public:
  Lowering(const Program& whole, const Step& own, const Call& call, const std::vector<Id>& earlier, Region& into)
      : program(whole), step(own), region(into), call_(call), earlier_(earlier) {}

  bool has(size_t read) const { return read < step.reads.size() && step.reads[read].kind != Read::kNothing; }
  Id value(size_t read) const;
  Dims numbers(size_t read) const;  // of a structural read

  const Setting* setting(std::string_view name) const;
  int64_t number(std::string_view name, int64_t fallback) const;
  std::string word(std::string_view name, const char* fallback) const;

  const Program& program;
  const Step& step;
  Region& region;

 private:
  const Call& call_;
  const std::vector<Id>& earlier_;
};

}  // namespace ascend::fusion
