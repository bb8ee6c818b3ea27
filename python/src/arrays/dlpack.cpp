// An array on the CPU is read as a NumPy view of its memory. NumPy's own reader refuses bfloat16.
// The protocol has no way to make an array, so a new result is NumPy's.
#include "arrays/dlpack.hpp"

#include <nanobind/ndarray.h>

#include "core/fail.hpp"
#include "types.hpp"

namespace matloom::python {
namespace {

/// DLPack's `DLManagedTensorVersioned`. Only the version has the same place in other major ones.
struct Versioned {
  std::uint32_t major;
  std::uint32_t minor;
  void* context;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
  nb::dlpack::dltensor tensor;
};

constexpr std::uint64_t read_only_flag = 1;
constexpr std::uint64_t copied_flag = 2;

enum DeviceCode {
  cpu = 1,
  cuda = 2,
  cuda_pinned = 3,
  rocm = 10,
  rocm_pinned = 11,
  managed = 13,
  oneapi = 14
};

DType type_of(const char* what, nb::dlpack::dtype element) {
  constexpr const char* kinds[] = {"int", "uint", "float", "", "bfloat", "complex", "bool"};
  const int code = element.code, bits = element.bits;
  constexpr int e4m3fn = 10, e5m2 = 12;
  if (element.lanes == 1 && bits == 8 && (code == e4m3fn || code == e5m2))
    return code == e5m2 ? DType::f8e5m2 : DType::f8e4m3;
  if (element.lanes == 1 && code < std::ssize(kinds)) {
    const std::string name = kinds[code] + std::to_string(bits);
    if (const auto type = type_named(name == "bool8" ? "bool" : name)) return *type;
  }
  fail(Error::Kind::type, what, " has a type that matloom does not multiply: DLPack's code ", code,
       ", with ", element.lanes, " x ", bits, " bits");
}

nb::object export_from_host(const char* what, nb::handle array) {
  const int code = nb::cast<int>(nb::int_(array.attr("__dlpack_device__")()[0]));
  if (code != cpu && code != cuda_pinned && code != rocm_pinned) {
    const std::string where = code == cuda || code == managed ? "a CUDA GPU"
                              : code == rocm                  ? "a ROCm GPU"
                              : code == oneapi                ? "a SYCL device"
                                                              : text("DLPack's device type ", code);
    refuse(what, " is on ", where, ", and matloom reads a ", class_of(array),
           " through DLPack, on the CPU only: without a copy, ",
           code == oneapi ? "dpnp.from_dlpack gives an array that it takes"
                          : "torch.from_dlpack and cupy.from_dlpack give an array that it takes on "
                            "a GPU of CUDA or ROCm");
  }
  try {
    return array.attr("__dlpack__")(nb::arg("max_version") = nb::make_tuple(1, 0));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return array.attr("__dlpack__")();  // a producer from before DLPack 1.0
}

class DLPack final : public Library {
 public:
  DLPack() : Library("DLPack", false) {}

  void read(const char* what, nb::handle value, Use use, Array& x) const override {
    numpy_library().read(what, view_through_dlpack(what, value), use, x);
  }
};

}  // namespace

const Library& dlpack_library() {
  static const DLPack instance;
  return instance;
}

bool read_capsule(const char* what, nb::handle capsule, Output& view) {
  const nb::dlpack::dltensor* tensor = nullptr;
  bool writable = false;  // a capsule without a version cannot say
  const auto contents = [&](const char* name) {
    return PyCapsule_IsValid(capsule.ptr(), name) != 0 ? PyCapsule_GetPointer(capsule.ptr(), name)
                                                       : nullptr;
  };
  if (const auto* versioned = static_cast<const Versioned*>(contents("dltensor_versioned"))) {
    tensor = versioned->major == 1 ? &versioned->tensor : nullptr;
    writable = tensor != nullptr && (versioned->flags & (read_only_flag | copied_flag)) == 0;
  } else {
    tensor = static_cast<const nb::dlpack::dltensor*>(contents("dltensor"));
  }
  if (tensor == nullptr) {
    PyErr_SetString(PyExc_BufferError, "__dlpack__ gave no unused capsule of DLPack 0.x or 1.x");
    throw nb::python_error();
  }
  view.data = static_cast<const std::byte*>(tensor->data) + tensor->byte_offset;
  view.dtype = type_of(what, tensor->dtype);
  view.shape = Dims(tensor->shape, tensor->shape + tensor->ndim);
  view.strides = tensor->strides == nullptr ? detail::row_major_strides(view.shape)
                                            : Dims(tensor->strides, tensor->strides + tensor->ndim);
  return writable;
}

nb::object view_through_dlpack(const char* what, nb::handle array) {
  nb::object capsule = export_from_host(what, array);
  Output view{nullptr, DType::f64, {}, {}};
  const bool writable = read_capsule(what, capsule, view);
  if (view.data == nullptr && std::ranges::count(view.shape, 0) == 0) {
    refuse(what, " has elements but no memory");
  }
  for (Index& stride : view.strides) stride *= size_of(view.dtype);
  // A null address would ask NumPy for new memory, and an empty array's is never read.
  void* const data = view.data == nullptr ? capsule.ptr() : const_cast<void*>(view.data);
  auto* const descriptor = numpy_descriptor(view.dtype).release().ptr();
  nb::object result = checked(PyArray_NewFromDescr(
      &PyArray_Type, reinterpret_cast<PyArray_Descr*>(descriptor), view.shape.size(),
      view.shape.begin(), view.strides.begin(), data, writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (PyArray_SetBaseObject(as_array(result), capsule.release().ptr()) != 0) {
    throw nb::python_error();
  }
  return result;
}

}  // namespace matloom::python
