// PyTorch's tensors, reached without its headers, so that one build serves every version. Functions
// are looked up by name in the libraries that `import torch` has loaded. Nothing here needs the GIL
// unless it says so.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "cpu/executor/team.hpp"
#include "interpreter.hpp"
#include "matloom/sparse.hpp"

namespace matloom::python::torch {

/// Finds what the rest of this file needs, once. It needs the GIL, and throws if PyTorch lacks any.
void load();

/// A function of PyTorch's libraries. Throws if there is none.
void* symbol(const char* name);

template <class Function>
void find(Function*& function, const char* name) {
  function = reinterpret_cast<Function*>(symbol(name));
}

/// The same bytes as `at::Tensor`, which is one counted pointer, and passed in the same way.
class Tensor {
 public:
  Tensor(Tensor&& other) noexcept : impl_(std::exchange(other.impl_, nullptr)) {}
  Tensor& operator=(Tensor&&) = delete;
  ~Tensor();

  /// The tensor inside a `torch.Tensor`.
  static const Tensor& inside(nb::handle object);
  /// A `torch.Tensor`. It needs the GIL.
  [[nodiscard]] nb::object wrap() const;

  /// C-contiguous, and plain whatever mode is active. PyTorch's own exceptions pass through.
  static Tensor empty(const Dims& shape, DType type, Device device);

  enum class Variety : std::uint8_t {
    dense,       ///< perhaps with lazy flags
    coo,         ///< without them
    compressed,  ///< likewise; any of CSR, CSC, BSR and BSC
    other,       ///< a wrapper, another layout or another device
  };
  [[nodiscard]] Variety variety() const;
  [[nodiscard]] bool is_conjugate() const;
  [[nodiscard]] bool is_negated() const;
  [[nodiscard]] bool is_plain() const;  ///< dense, without lazy flags
  [[nodiscard]] bool requires_grad() const;

  enum class Fault : std::uint8_t { none, type, storage, alignment };

  /// Fills the type, the shape and the device.
  Fault outline(Output& view) const;
  /// Fills all but the flags, for a tensor that has memory of its own.
  Fault describe(Output& view, bool writable = false) const;

  /// For `Variety::compressed`.
  [[nodiscard]] bool is_csr() const;
  [[nodiscard]] bool is_csc() const;

 private:
  friend void load();
  [[nodiscard]] std::uint64_t unusual_keys() const;

  void* impl_;
};

/// A sparse tensor's arrays, which may be strided or hybrid. COO has both kinds of index in
/// `major`.
struct SparseTensors {
  explicit SparseTensors(const Tensor& matrix);

  Tensor major;
  std::optional<Tensor> minor;
  Tensor values;
};

bool is_coalesced(const Tensor& matrix);
std::int64_t entries_of(const Tensor& matrix);

bool is_profiling();
bool grad_is_enabled();

/// Whether this thread's operators go to a dispatch mode or a tracer.
bool is_watched();
/// Whether this thread is inside a transform of `torch.func`, or under autocast.
bool is_transformed();
bool is_autocasting();

/// The number of a dispatch key. It needs the GIL.
std::uint16_t dispatch_key(const char* name);

/// The calling thread's `torch.get_num_threads()`.
int thread_count();

/// PyTorch's BLAS is MKL, which keeps its tuned kernels for Intel's CPUs.
bool mkl_is_tuned();

/// PyTorch's OpenMP team, or null for our pool. Once the team has started, a forked child hangs in
/// PyTorch's next parallel operation. So we use the team only if PyTorch would itself start it for
/// this product, or if we already have.
const cpu::Team* team_for(const Operand& a, const Operand& b, const Output& c,
                          const SparseOperand* sparse);

/// What PyTorch calls `cuda`. Nothing if we cannot use its GPUs.
std::optional<Device::Kind> gpu_kind();

/// The current stream of CUDA or HIP.
void* current_stream(Device device);

}  // namespace matloom::python::torch
