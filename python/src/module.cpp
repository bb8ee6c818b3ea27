// The extension module `matloom._core`: products of operands that Python has already described as
// addresses, shapes and strides.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <cstddef>
#include <cstdint>
#include <string>

#include "api/dispatch.hpp"
#include "cpu/machine.hpp"
#include "cuda/backend.hpp"
#include "dlpack.hpp"
#include "interpreter.hpp"
#include "matloom/matloom.hpp"
#include "ndarray.hpp"
#include "queue.hpp"
#include "signals.hpp"
#include "sparse.hpp"
#include "tiles.hpp"
#include "tuples.hpp"

namespace matloom::python {
namespace {

void multiply(const nb::tuple& first, const nb::tuple& second, const nb::tuple& result,
              const nb::tuple& settings) {
  const Output c = to_dense(result);
  const Options options = to_options(settings);
  visit_inputs(first, second,
               [&](const auto& a, const auto& b) { multiply_released(a, b, c, options); });
}

std::string explain_product(const nb::tuple& first, const nb::tuple& second,
                            const nb::tuple& result, const nb::tuple& settings) {
  const Output c = to_dense(result);
  const Options options = to_options(settings);
  return visit_inputs(first, second, [&](const auto& a, const auto& b) {
    const ReleasedGil released;
    const auto problem = make_problem(a, b, c, options);
    return explain(backend_for(c.device, options.backend), problem).describe();
  });
}

nb::tuple shape_of_product(nb::handle a, nb::handle b) {
  nb::list shape;
  for (const Index extent : result_shape(to_dims(a), to_dims(b))) shape.append(extent);
  return nb::tuple(shape);
}

/// GPU memory for the command line and for pickles, which have no array library on the GPU.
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
  module.def("synchronize", [](int index, nb::handle stream) {
    void* const order = to_pointer(stream);
    const ReleasedGil released;
    cuda::synchronize(Device::cuda(index), order);
  });
  module.def("device_count", cuda::device_count);
}

void translate(const std::exception_ptr& failure, void* /*payload*/) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    set_exception(error);
  } catch (const cpu::Interrupted&) {
    return;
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
  module.def("_limit_this_thread", cpu::limit_this_thread);
  module.def("progress", [] { return progress; });
  add_device_buffer(module);
  add_dlpack(module);
  add_queues(module);
  add_sparse(module);
  add_tile_queries(module);
}

}  // namespace
}  // namespace matloom::python

NB_MODULE(_core, module) { matloom::python::define(module); }

// By this symbol threadpoolctl tells this file from other packages' `_core`.
extern "C" MATLOOM_API const char matloom_extension = 0;
