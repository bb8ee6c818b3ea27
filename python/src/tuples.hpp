// Reads the operands and options that Python has described as addresses, shapes and strides. The
// tuples are defined in matloom/_operands.py. What is read borrows from its tuple.
#pragma once

#include <nanobind/nanobind.h>

#include <complex>
#include <cstdint>
#include <memory>

#include "core/dtype.hpp"
#include "core/integers.hpp"
#include "interpreter.hpp"
#include "matloom/matloom.hpp"

namespace matloom::python {

namespace nb = nanobind;

inline void* to_pointer(nb::handle address) {
  void* pointer = PyLong_AsVoidPtr(address.ptr());
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return pointer;
}

inline DType to_dtype(nb::handle code) { return static_cast<DType>(nb::cast<std::uint8_t>(code)); }

/// The CPU is -1, and a GPU its index.
inline Device to_device(int index) { return index < 0 ? Device::cpu() : Device::cuda(index); }
inline int from_device(Device device) { return device == Device::cpu() ? -1 : device.index; }

inline Dims to_dims(nb::handle items) {
  Dims dims;
  for (const nb::handle item : items) dims.push_back(nb::cast<Index>(item));
  return dims;
}

inline Output to_dense(const nb::tuple& x) {
  Output dense(to_pointer(x[0]), to_dtype(x[1]), to_dims(x[2]), to_dims(x[3]),
               to_device(nb::cast<int>(x[4])));
  dense.conjugate = nb::cast<bool>(x[5]);
  return dense;
}

inline SparseOperand to_sparse(const nb::tuple& x) {
  SparseOperand sparse;
  if (const nb::object owner = x[10]; nb::isinstance<nb::capsule>(owner)) {
    sparse =
        **static_cast<std::shared_ptr<const SparseMatrix>*>(nb::borrow<nb::capsule>(owner).data());
    sparse.transpose = nb::cast<bool>(x[9]);
    return sparse;
  }
  sparse.values = to_pointer(x[0]);
  sparse.dtype = to_dtype(x[1]);
  sparse.row_data = to_pointer(x[3]);
  sparse.device = to_device(nb::cast<int>(x[4]));
  sparse.col_indices = to_pointer(x[5]);
  sparse.index_dtype = to_dtype(x[6]);
  sparse.entries = nb::cast<Index>(x[7]);
  sparse.format = nb::cast<bool>(x[8]) ? SparseOperand::Format::csr : SparseOperand::Format::coo;
  sparse.transpose = nb::cast<bool>(x[9]);
  const Dims shape = to_dims(x[2]);
  sparse.rows = shape[sparse.transpose ? 1 : 0];
  sparse.cols = shape[sparse.transpose ? 0 : 1];
  return sparse;
}

/// An int of 64 bits, any other number, or a dense operand without axes on a GPU.
inline Scalar to_scalar(nb::handle x) {
  if (nb::isinstance<nb::tuple>(x)) {
    const Output dense = to_dense(nb::borrow<nb::tuple>(x));
    return visit_dtype(dense.dtype, [&]<class T>(std::type_identity<T>) {
      return Scalar::on_device(static_cast<const T*>(dense.data));
    });
  }
  if (const auto exact = exact_scalar(x.ptr())) return *exact;
  const Py_complex number = PyComplex_AsCComplex(x.ptr());
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return std::complex(number.real, number.imag);
}

inline Options to_options(const nb::tuple& x) {
  return {.alpha = to_scalar(x[0]),
          .beta = to_scalar(x[1]),
          .dtype = to_dtype(x[2]),
          .precision = static_cast<Precision>(nb::cast<std::uint8_t>(x[3])),
          .batch_invariant = nb::cast<bool>(x[4]),
          .stream = to_pointer(x[5]),
          .backend = static_cast<Options::Backend>(nb::cast<std::uint8_t>(x[6]))};
}

/// Calls `visit` with A and B, each as the kind of operand that it is.
template <class Visitor>
auto visit_inputs(const nb::tuple& a, const nb::tuple& b, Visitor visit) {
  // A dense operand has its strides where a sparse one has the address of its rows.
  if (nb::isinstance<nb::int_>(a[3])) return visit(to_sparse(a), to_dense(b));
  if (nb::isinstance<nb::int_>(b[3])) return visit(to_dense(a), to_sparse(b));
  return visit(to_dense(a), to_dense(b));
}

}  // namespace matloom::python
