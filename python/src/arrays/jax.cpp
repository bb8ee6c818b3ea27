// JAX arrays, read through DLPack. JAX shows no stream, so on a GPU the host waits for the
// operands, and again for the product, which runs on the default stream.
#include "arrays/dlpack.hpp"
#include "core/fail.hpp"
#include "devices.hpp"
#include "runtime/devices.hpp"
#include "types.hpp"

namespace matloom::python {
namespace {

/// What needs JAX's own context managers and tracing.
nb::object helper(const char* name) { return nb::module_::import_("matloom._jax").attr(name); }

class Jax final : public Library {
 public:
  Jax() : Library("JAX", true) {}

  void read(const char* what, nb::handle value, Use use, Array& x) const override {
    const Device device = to_device(helper("ready_device")(what, value));
    if (use == Use::output) refuse(what, " is a JAX array, which is read-only");
    if (device == Device::cpu()) {
      return numpy_library().read(what, view_through_dlpack(what, value), use, x);
    }
    // The capsule holds the memory even if the array is deleted.
    const nb::object capsule = value.attr("__dlpack__")();
    read_capsule(what, capsule, x.view);
    x.view.device = device;
    x.owner = nb::make_tuple(value, capsule);
  }

  /// JAX's arrays are immutable, but no other code has seen this one yet, so we may write it.
  void allocate(const Dims& shape, DType type, const Array& like, Array& x) const override {
    const Device device = like.view.device;
    const nb::object array = helper("empty")(to_tuple(shape), long_name(type), from_device(device));
    python::read("the result", array, Use::plain, x);
  }

  void cast(const Array& source, DType type, Array& copy) const override {
    if (source.view.device == Device::cpu()) return numpy_library().cast(source, type, copy);
    python::read("the copy", helper("cast")(source.owner[0], long_name(type)), Use::plain, copy);
  }

  nb::object finish(Array& result, nb::handle a, nb::handle b) const override {
    const bool on_host = result.view.device == Device::cpu();
    return helper("adopt")(on_host ? result.owner : nb::object(result.owner[0]), a, b);
  }

  void release(Device device) const override {
    const ReleasedGil released;
    matloom::synchronize(device, nullptr);
  }
};

}  // namespace

const Library& jax_library() {
  static const Jax instance;
  return instance;
}

}  // namespace matloom::python
