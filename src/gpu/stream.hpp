// Where a product's work goes: a platform's stream on one of its devices.
#pragma once

#include "gpu/platform.hpp"

namespace matloom::gpu {

/// Its functions may only be called inside a `DeviceScope`.
struct Stream {
  const Platform& platform;
  Device device;
  void* handle;

  /// From the thread's `Allocator` if it has one, and otherwise from the platform.
  [[nodiscard]] Buffer allocate(std::size_t bytes) const;
  /// The same, but null for no bytes.
  [[nodiscard]] Buffer allocate_workspace(std::size_t bytes) const {
    return bytes == 0 ? nullptr : allocate(bytes);
  }

  /// Copies between the host and the device, in either direction, and waits for that.
  void transfer(void* to, const void* from, std::size_t bytes) const;
  template <class T>
  [[nodiscard]] T download(const void* from) const {
    T value;
    transfer(&value, from, sizeof(T));
    return value;
  }

  [[nodiscard]] const Kernels& kernels() const { return platform.kernels(device); }
  [[nodiscard]] bool is_capturing() const { return platform.is_capturing(handle); }

  /// Each refuses memory that is not the device's, unless the caller has vouched for its pointers.
  void check_memory(const char* name, const void* pointer) const;
  void check_memory(const Problem& problem) const;
  void check_memory(const SparseOperand& s) const;
  /// For all but a dense C.
  void check_memory(const PairProblem& problem) const;
  void check_memory(const SampledProblem& problem) const;
  /// For a problem whose A is sparse.
  void check_memory_but_a(const Problem& problem) const;
  void check_memory_of_decoding(const Problem& problem) const;
  /// For C and what the epilogue reads.
  void check_memory_of_store(const Problem& problem) const;
};

}  // namespace matloom::gpu
