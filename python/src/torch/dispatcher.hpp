// Puts kernels of ours into PyTorch's dispatcher. Its stable C interface cannot pass a `Scalar`, as
// `addmm` takes, nor reach the kernel that was there before. So this calls the C++ functions behind
// `torch::Library`, and checks the two layouts that it relies on before it registers anything.
#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <string>

namespace matloom::python::torch {

/// The start of a `c10::KernelFunction`. Each function takes `functor` first.
struct Kernel {
  using Boxed = void(void* functor, const void* op, std::uint64_t keys, void* stack);

  void* functor = nullptr;
  Boxed* boxed = nullptr;
  void* unboxed = nullptr;  ///< then takes the dispatch keys and the operator's own arguments
};

/// A `c10::Scalar`.
struct Number {
  /// Nothing for a complex or symbolic one.
  [[nodiscard]] std::optional<double> real() const {
    if (tag == floating) return as_double;
    return tag == integral ? std::optional(static_cast<double>(as_integer)) : std::nullopt;
  }

  enum : std::int32_t { floating, integral } tag;
  union alignas(16) {
    double as_double;
    std::int64_t as_integer;
  };
};

/// Kernels for operators of `aten` under one dispatch key. All of it needs the GIL.
class Overrides {
 public:
  /// Throws if this version of PyTorch is laid out in another way.
  explicit Overrides(const char* key);
  Overrides(const Overrides&) = delete;
  Overrides& operator=(const Overrides&) = delete;
  /// Puts PyTorch's kernels back.
  ~Overrides();

  /// Stores PyTorch's kernel in `original`, and registers `ours`. Does neither if the operator has
  /// no kernel of its own for this key, or if another library has replaced it.
  void replace(const std::string& name, const Kernel& ours, Kernel& original);

 private:
  const char* key_;
  void* library_ = nullptr;
};

}  // namespace matloom::python::torch
