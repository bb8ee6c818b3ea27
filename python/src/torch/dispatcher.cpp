#include "torch/dispatcher.hpp"

#include <dlfcn.h>

#include <array>
#include <memory>
#include <string_view>

#include "core/fail.hpp"
#include "torch/abi.hpp"

namespace matloom::python::torch {
namespace {

/// More than enough zeroed room for an object of PyTorch's. Its destructor makes the compiler pass
/// and return it through memory, as it does that object.
template <class Head>
struct Padded {
  ~Padded() {}  // NOLINT(modernize-use-equals-default): it must not be trivial

  Head head{};
  alignas(16) std::array<std::byte, 512> rest{};
};

template <class Function>
Function* function(const char* name) {
  return reinterpret_cast<Function*>(symbol(name));
}

[[noreturn]] void refuse_layout(const char* what) {
  fail(Error::Kind::runtime, "it lays out ", what, " in a way that matloom does not know");
}

bool is_pytorchs(const void* address) {
  Dl_info found{};
  return dladdr(address, &found) != 0 &&
         std::string_view(found.dli_fname).find("/libtorch") != std::string_view::npos;
}

const Kernel& kernel_of(const std::string& name, std::uint16_t key) {
  const std::size_t dot = name.find('.');
  const std::string base = "aten::" + name.substr(0, dot);
  const std::string overload = dot == std::string::npos ? "" : name.substr(dot + 1);
  void* const dispatcher = function<void*()>("_ZN3c1010Dispatcher13realSingletonEv")();
  // A handle starts with the address of the operator's entry.
  const Padded<void*> handle = function<Padded<void*>(void*, const char*, const char*)>(
      "_ZN3c1010Dispatcher17findSchemaOrThrowEPKcS2_")(dispatcher, base.c_str(), overload.c_str());
  return function<const Kernel&(void*, std::uint16_t)>(
      "_ZNK3c104impl13OperatorEntry20kernelForDispatchKeyENS_11DispatchKeyE")(handle.head, key);
}

template <class T>
bool reads_back(T value) {
  const Tensor tensor = Tensor::empty({}, dtype_of<T>, Device::cpu());
  Output view{nullptr, dtype_of<T>, {}, {}};
  tensor.describe(view, true);
  *static_cast<T*>(const_cast<void*>(view.data)) = value;
  const Padded<Number> number = function<Padded<Number>(const Tensor&)>(
      "_ZN2at6native23_local_scalar_dense_cpuERKNS_6TensorE")(tensor);
  return number.head.real() == static_cast<double>(value);
}

/// While it lives, this thread's warnings from PyTorch's C++ go nowhere. It warns of any override.
class Silence {
 public:
  Silence() { set_(&handler_); }
  Silence(const Silence&) = delete;
  Silence& operator=(const Silence&) = delete;
  ~Silence() { set_(outer_); }

 private:
  /// Has the virtual functions of a `c10::WarningHandler`.
  struct Handler {
    virtual ~Handler() = default;
    virtual void process(const void* /*warning*/) {}
  } handler_;
  void (*set_)(void*) =
      function<void(void*)>("_ZN3c1012WarningUtils19set_warning_handlerEPNS_14WarningHandlerE");
  void* outer_ = function<void*()>("_ZN3c1012WarningUtils19get_warning_handlerEv")();
};

}  // namespace

Overrides::Overrides(const char* key) : key_(key) {
  if (!reads_back(2.5) || !reads_back(std::int64_t{-7})) refuse_layout("a number");
  // An operator that no library has a reason to replace.
  const Kernel& sample = kernel_of("_local_scalar_dense", dispatch_key("CPU"));
  if (sample.functor == nullptr || is_pytorchs(sample.functor) ||
      !is_pytorchs(reinterpret_cast<void*>(sample.boxed)) || !is_pytorchs(sample.unboxed)) {
    refuse_layout("a kernel");
  }
  const auto open = function<int(const char*, const char*, const char*, std::uint32_t, void**)>(
      "aoti_torch_library_init_impl");
  if (open("aten", key, "matloom", 0, &library_) != 0) {
    fail(Error::Kind::runtime, "it takes no kernels for the dispatch key ", key);
  }
}

Overrides::~Overrides() { function<int(void*)>("aoti_torch_delete_library_object")(library_); }

void Overrides::replace(const std::string& name, const Kernel& ours, Kernel& original) {
  const nb::object has_kernel =
      nb::module_::import_("torch").attr("_C").attr("_dispatch_has_kernel_for_dispatch_key");
  if (!is_true(has_kernel(("aten::" + name).c_str(), key_))) return;
  const Kernel& present = kernel_of(name, dispatch_key(key_));
  if (!is_pytorchs(present.unboxed)) return;
  original = present;

  // `torch::CppFunction(kernel, no signature, no schema)`, and then `library.impl(name, that)`.
  using Function = Padded<void*>;
  const auto make = function<void(Function*, Padded<Kernel>*, std::optional<void*>, void**)>(
      "_ZN5torch11CppFunctionC1EN3c1014KernelFunctionESt8optionalINS1_4impl12CppSignatureEESt10"
      "unique_ptrINS1_14FunctionSchemaESt14default_deleteIS8_EE");
  const auto add = function<void*(void*, const char*, Function*, int)>(
      "_ZNR5torch7Library5_implEPKcONS_11CppFunctionENS_17_RegisterOrVerifyE");
  const auto destroy = function<void(Function*)>("_ZN5torch11CppFunctionD1Ev");
  Padded<Kernel> kernel{ours};
  void* schema = nullptr;
  Function wrapped;
  make(&wrapped, &kernel, std::nullopt, &schema);
  const std::unique_ptr<Function, void (*)(Function*)> made(&wrapped, destroy);
  const Silence silence;
  add(library_, name.c_str(), &wrapped, 0);
}

}  // namespace matloom::python::torch
