// The extension module `matloom._core`: products of operands that Python has already described as
// addresses, shapes and strides. The tuples read here are defined in matloom/_operands.py.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <complex>
#include <cstddef>
#include <cstdint>
#include <string>

#include "api/dispatch.hpp"
#include "cuda/backend.hpp"
#include "interpreter.hpp"
#include "matloom/matloom.hpp"
#include "ndarray.hpp"
#include "tiles.hpp"

namespace nb = nanobind;

namespace matloom::python {
namespace {

void* to_pointer(nb::handle address) {
  void* pointer = PyLong_AsVoidPtr(address.ptr());
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return pointer;
}

DType to_dtype(nb::handle code) { return static_cast<DType>(nb::cast<std::uint8_t>(code)); }

/// The CPU is -1, and a GPU its index.
Device to_device(int index) { return index < 0 ? Device::cpu() : Device::cuda(index); }

Dims to_dims(nb::handle items) {
  Dims dims;
  for (const nb::handle item : items) dims.push_back(nb::cast<Index>(item));
  return dims;
}

Output to_dense(const nb::tuple& x) {
  Output dense(to_pointer(x[0]), to_dtype(x[1]), to_dims(x[2]), to_dims(x[3]),
               to_device(nb::cast<int>(x[4])));
  dense.conjugate = nb::cast<bool>(x[5]);
  return dense;
}

SparseOperand to_sparse(const nb::tuple& x) {
  SparseOperand sparse;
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
Scalar to_scalar(nb::handle x) {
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

Options to_options(const nb::tuple& x) {
  return {.alpha = to_scalar(x[0]),
          .beta = to_scalar(x[1]),
          .dtype = to_dtype(x[2]),
          .precision = static_cast<Precision>(nb::cast<std::uint8_t>(x[3])),
          .batch_invariant = nb::cast<bool>(x[4]),
          .stream = to_pointer(x[5])};
}

/// Calls `visit` with A and B, each as the kind of operand that it is.
template <class Visitor>
auto visit_inputs(const nb::tuple& a, const nb::tuple& b, Visitor visit) {
  // A dense operand has its strides where a sparse one has the address of its rows.
  if (nb::isinstance<nb::int_>(a[3])) return visit(to_sparse(a), to_dense(b));
  if (nb::isinstance<nb::int_>(b[3])) return visit(to_dense(a), to_sparse(b));
  return visit(to_dense(a), to_dense(b));
}

void multiply(const nb::tuple& first, const nb::tuple& second, const nb::tuple& result,
              const nb::tuple& settings) {
  const Output c = to_dense(result);
  const Options options = to_options(settings);
  visit_inputs(first, second, [&](const auto& a, const auto& b) {
    const ReleasedGil released;
    matmul(a, b, c, options);
  });
}

std::string explain_product(const nb::tuple& first, const nb::tuple& second,
                            const nb::tuple& result, const nb::tuple& settings) {
  const Output c = to_dense(result);
  const Options options = to_options(settings);
  return visit_inputs(first, second, [&](const auto& a, const auto& b) {
    const ReleasedGil released;
    return explain(backend_for(c.device), make_problem(a, b, c, options)).describe();
  });
}

nb::tuple shape_of_product(nb::handle a, nb::handle b) {
  nb::list shape;
  for (const Index extent : result_shape(to_dims(a), to_dims(b))) shape.append(extent);
  return nb::tuple(shape);
}

/// GPU memory for the command line, which has no array library on the GPU.
struct DeviceBuffer {
  DeviceBuffer(std::size_t size, int index)
      : bytes(size),
        device(Device::cuda(index)),
        memory(size == 0 ? nullptr : backend_for(device).allocate(size, device, nullptr)) {}

  void transfer(void* to, const void* from) const {
    if (bytes != 0) cuda::transfer(to, from, bytes, device);
  }

  std::size_t bytes;
  Device device;
  Buffer memory;
};

void add_device_buffer(nb::module_& module) {
  using Self = const DeviceBuffer&;
  nb::class_<DeviceBuffer>(module, "DeviceBuffer")
      .def(nb::init<std::size_t, int>())
      .def_prop_ro("address",
                   [](Self x) { return reinterpret_cast<std::uintptr_t>(x.memory.get()); })
      .def("upload", [](Self x, nb::handle from) { x.transfer(x.memory.get(), to_pointer(from)); })
      .def("download", [](Self x, nb::handle to) { x.transfer(to_pointer(to), x.memory.get()); });
  module.def("synchronize", [](int index) { cuda::synchronize(Device::cuda(index), nullptr); });
  module.def("device_count", cuda::device_count);
}

void translate(const std::exception_ptr& failure, void* /*payload*/) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    set_exception(error);
  }
}

void define(nb::module_& module) {
  // A daemon thread in the middle of a product holds references for ever; that is not worth a
  // report.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  if (!add_ndarray_functions(module.ptr())) throw nb::python_error();
  module.attr("__version__") = MATLOOM_VERSION;
  module.def("multiply", multiply);
  module.def("explain", explain_product);
  module.def("result_shape", shape_of_product);
  module.def("describe_machine", describe_machine);
  module.def("set_num_threads", set_num_threads, nb::arg("n"),
             "Cap the CPU threads of later products, the caller included. Results do not change.");
  module.def("get_num_threads", get_num_threads, "The most CPU threads that a product uses.");
  add_device_buffer(module);
  add_tile_queries(module);
}

}  // namespace
}  // namespace matloom::python

NB_MODULE(_core, module) { matloom::python::define(module); }
