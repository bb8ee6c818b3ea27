#include "arrays/raw.hpp"

#include <vector>

#include "arrays/numpy.hpp"
#include "arrays/sparse.hpp"
#include "core/checks.hpp"
#include "core/fail.hpp"
#include "core/problem.hpp"
#include "devices.hpp"
#include "runtime/devices.hpp"
#include "runtime/dispatch.hpp"
#include "sycl_order.hpp"
#include "types.hpp"
#include "work.hpp"

namespace matloom::python {
namespace {

std::size_t bytes_of(const Output& view) {
  std::size_t bytes = size_of(view.dtype);
  for (const Index extent : view.shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) throw std::bad_alloc();
  }
  return bytes;
}

/// An array that owns its buffers. If it is dense, its elements have no gaps between them. On a GPU
/// it is used on the default stream, unless it has a SYCL queue.
struct RawArray {
  void* add_buffer(std::size_t bytes, Device device, void* stream = nullptr) {
    return buffers.emplace_back(backend_for(device).allocate(bytes, device, stream)).get();
  }
  [[nodiscard]] void* stream() const { return queue ? address_of_queue(queue) : nullptr; }

  Array array;
  nb::object queue;
  std::vector<Buffer> buffers;
};

class Raw final : public Library {
 public:
  Raw() : Library("matloom", true) {}

  void read(const char* /*what*/, nb::handle value, Use /*use*/, Array& x) const override {
    x = nb::cast<const RawArray&>(value).array;
    x.library = this;
    x.owner = nb::borrow(value);
  }

  void allocate(const Dims& shape, DType type, const Array& like, Array& x) const override {
    const Device device = like.view.device;
    RawArray raw;
    if (like.library == this) raw.queue = queue_of(like.owner);
    Output& view = raw.array.view;
    view = {nullptr, type, shape, detail::row_major_strides(shape), device};
    view.data = raw.add_buffer(bytes_of(view), device, raw.stream());
    read("the result", nb::cast(std::move(raw)), Use::output, x);
  }

  [[nodiscard]] nb::object queue_of(nb::handle array) const override {
    return nb::cast<const RawArray&>(array).queue;
  }
};

/// A copy on a GPU of a sparse matrix, or of a NumPy array without gaps. It is complete on return.
/// `queue` is None, or the `dpctl.SyclQueue` in whose context the copy is to be.
RawArray upload(const char* what, nb::handle value, nb::handle name, nb::object queue) {
  const Device device = to_device(name);
  Array host;
  read(what, value, Use::input, host);
  RawArray raw;
  if (!queue.is_none()) raw.queue = std::move(queue);
  void* const stream = raw.stream();
  const auto move = [&](const void*& data, std::size_t bytes) {
    const ReleasedGil released;
    void* const copy = raw.add_buffer(bytes, device, stream);
    matloom::transfer(copy, data, bytes, device, stream);
    data = copy;
  };
  raw.array.view = host.view;
  raw.array.view.device = device;
  if (!host.sparse) {
    move(raw.array.view.data, bytes_of(host.view));
    return raw;
  }
  SparseOperand s = host.sparse->operand;
  move(s.row_data, row_data_size(s) * size_of(s.index_dtype));
  move(s.col_indices, s.entries * size_of(s.index_dtype));
  move(s.values, s.entries * size_of(s.dtype));
  s.device = device;
  s.prepared = nullptr;
  raw.array.sparse = {s, {}, {}};
  return raw;
}

/// What a `SparseMatrix` on the device of this name is to copy.
nb::object placed(nb::object matrix, nb::handle name, nb::object queue) {
  Array x;
  read("the matrix", matrix, Use::input, x);
  const Device device = to_device(name);
  if (!x.sparse || x.view.device == device) return matrix;
  if (x.view.device != Device::cpu()) {
    refuse("the matrix is on ", x.view.device, " and cannot be copied to ", device,
           ": only one on the CPU can");
  }
  return nb::cast(upload("the matrix", matrix, name, std::move(queue)));
}

nb::object download(const RawArray& raw) {
  const Output& view = raw.array.view;
  Array host;
  numpy_library().allocate(view.shape, view.dtype, raw.array, host);
  {
    const ReleasedGil released;
    matloom::transfer(const_cast<void*>(host.view.data), view.data, bytes_of(view), view.device,
                      raw.stream());
  }
  return host.owner;
}

/// A vector of the elements in a buffer of bytes.
void read_buffer(nb::handle buffer, DType element, Array& array) {
  const char* const what = "the matrix";
  // The copy is aligned, and NumPy need not know the element type.
  const nb::object bytes = nb::module_::import_("numpy").attr("frombuffer")(buffer, "u1");
  read(what, bytes.attr("copy")(), Use::plain, array);
  if (array.view.shape[0] % size_of(element) != 0) {
    refuse(what, " has an array of ", array.view.shape[0], " bytes, which is no whole number of ",
           long_name(element));
  }
  array.view.dtype = element;
  array.view.shape[0] /= size_of(element);
}

/// A row-major array over a buffer of bytes, whose size is checked.
RawArray from_buffer(nb::handle buffer, nb::handle extents, DType type) {
  RawArray raw;
  read_buffer(buffer, type, raw.array);
  Output& view = raw.array.view;
  const Dims shape = to_dims(extents);
  if (elements_of(shape) != elements_of(view.shape)) {
    refuse("an array of the shape ", shape, " has ", view.shape[0], " elements");
  }
  view.shape = shape;
  view.strides = detail::row_major_strides(shape);
  return raw;
}

/// A sparse matrix over three buffers of bytes, whose sizes are checked.
RawArray from_buffers(const char* form, nb::handle shape, nb::handle major, nb::handle minor,
                      nb::handle values, DType index_type, DType type) {
  const char* const what = "the matrix";
  if (index_type != DType::i32 && index_type != DType::i64) {
    refuse(what, " has indices of the type ", long_name(index_type));
  }
  std::array<Array, 3> arrays;
  read_buffer(major, index_type, arrays[0]);
  read_buffer(minor, index_type, arrays[1]);
  read_buffer(values, type, arrays[2]);
  RawArray raw;
  assemble_sparse(what, form_named(form).value(), to_dims(shape), arrays[0], arrays[1], arrays[2],
                  raw.array);
  check_operand(what, raw.array.sparse->operand);
  return raw;
}

}  // namespace

const Library& raw_library() {
  static const Raw instance;
  return instance;
}

void add_raw_arrays(nb::module_& module) {
  nb::class_<RawArray>(module, "RawArray")
      .def_static("upload", upload, nb::arg(), nb::arg(), nb::arg(), nb::arg() = nb::none())
      .def_static("from_buffer", from_buffer)
      .def_static("from_buffers", from_buffers)
      .def("download", download)
      .def("transposed", [](RawArray raw) {
        raw.array.view = transposed(raw.array.view);
        return raw;
      });
  module.def("placed", placed, nb::arg().none(), nb::arg(), nb::arg().none());
}

}  // namespace matloom::python
