// The arrays of dpnp and dpctl, and any others with `__sycl_usm_array_interface__`. Each is read as
// a `usm_ndarray`, and belongs to a queue.
#include "arrays/library.hpp"
#include "core/fail.hpp"
#include "huge_pages.hpp"
#include "sycl_order.hpp"
#include "types.hpp"
#include "work.hpp"

namespace matloom::python {
namespace {

/// The `usm_ndarray` over the same memory.
nb::object unwrapped(nb::handle value) {
  if (nb::hasattr(value.type(), interned<"_pointer">()) &&
      nb::hasattr(value.type(), interned<"usm_data">())) {
    return nb::borrow(value);
  }
  if (nb::hasattr(value.type(), interned<"__usm_ndarray__">())) {
    return attribute<"__usm_ndarray__">(value);
  }
  return nb::module_::import_("matloom._usm").attr("view")(value);
}

/// dpnp gives a result the first of device, shared and host memory that an operand has.
int rank_of_memory(const Array& x) {
  const std::string kind = str_of(attribute<"usm_type">(x.owner));
  return kind == "device" ? 0 : (kind == "shared" ? 1 : 2);
}

/// A new array on the same queue and of the same USM type. Null if there is no room.
nb::object empty_like(nb::handle like, const Dims& shape, DType type) try {
  nb::dict memory;
  memory[interned<"queue">()] = attribute<"sycl_queue">(like);
  return like.type()(to_tuple(shape), numpy_descriptor(type),
                     nb::arg("buffer") = attribute<"usm_type">(like),
                     nb::arg("buffer_ctor_kwargs") = memory);
} catch (const nb::python_error& error) {
  if (!is_a(error.value(), "dpctl.memory", "USMAllocationError")) throw;
  return {};
}

class Usm final : public Library {
 public:
  Usm() : Library("dpnp or dpctl", true) {}

  void read(const char* what, nb::handle value, Use use, Array& x) const override {
    x.owner = unwrapped(value);
    if (use == Use::output && !is_true(attribute<"writable">(attribute<"flags">(x.owner)))) {
      refuse(what, " is read-only");
    }
    x.view = {data_of(x.owner), element_type(what, attribute<"dtype">(x.owner)),
              to_dims(attribute<"shape">(x.owner)), to_dims(attribute<"strides">(x.owner)),
              device_of_queue(attribute<"sycl_queue">(x.owner))};
  }

  [[nodiscard]] Named leader(Named x, Named y) const override {
    if (!queue_of(x.array->owner).equal(queue_of(y.array->owner))) {
      refuse(x.what, " and ", y.what,
             " are on different SYCL queues: to_device(queue) gives an array on another one");
    }
    return rank_of_memory(*y.array) < rank_of_memory(*x.array) ? y : x;
  }

  void allocate(const Dims& shape, DType type, const Array& like, Array& x) const override {
    if (type == DType::bf16) {
      fail(Error::Kind::type,
           "the result would be bfloat16, which dpnp and dpctl lack: choose another out_dtype");
    }
    const nb::object queue = queue_of(like.owner);
    if ((type == DType::f64 || type == DType::c128) &&
        !is_true(attribute<"has_aspect_fp64">(attribute<"sycl_device">(queue)))) {
      fail(Error::Kind::type, "the result would be ", long_name(type), ", which ", like.view.device,
           " lacks: choose a narrower dtype");
    }
    const double bytes = elements_of(shape) * size_of(type);
    x.library = this;
    // dpctl's own count of the bytes may overflow.
    x.owner = bytes < 0x1p62 ? empty_like(like.owner, shape, type) : nb::object();
    if (!x.owner) {
      fail(Error::Kind::memory, "cannot allocate a ", long_name(type), " result of shape ", shape,
           " on ", like.view.device);
    }
    x.view = {data_of(x.owner), type, shape, detail::row_major_strides(shape), like.view.device};
    constexpr double huge_from = 4 << 20;  // as in NumPy
    if (bytes >= huge_from && is_true(attribute<"is_cpu">(attribute<"sycl_device">(queue))))
      ask_for_huge_pages(x.view.data, bytes);
  }

  /// Assigning a number would wait for the queue.
  void assign(nb::handle target, nb::handle source) const override {
    Library::assign(target, !PyLong_Check(source.ptr()) ? nb::borrow(source)
                                                        : target.attr("__array_namespace__")().attr(
                                                              "full_like")(target, source));
  }

  nb::object finish(Array& result, nb::handle a, nb::handle b) const override {
    for (const nb::handle x : {a, b}) {
      const nb::handle wrap = interned<"_create_from_usm_ndarray">();
      if (nb::hasattr(x.type(), wrap)) return nb::getattr(x.type(), wrap)(result.owner);
    }
    return result.owner;
  }

  [[nodiscard]] nb::object queue_of(nb::handle array) const override {
    return attribute<"sycl_queue">(unwrapped(array));
  }

  void submit(const Array& leader, std::initializer_list<nb::handle> owners,
              const std::function<void()>& work) const override {
    nb::list held;
    for (const nb::handle owner : owners) {
      if (owner) held.append(owner);
    }
    submit_in_order(queue_of(leader.owner), held, work);
  }

 private:
  /// The address of the element whose indices are all 0.
  static void* data_of(nb::handle array) { return to_pointer(attribute<"_pointer">(array)); }
};

}  // namespace

const Library& usm_library() {
  static const Usm instance;
  return instance;
}

}  // namespace matloom::python
