// A sparse product, as the modules that time one receive it.
#pragma once

#include <complex>
#include <cstdint>

#include "array.hpp"

namespace bench {

/// Mirrors `Job` in peers/sparse_native.py. B and C are unpadded row-major matrices, or vectors.
struct SparseJob {
  using Index = std::int32_t;

  Array row_data;  ///< COO's row indices or CSR's row starts
  Array col_indices;
  Array values;
  Array b;
  Array c;
  bool coo;
  bool trusted;
  bool on_gpu;
  void* stream;
  void* prepared;     ///< from the module's `prepare_sparse` until its `release_sparse`
  const char* error;  ///< set by a call that failed

  [[nodiscard]] Word rows() const { return c.shape[0]; }
  [[nodiscard]] Word cols() const { return b.shape[0]; }
  [[nodiscard]] Word entries() const { return values.shape[0]; }
  [[nodiscard]] Word width() const { return b.rank == 1 ? 1 : b.shape[1]; }

  /// Calls `action` with a zero of the values' type.
  template <class Action>
  void with_type(Action action) const {
    switch (values.type()) {
      case matloom::DType::f32: return action(float{});
      case matloom::DType::f64: return action(double{});
      case matloom::DType::c64: return action(std::complex<float>{});
      case matloom::DType::c128: return action(std::complex<double>{});
      default: return;
    }
  }
};

}  // namespace bench
