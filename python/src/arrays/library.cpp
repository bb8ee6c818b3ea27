#include "arrays/library.hpp"

#include "arrays/torch.hpp"
#include "core/fail.hpp"
#include "numpy_api.hpp"
#include "runtime/dispatch.hpp"
#include "sycl_order.hpp"

namespace matloom::python {
namespace {

const Library& recognise(nb::handle value) {
  const auto is_sparse_of = [&](const char* module) {
    return is_a(value, module, "sparray") || is_a(value, module, "spmatrix");
  };
  if (PyArray_Check(value.ptr())) return numpy_library();
  if (is_a(value, "matloom._core", "Prepared")) return prepared_library();
  if (is_a(value, "matloom._core", "Packed")) return packed_library();
  if (is_a(value, "matloom._core", "RawArray")) return raw_library();
  if (is_sparse_of("scipy.sparse")) return scipy_library();
  if (is_a(value, "sparse", "SparseArray")) return pydata_library();
  if (is_a(value, "torch", "Tensor")) return torch_library();
  if (is_a(value, "cupy", "ndarray") || is_sparse_of("cupyx.scipy.sparse")) return cupy_library();
  if (is_a(value, "jax", "Array")) return jax_library();
  if (nb::hasattr(value.type(), "__sycl_usm_array_interface__")) return usm_library();
  // From NumPy 2.6 on, its scalars have `__dlpack__` too.
  if (PyArray_IsScalar(value.ptr(), Generic)) return numpy_library();
  return nb::hasattr(value.type(), "__dlpack__") ? dlpack_library() : numpy_library();
}

/// A cache of the classes that were recognised last. Each is kept alive, so that no other class can
/// get its address.
struct KnownClass {
  nb::handle type;
  const Library* library;
};
std::array<KnownClass, 16> known_classes;
std::size_t classes_met = 0;

}  // namespace

const Library& library_of(nb::handle value) {
  need_numpy();
  if (PyArray_CheckExact(value.ptr())) return numpy_library();
  for (const KnownClass& known : known_classes) {
    if (known.type.is(value.type())) return *known.library;
  }
  const Library& library = recognise(value);
  if (!attribute<"__class__">(value).is(value.type())) {
    // This is a proxy, whose `__class__` is that of the object behind it. These adapters read an
    // object's memory directly, and would misread the proxy's.
    if (&library == loaded_torch || &library == &prepared_library() ||
        &library == &packed_library() || &library == &raw_library()) {
      fail(Error::Kind::type, "a ", class_of(value), " only stands for a ",
           str_of(value.attr("__class__").attr("__name__")), ": pass that itself");
    }
    return library;
  }
  KnownClass& oldest = known_classes[classes_met++ % known_classes.size()];
  std::exchange(oldest, {value.type().inc_ref(), &library}).type.dec_ref();
  return library;
}

void Library::allocate(const Dims& shape, DType type, const Array& like, Array& array) const {
  numpy_library().allocate(shape, type, like, array);
}

void Library::assign(nb::handle target, nb::handle source) const {
  target[nb::ellipsis()] = source;
}

void Library::cast(const Array& source, DType type, Array& copy) const {
  allocate(source.view.shape, type, source, copy);
  assign(copy.owner, source.owner);
}

void Library::submit(const Array& /*leader*/, std::initializer_list<nb::handle> /*owners*/,
                     const std::function<void()>& work) const {
  const UsingAllocator memory(allocator(), pointers());
  const ReleasedGil released;
  work();
}

nb::object Library::on_stream(Device /*device*/, void* /*stream*/) const {
  return nb::module_::import_("contextlib").attr("nullcontext")();
}

void* stream_of(const Array& x) {
  if (x.view.device == Device::cpu()) return nullptr;
  const nb::object queue = x.library->queue_of(x.owner);
  return queue ? address_of_queue(queue) : x.library->stream(x.view.device);
}

void* followed_stream_of(const Array& x) {
  if (x.view.device != Device::cpu()) follow_order(x.library->queue_of(x.owner));
  return stream_of(x);
}

void refuse_as_dense(const char* what, nb::handle value) {
  fail(Error::Kind::type, what, " must be a dense array, not a ", class_of(value));
}

Buffer LibraryAllocator::allocate(std::size_t bytes, Device device, void* stream) {
  if (stream == library_.stream(device)) return allocate_on_current(bytes, device);
  return with_room(device, [&] {
    const UsingAllocator own(nullptr);
    return backend_for(device).allocate(bytes, device, stream);
  });
}

}  // namespace matloom::python
