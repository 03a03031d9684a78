// Registers the operators with onnxruntime.
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "bindings/c_api.h"
#include "bindings/ort_host.h"
#include "core/system.h"

namespace ascend {
namespace {

using ort::Api;
using ort::Status;

// onnxruntime wants one registration per combination of types.
struct Registration : ort::CustomOp {
  const Operator* op;
  std::string name;
  Type element;
  std::vector<Type> input_types;
};

const Registration& registration(const ort::CustomOp* op) { return *static_cast<const Registration*>(op); }

struct Kernel {
  Api api;
  const Registration& registered;
  Attributes attributes;
  Owned<ort::MemoryInfo> memory;
  std::unique_ptr<Prepared> prepared = nullptr;
};

// Reads a value of each type that an attribute may have.
struct AttributeReader {
  Status* operator()(int64_t& value) const { return api.KernelInfoGetAttribute_int64(info, name, &value); }
  Status* operator()(float& value) const { return api.KernelInfoGetAttribute_float(info, name, &value); }

  Status* operator()(std::string& text) const {
    Status* status = sized(text, [&](auto... out) { return api.KernelInfoGetAttribute_string(info, name, out...); });
    if (!status) text.pop_back();  // the closing zero
    return status;
  }
  Status* operator()(std::vector<int64_t>& list) const {
    return sized(list, [&](auto... out) { return api.KernelInfoGetAttributeArray_int64(info, name, out...); });
  }
  Status* operator()(std::vector<float>& list) const {
    return sized(list, [&](auto... out) { return api.KernelInfoGetAttributeArray_float(info, name, out...); });
  }

  // Given no memory, `read` tells the size.
  template <class List, class Read>
  static Status* sized(List& list, Read read) {
    size_t size = 0;
    if (Status* status = read(static_cast<typename List::value_type*>(nullptr), &size)) return status;
    list.resize(size);
    return read(list.data(), &size);
  }

