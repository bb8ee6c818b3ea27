// PyTorch's products, as kernels in its dispatcher. `@`, `linear`, `einsum`, `mv` and their
// backward passes are all built on these operators. A kernel that does not multiply calls the one
// that it replaced with the same arguments, so results, warnings and errors are then PyTorch's own.
#include <array>
#include <list>

#include "accelerate/hooks.hpp"
#include "accelerate/report.hpp"
#include "accelerate/torch_call.hpp"

namespace matloom::python::accelerate {
namespace {

using torch::Kernel;
using torch::Number;
using torch::Tensor;
using In = const Tensor&;
using Scale = const Number&;

constexpr std::array<const char*, 6> keys{"CPU",        "CUDA",         "SparseCPU",
                                          "SparseCUDA", "SparseCsrCPU", "SparseCsrCUDA"};

struct Family {
  const char* call;
  int a_rank, b_rank;
};
constexpr Family mm{"torch.mm", 2, 2}, bmm{"torch.bmm", 3, 3}, addmm{"torch.addmm", 2, 2},
    baddbmm{"torch.baddbmm", 3, 3}, addmv{"torch.addmv", 2, 1}, pair{listed_pair, 2, 2};

// The five signatures.
TorchArguments arguments_of(const Family& f, In a, In b) {
  return {f.call, f.a_rank, f.b_rank, a, b};
}
TorchArguments arguments_of(const Family& f, In a, In b, Tensor& out) {
  return {f.call, f.a_rank, f.b_rank, a, b, &out};
}
TorchArguments arguments_of(const Family& f, In addend, In a, In b, Scale beta, Scale alpha) {
  return {f.call, f.a_rank, f.b_rank, a, b, nullptr, &addend, &beta, &alpha};
}
TorchArguments arguments_of(const Family& f, In addend, In a, In b, Scale beta, Scale alpha,
                            Tensor& out) {
  return {f.call, f.a_rank, f.b_rank, a, b, &out, &addend, &beta, &alpha};
}
TorchArguments arguments_of(const Family& f, Tensor& self, In a, In b, Scale beta, Scale alpha) {
  return arguments_of(f, self, a, b, beta, alpha, self);
}

/// Our kernel for one operator and dispatch key.
template <const Family& family, std::size_t key, class Result, class... Arguments>
struct Hook {
  static inline Kernel original;

  static Result unboxed(void* /*functor*/, std::uint64_t dispatch_keys, Arguments... arguments) {
    const TorchArguments given = arguments_of(family, arguments...);
    TorchCall call(given);
    const Record record(call.request, call.verdict);
    if (!call.run()) {
      return reinterpret_cast<decltype(&unboxed)>(original.unboxed)(original.functor, dispatch_keys,
                                                                    arguments...);
    }
    if constexpr (std::is_reference_v<Result>) {
      return const_cast<Tensor&>(*given.out);
    } else {
      return std::move(*call.result);
    }
  }

  /// For callers that pass a stack of values, such as TorchScript under `inference_mode`.
  static void boxed(void* /*functor*/, const void* op, std::uint64_t dispatch_keys, void* stack) {
    original.boxed(original.functor, op, dispatch_keys, stack);
  }

  static void install(torch::Overrides& overrides, const char* suffix) {
    const std::string name = std::string(family.call).substr(std::size("torch.") - 1) + suffix;
    overrides.replace(name, {nullptr, boxed, reinterpret_cast<void*>(unboxed)}, original);
  }
};

template <const Family& family, std::size_t key>
void install_plain(torch::Overrides& overrides) {
  Hook<family, key, Tensor, In, In>::install(overrides, "");
  Hook<family, key, Tensor&, In, In, Tensor&>::install(overrides, ".out");
}

template <const Family& family, std::size_t key>
void install_adding(torch::Overrides& overrides) {
  Hook<family, key, Tensor, In, In, In, Scale, Scale>::install(overrides, "");
  Hook<family, key, Tensor&, In, In, In, Scale, Scale, Tensor&>::install(overrides, ".out");
  Hook<family, key, Tensor&, Tensor&, In, In, Scale, Scale>::install(overrides, "_");
}

/// Never destroyed, since PyTorch's dispatcher may go first at exit.
auto& installed = *new std::list<torch::Overrides>;

template <std::size_t key = 0>
void install() {
  // On ROCm the keys of CUDA stand for AMD's GPUs, where nothing says that we would be faster.
  if (std::string_view(keys[key]).ends_with("CPU") || torch::gpu_kind() != Device::Kind::hip) {
    torch::Overrides& overrides = installed.emplace_back(keys[key]);
    install_plain<mm, key>(overrides);
    install_adding<addmm, key>(overrides);
    install_adding<addmv, key>(overrides);
    if constexpr (key == 2) Hook<pair, key, Tensor, In, In>::install(overrides, "");
    if constexpr (key < 2) {
      install_plain<bmm, key>(overrides);
      install_adding<baddbmm, key>(overrides);
    }
  }
  if constexpr (key + 1 < keys.size()) install<key + 1>();
}

}  // namespace

void add_torch_hooks(nb::module_& module) {
  module.def("hook_torch", [] {
    prepare_torch_calls();
    install();
  });
  // Runs a contraction that was judged in Python, on PyTorch's threads. False if it does not.
  module.def("contract_tensors",
             [](const nb::callable& run, DType type, Index batch, Index m, Index n, Index k) {
               if (type == DType::f32 && may_round_inputs(Device::cpu())) return false;
               const Request request{Host::torch, "torch.einsum", type, {}, batch, m, n, k};
               const Verdict verdict{true, "the host copies an operand first"};
               const Record record(request, verdict);
               const cpu::UsingTeam limit(nullptr, torch::thread_count());
               run();
               return true;
             });
  module.def("unhook_torch", [] { installed.clear(); });
}

}  // namespace matloom::python::accelerate
