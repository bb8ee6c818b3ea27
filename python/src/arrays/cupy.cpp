// CuPy's arrays and sparse matrices.
#include "arrays/sparse.hpp"
#include "core/fail.hpp"
#include "types.hpp"

namespace matloom::python {
namespace {

/// The modules and functions are looked up once, and kept for ever.
struct Names {
  nb::handle cuda, array_class, current_stream, current_device;
  Device::Kind kind;  ///< CuPy for ROCm keeps CUDA's names
};

/// Makes a GPU CuPy's current one, unless it is already.
class OnDevice {
 public:
  OnDevice(const Names& cupy, Device device) {
    if (nb::cast<int>(cupy.current_device()) == device.index) return;
    scope_.emplace(cupy.cuda.attr("Device")(device.index));
  }

 private:
  std::optional<With> scope_;
};

/// Its functions are called during a product, which has released the GIL.
class Pool final : public LibraryAllocator {
 public:
  Pool(const Library& library, const Names& cupy) : LibraryAllocator(library), cupy_(cupy) {}

  Buffer allocate(std::size_t bytes, Device device, void* stream) override {
    const nb::gil_scoped_acquire held;
    return LibraryAllocator::allocate(bytes, device, stream);
  }

  void release_cache(Device device) override {
    const nb::gil_scoped_acquire held;
    const OnDevice scope(cupy_, device);
    nb::module_::import_("cupy").attr("get_default_memory_pool")().attr("free_all_blocks")();
  }

 private:
  Buffer allocate_on_current(std::size_t bytes, Device device) override try {
    const OnDevice scope(cupy_, device);
    nb::object memory = cupy_.cuda.attr("alloc")(bytes);
    auto* const address = static_cast<std::byte*>(to_pointer(attribute<"ptr">(memory)));
    return {address, [owner = memory.release()](std::byte* /*address*/) {
              const nb::gil_scoped_acquire held;
              owner.dec_ref();
            }};
  } catch (const nb::python_error& error) {
    fail(error.matches(PyExc_MemoryError) ? Error::Kind::memory : Error::Kind::runtime,
         "CuPy could not allocate ", bytes, " bytes on ", device, ": ", str_of(error.value()));
  }

  const Names& cupy_;
};

class CuPy final : public Library {
 public:
  CuPy() : Library("CuPy", true) {
    const nb::object cupy = nb::module_::import_("cupy");
    const auto keep = [](nb::object x) { return x.release(); };
    cupy_.cuda = keep(cupy.attr("cuda"));
    cupy_.array_class = keep(cupy.attr("ndarray"));
    cupy_.current_stream = keep(cupy_.cuda.attr("get_current_stream"));
    cupy_.current_device = keep(cupy_.cuda.attr("get_device_id"));
    const bool on_rocm = is_true(cupy_.cuda.attr("runtime").attr("is_hip"));
    cupy_.kind = on_rocm ? Device::Kind::hip : Device::Kind::cuda;
  }

  void read(const char* what, nb::handle value, Use use, Array& x) const override {
    if (!nb::isinstance(value, cupy_.array_class)) return read_sparse(what, value, use, x);
    x.owner = nb::borrow(value);
    if (describe(what, x)) return;
    const OnDevice scope(cupy_, x.view.device);
    x.original = std::exchange(x.owner, value.attr("copy")());
    x.copied = true;
    describe(what, x);
  }

  void allocate(const Dims& shape, DType type, const Array& like, Array& x) const override {
    const Device device = like.view.device;
    const OnDevice scope(cupy_, device);
    x.library = this;
    x.owner = cupy_.array_class(to_tuple(shape), numpy_descriptor(type));
    x.view = {to_pointer(attribute<"ptr">(attribute<"data">(x.owner))), type, shape,
              detail::row_major_strides(shape), device};
  }

  void assign(nb::handle target, nb::handle source) const override {
    const With scope(target.attr("device"));
    nb::module_::import_("cupy").attr("copyto")(target, source, "unsafe");
  }

  [[nodiscard]] void* stream(Device device) const override {
    return to_pointer(attribute<"ptr">(cupy_.current_stream(device.index)));
  }

  [[nodiscard]] nb::object on_stream(Device device, void* stream) const override {
    return nb::module_::import_("matloom._streams")
        .attr("cupy_stream")(device.index, from_pointer(stream));
  }

  [[nodiscard]] Allocator* allocator() const override { return &pool_; }

  void make_room(std::size_t bytes, Device device) const override {
    const nb::object memory = cupy_.cuda.attr("Device")(device.index).attr("mem_info");
    if (nb::cast<std::size_t>(memory[0]) < 2 * bytes) pool_.release_cache(device);
  }

 private:
  /// Describes `x.owner`. False if a stride is no whole number of elements.
  bool describe(const char* what, Array& x) const {
    const nb::object memory = attribute<"data">(x.owner);
    Output& view = x.view;
    view = {to_pointer(attribute<"ptr">(memory)), element_type(what, attribute<"dtype">(x.owner)),
            to_dims(attribute<"shape">(x.owner)), to_dims(attribute<"strides">(x.owner)),
            Device{cupy_.kind, nb::cast<int>(attribute<"device_id">(memory))}};
    bool whole = true;
    for (int axis = 0; axis < view.shape.size(); ++axis) {
      whole &= view.strides[axis] % size_of(view.dtype) == 0 || view.shape[axis] <= 1;
      view.strides[axis] /= size_of(view.dtype);
    }
    return whole;
  }

  void read_sparse(const char* what, nb::handle value, Use use, Array& x) const {
    if (use == Use::plain && &library_of(value) != this) {
      fail(Error::Kind::type, what, " is a CuPy sparse matrix, but one of its arrays is a ",
           str_of(value.type().attr("__module__")), ".", class_of(value));
    }
    if (use != Use::input) refuse_as_dense(what, value);
    if (const auto form = form_named(str_of(attribute<"format">(value)))) {
      return read_sparse_attributes(what, value, *form, *this, x);
    }
    const With scope(value.attr("data").attr("device"));
    x.copied = true;
    read_sparse(what, to_csr(value), use, x);
  }

  Names cupy_;
  mutable Pool pool_{*this, cupy_};
};

}  // namespace

const Library& cupy_library() {
  static const CuPy* instance = nullptr;  // the GIL guards it
  if (instance == nullptr) instance = new CuPy;
  return *instance;
}

}  // namespace matloom::python