  Api api;
  const ort::KernelInfo* info;
  const char* name;
};

std::optional<AttributeValue> read_attribute(Api api, const ort::KernelInfo* info, const AttributeSpec& spec) {
  AttributeValue value = spec.fallback;
  Status* status = std::visit(AttributeReader{api, info, spec.name}, value);
  if (!status) return value;
  // Only the text tells an absent attribute from one of the wrong type.
  const bool absent = std::strstr(api.GetErrorMessage(status), "No attribute") != nullptr;
  api.ReleaseStatus(status);
  if (!absent) reject(std::string("attribute ") + spec.name + " is malformed");
  return std::nullopt;
}

Status* create_kernel(const ort::CustomOp* custom, const Api::Entry* table, const ort::KernelInfo* info, void** made) {
  const Api api{table};
  const Registration& registered = registration(custom);
  const Operator& op = *registered.op;
  const auto read = [&](const AttributeSpec& spec) { return read_attribute(api, info, spec); };
  return guarded(api, [&] {
    std::unique_ptr<Kernel> kernel(new Kernel{api, registered, Attributes(op, read), Owned<ort::MemoryInfo>(api)});
    check(api, api.CreateCpuMemoryInfo(ort::kArenaAllocator, ort::kDefaultMemory, kernel->memory.place()));
    if (op.prepare) kernel->prepared = op.prepare(kernel->attributes, SessionHost(api, info), registered.element);
    *made = kernel.release();
  });
}

Status* compute(void* state, ort::KernelContext* context) {
  const Kernel& kernel = *static_cast<const Kernel*>(state);
  return guarded(kernel.api, [&] {
    const Operator& op = *kernel.registered.op;
    SessionCall call(op, op.result_for(kernel.registered.element), kernel.api, context, kernel.memory.get());
    call.run_operator(kernel.attributes, kernel.prepared.get());
  });
}

Registration describe(const Operator& op, int number, Type element, const std::vector<Type>& input_types) {
  using Self = const ort::CustomOp*;
  Registration entry{{}, &op, op.name + (number > 1 ? std::to_string(number) : ""), element, input_types};
  entry.version = ort::kApiVersion;
  entry.GetName = [](Self self) { return registration(self).name.c_str(); };
  entry.GetExecutionProviderType = [](Self) { return "CPUExecutionProvider"; };
  entry.GetInputType = [](Self self, size_t at) { return static_cast<int>(registration(self).input_types[at]); };
  entry.GetInputTypeCount = [](Self self) { return registration(self).input_types.size(); };
  entry.GetOutputType = [](Self self, size_t) {
    return static_cast<int>(registration(self).op->result_for(registration(self).element));
  };
  entry.GetOutputTypeCount = [](Self) { return size_t{1}; };
  entry.KernelDestroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
  // 0 means required, or default memory; 1 means optional, and 2 variadic.
  entry.GetInputCharacteristic = [](Self self, size_t at) {
    const InputSpec& spec = registration(self).op->inputs[at];
    return spec.variadic ? 2 : int{spec.optional};
  };
  entry.GetOutputCharacteristic = [](Self self, size_t) { return registration(self).op->has_many_outputs ? 2 : 0; };
  entry.GetInputMemoryType = [](Self, size_t) { return 0; };
  entry.GetVariadicInputMinArity = [](Self) { return 1; };
  entry.GetVariadicInputHomogeneity = [](Self) { return 0; };
  entry.GetVariadicOutputMinArity = entry.GetVariadicOutputHomogeneity = [](Self) { return 1; };
  entry.GetStartVersion = entry.GetEndVersion = [](Self) { return 1; };
  entry.CreateKernelV2 = create_kernel;
  entry.KernelComputeV2 = compute;
  if (op.may_run_in_place) {
    entry.GetMayInplace = [](int** inputs, int** outputs) {
      static int first = 0;
      *inputs = *outputs = &first;
      return size_t{1};
    };
    entry.ReleaseMayInplace = [](int*, int*) {};
  }
  return entry;
}

// Every way to type the operator's inputs, given its element type.
std::vector<std::vector<Type>> signatures(const Operator& op, Type element) {
  std::vector<std::vector<Type>> complete = {{}};
  for (const InputSpec& input : op.inputs) {
    std::vector<Type> choices = input.types.empty() ? std::vector<Type>{element} : input.types;
    if (input.variadic) choices = {Type::kAbsent};  // to onnxruntime, any type
    std::vector<std::vector<Type>> longer;
    for (const std::vector<Type>& prefix : complete) {
      for (Type type : choices) {
        longer.push_back(prefix);
        longer.back().push_back(type);
      }
    }
    complete = std::move(longer);
  }
  return complete;
}

struct Domain {
  ort::Domain* handle = nullptr;
  std::deque<Registration> registrations;
};

// With the first `names` of each operator. Sessions point into it, so it is never freed. A process may hold several
// copies of onnxruntime.
ort::Domain* shared_domain(Api api, int names) {
  static std::mutex lock;
  static auto* domains = new std::map<std::pair<const Api::Entry*, int>, Domain>;
  const std::lock_guard<std::mutex> held(lock);
  Domain& domain = (*domains)[{api.table, names}];
  if (domain.handle) return domain.handle;
  ort::Domain* handle = nullptr;
  check(api, api.CreateCustomOpDomain("ascend", &handle));
  for (const Operator& op : operators()) {
    for (Type element : op.element_types) {
      for (const std::vector<Type>& input_types : signatures(op, element)) {
        for (int number = 1; number <= std::min(op.name_count, names); ++number) {
          domain.registrations.push_back(describe(op, number, element, input_types));
          check(api, api.CustomOpDomain_Add(handle, &domain.registrations.back()));
        }
      }
    }
  }
  return domain.handle = handle;
}

// onnxruntime refuses options that hold a domain twice, and cannot list theirs, so an entry marks those that have ours.
// session_options.py blanks it in copies of options, which Python makes with the entries but without the domains.
constexpr const char* kRegisteredMark = "ascend.registered";

// Each name adds to the time that a session takes to start, so a caller who knows the model may ask for fewer.
constexpr const char* kNamesEntry = "ascend.names";

// Empty if there is none.
std::string entry_of(Api api, const ort::SessionOptions* options, const char* key) {
  int has_entry = 0;
  check(api, api.HasSessionConfigEntry(options, key, &has_entry));
  if (!has_entry) return "";
  std::string text;
  check(api,
        AttributeReader::sized(text, [&](auto... out) { return api.GetSessionConfigEntry(options, key, out...); }));
  return text.c_str();
}

// Rounded up to a power of two, so that a process makes few domains.
int names_to_register(const std::string& entry) {
  constexpr int kAll = 1 << 16;
  const long asked = std::strtol(entry.c_str(), nullptr, 10);
  int names = asked > 0 ? 1 : kAll;
  while (names < asked && names < kAll) names *= 2;
  return names;
}

}  // namespace
}  // namespace ascend

extern "C" ASCEND_EXPORT ascend::ort::Status* RegisterCustomOps(ascend::ort::SessionOptions* options,
                                                                const ascend::ort::ApiBase* base) {
  using namespace ascend;
  keep_library_loaded();
  const Api api{base->GetApi(ort::kApiVersion)};
  if (!api.table) {
    return Api{base->GetApi(1)}.CreateStatus(ort::kInvalidArgument, "the ascend kernels need a newer onnxruntime");
  }
  return guarded(api, [&] {
    operators();  // a bad ASCEND_ONNX_ISA should fail here, not in the middle of a run
    if (!entry_of(api, options, kRegisteredMark).empty()) return;
    const int names = names_to_register(entry_of(api, options, kNamesEntry));
    check(api, api.AddCustomOpDomain(options, shared_domain(api, names)));
    check(api, api.AddSessionConfigEntry(options, kRegisteredMark, "1"));
  });
}
