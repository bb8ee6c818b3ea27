// How PyTorch stores a sparse matrix. `matmul` and the hooks of `accelerate()` both read one
// through this file, which needs no GIL.
#pragma once

#include <optional>

#include "arrays/sparse.hpp"
#include "torch/abi.hpp"

namespace matloom::python::torch {

/// Nothing for a layout that the library does not take.
inline std::optional<Form> form_of(const Tensor& matrix) {
  if (matrix.variety() == Tensor::Variety::coo) return Form::coo;
  if (matrix.is_csr()) return Form::csr;
  return matrix.is_csc() ? std::optional(Form::csc) : std::nullopt;
}

/// COO has its row and column indices as the two rows of one tensor. Narrows `indices` to the
/// first, and returns the second.
inline Output split_indices(Output& indices) {
  const Index step = indices.strides[0] * size_of(indices.dtype);
  indices.shape.erase(0);
  indices.strides.erase(0);
  Output second = indices;
  if (indices.data != nullptr) second.data = static_cast<const std::byte*>(indices.data) + step;
  return second;
}

}  // namespace matloom::python::torch
