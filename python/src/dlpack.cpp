// Tells matloom/_dlpack.py what a capsule holds. NumPy's own reader refuses bfloat16.
#include "dlpack.hpp"

#include <nanobind/ndarray.h>

#include <cstdint>

namespace nb = nanobind;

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

nb::tuple to_tuple(const std::int64_t* items, int count) {
  nb::list list;
  for (int i = 0; i < count; ++i) list.append(items[i]);
  return nb::tuple(list);
}

/// The capsule is not marked as used, so it goes on owning the tensor and frees it when it dies.
nb::tuple read_capsule(const nb::capsule& capsule) {
  const nb::dlpack::dltensor* tensor = nullptr;
  bool writable = false;  // a capsule without a version cannot say
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0) {
    tensor = static_cast<const nb::dlpack::dltensor*>(capsule.data());
  } else if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0) {
    const auto& versioned = *static_cast<const Versioned*>(capsule.data());
    if (versioned.major != 1) throw nb::buffer_error("matloom reads only DLPack 0.x and 1.x");
    tensor = &versioned.tensor;
    writable = (versioned.flags & (read_only_flag | copied_flag)) == 0;
  } else {
    throw nb::buffer_error("__dlpack__ did not give an unused DLPack capsule");
  }
  const auto [code, bits, lanes] = tensor->dtype;
  return nb::make_tuple(
      reinterpret_cast<std::uintptr_t>(tensor->data) + tensor->byte_offset,
      nb::make_tuple(code, bits, lanes), to_tuple(tensor->shape, tensor->ndim),
      tensor->strides == nullptr ? nb::object(nb::none()) : to_tuple(tensor->strides, tensor->ndim),
      writable);
}

}  // namespace

void add_dlpack(nb::module_& module) { module.def("read_dlpack", read_capsule); }

}  // namespace matloom::python
