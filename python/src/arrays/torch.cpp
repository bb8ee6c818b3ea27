// This file runs no Python code of matloom's on a valid tensor. torch.compile breaks its graph at a
// call of the extension, but would trace any Python function that the extension then called.
#include "arrays/torch.hpp"

#include "arrays/sparse.hpp"
#include "core/fail.hpp"
#include "huge_pages.hpp"
#include "torch/abi.hpp"
#include "torch/sparse.hpp"
#include "types.hpp"

namespace matloom::python {
namespace {

using torch::Tensor;

nb::handle module;      // torch
nb::handle forward_ad;  // torch.autograd.forward_ad

[[noreturn]] void refuse_gradient(const char* what, const char* fault, const char* remedy) {
  fail(Error::Kind::runtime, what, " ", fault,
       ", and only matloom.torch.matmul, einsum, linear and the like record derivatives: use "
       "those, ",
       remedy);
}

bool has_tangent(nb::handle tensor) {
  if (!in_forward_mode() || !tensor.attr("layout").is(module.attr("strided"))) return false;
  // Unpacking makes a view, which aborts inside a dispatch mode unless views are let through.
  const With views(module.attr("_C").attr("_SetExcludeDispatchKeyGuard")(
      module.attr("DispatchKey").attr("ADInplaceOrView"), false));
  return !forward_ad.attr("unpack_dual")(tensor).attr("tangent").is_none();
}

std::string layout_of(nb::handle tensor) {
  if (is_true(tensor.attr("is_nested"))) return "nested";
  const std::string name = str_of(tensor.attr("layout"));
  return name.substr(name.find('.') + 1);
}

[[noreturn]] void refuse_layout(const char* what, nb::handle tensor, Use use) {
  const std::string layout = layout_of(tensor);
  if (use != Use::input || !layout.starts_with("sparse")) {
    fail(Error::Kind::type, what, " is a PyTorch ", layout, " tensor, and must be a dense one");
  }
  const char* variety = nb::cast<int>(tensor.attr("dense_dim")()) > 0 ? "hybrid " : "batched ";
  fail(Error::Kind::type, what, " is a ", variety, "PyTorch ", layout, " tensor of shape ",
       to_dims(tensor.attr("shape")),
       ": it must have no dense axes, and only matloom.matmul takes a batch");
}

/// The values of a tensor of `Variety::other`, as one of another variety, or else a refusal.
nb::object ordinary(const char* what, nb::handle tensor, Use use) {
  const nb::object internals = module.attr("_C");
  if (is_true(internals.attr("_functorch").attr("is_functorch_wrapped_tensor")(tensor))) {
    refuse_gradient(what, "belongs to a torch.func transform", "or multiply outside the transform");
  }
  const bool on_gpu = is_true(tensor.attr("is_cuda"));
  if (on_gpu && !torch::gpu_kind()) {
    refuse(what, " is on a GPU, and this build of PyTorch does not show matloom its streams");
  }
  if (!on_gpu && !is_true(tensor.attr("is_cpu"))) {
    refuse(what, " is on the device ", str_of(tensor.attr("device")),
           ", not a CPU or a GPU of CUDA or ROCm");
  }
  element_type(what, tensor.attr("dtype"));
  const std::string layout = layout_of(tensor);
  if (layout != "strided" && !layout.starts_with("sparse")) refuse_layout(what, tensor, use);
  nb::object plain = nb::borrow(tensor);
  if (use != Use::output && is_true(tensor.attr("_is_zerotensor")()))
    plain = tensor.attr("clone")();
  if (layout != "strided") plain = plain.attr("resolve_conj")().attr("resolve_neg")();
  if (nb::hasattr(plain, "has_names") && is_true(plain.attr("has_names")())) {
    plain = plain.attr("rename")(nb::none());
  }
  if (Tensor::inside(plain).variety() != Tensor::Variety::other) return plain;
  fail(Error::Kind::type, what, " is a ", class_of(tensor),
       " that stands for other tensors or has its own rules for operators, so its memory need not "
       "be its values: pass the plain tensor that holds them");
}

/// An aligned copy. An input's broadcast axes stay broadcast.
nb::object aligned_copy(nb::handle tensor, const Output& view, Use use) {
  nb::object distinct = nb::borrow(tensor);
  for (int axis = 0; use != Use::output && axis < view.shape.size(); ++axis) {
    if (view.strides[axis] == 0) distinct = distinct.attr("narrow")(axis, 0, 1);
  }
  return distinct.attr("clone")().attr("expand")(to_tuple(view.shape));
}

class CachingAllocator final : public LibraryAllocator {
 public:
  using LibraryAllocator::LibraryAllocator;

  void release_cache(Device /*device*/) override {
    const nb::gil_scoped_acquire held;
    module.attr("cuda").attr("empty_cache")();
  }

 private:
  Buffer allocate_on_current(std::size_t bytes, Device device) override try {
    auto tensor =
        std::make_shared<Tensor>(Tensor::empty({static_cast<Index>(bytes)}, DType::u8, device));
    Output view{nullptr, DType::u8, {}, {}};
    tensor->describe(view, true);
    return {std::move(tensor), static_cast<std::byte*>(const_cast<void*>(view.data))};
  } catch (const std::exception& error) {
    const std::string_view message = error.what();
    fail(Error::Kind::memory, "PyTorch could not allocate ", bytes, " bytes of workspace on ",
         device, ": ", message.substr(0, message.find('\n')));
  }
};

class Torch final : public Library {
 public:
  Torch() : Library("PyTorch", true) {}

  void read(const char* what, nb::handle value, Use use, Array& x) const override {
    const Tensor& tensor = Tensor::inside(value);
    const Tensor::Variety variety = tensor.variety();
    if (variety == Tensor::Variety::other) {
      const nb::object plain = ordinary(what, value, use);
      check_gradient(what, value);
      return read(what, plain, use, x);
    }
    if (variety != Tensor::Variety::dense) return read_sparse(what, value, use, x);
    check_gradient(what, value);
    x.owner = nb::borrow(value);
    const bool resolves = use != Use::input && !tensor.is_plain();
    if (describe(what, use, x) && !resolves) return;
    x.owner = resolves ? value.attr("resolve_conj")().attr("resolve_neg")()
                       : aligned_copy(value, x.view, use);
    x.original = nb::borrow(value);
    x.copied = true;
    describe(what, use, x);
  }

  void allocate(const Dims& shape, DType type, const Array& like, Array& x) const override {
    const Device device = like.view.device;
    x.library = this;
    try {
      x.owner = Tensor::empty(shape, type, device).wrap();
    } catch (const std::exception&) {
      // Through Python, the same failure arrives as an exception of PyTorch's own class.
      const Device named = device == Device::cpu() ? device : Device::cuda(device.index);
      x.owner =
          module.attr("empty")(to_tuple(shape), nb::arg("dtype") = module.attr(long_name(type)),
                               nb::arg("device") = text(named).c_str());
    }
    describe("the result", Use::output, x);
    prepare_tensors_pages(x.view);
  }

  /// Autograd then notices if it had saved the old values for a backward pass.
  void written(nb::handle out) const override {
    attribute<"_increment_version">(attribute<"_C">(module))(nb::make_tuple(out));
  }

  const cpu::Team* team(const Array& a, const Array& b, const Output& c) const override {
    const Array& other = a.sparse ? a : b;
    return torch::team_for(a.view, b.view, c, other.sparse ? &other.sparse->operand : nullptr);
  }

  [[nodiscard]] void* stream(Device device) const override { return torch::current_stream(device); }

  [[nodiscard]] nb::object on_stream(Device device, void* stream) const override {
    return nb::module_::import_("matloom._streams")
        .attr("torch_stream")(device.index, from_pointer(stream));
  }

  [[nodiscard]] Allocator* allocator() const override { return &allocator_; }
  [[nodiscard]] Pointers pointers() const override { return Pointers::trusted; }

  void make_room(std::size_t bytes, Device device) const override {
    const nb::object memory = module.attr("cuda").attr("mem_get_info")(device.index);
    if (nb::cast<std::size_t>(memory[0]) < 2 * bytes) allocator_.release_cache(device);
  }

  /// A tensor can be given another storage, so the storage itself must be held. PyTorch's allocator
  /// uses a recorded stream when the memory is freed, which may be much later. So `lender` is
  /// recorded only if it is one of PyTorch's streams, which are never destroyed.
  [[nodiscard]] nb::object pin(nb::handle owner, nb::handle lender) const override {
    if (is_true(owner.attr("is_cuda"))) {
      const nb::object cuda = module.attr("cuda");
      owner.attr("record_stream")(cuda.attr("current_stream")(owner.attr("device")));
      if (lender.type().is(cuda.attr("Stream"))) owner.attr("record_stream")(lender);
    }
    return nb::make_tuple(owner, owner.attr("untyped_storage")());
  }

 private:
  /// Describes `x.owner`. False if it is misaligned.
  static bool describe(const char* what, Use use, Array& x) {
    const Tensor& tensor = Tensor::inside(x.owner);
    const Tensor::Fault fault = tensor.describe(x.view, use == Use::output);
    if (fault == Tensor::Fault::type) element_type(what, x.owner.attr("dtype"));
    if (fault == Tensor::Fault::storage) {
      refuse(what, " has the shape ", x.view.shape, " and the strides ", x.view.strides,
             ", which reach past the end of its storage: the storage has been resized or freed");
    }
    x.view.conjugate = tensor.is_conjugate();
    x.negated = tensor.is_negated();
    return fault == Tensor::Fault::none;
  }

  void read_sparse(const char* what, nb::handle value, Use use, Array& x) const {
    const Tensor& matrix = Tensor::inside(value);
    const std::optional<Form> form = torch::form_of(matrix);
    if (use != Use::input) refuse_layout(what, value, use);
    if (!form) {  // it has blocks
      if (nb::cast<int>(value.attr("ndim")) != 2) refuse_layout(what, value, use);
      check_gradient(what, value);
      x.copied = true;
      const nb::object to_coo = nb::module_::import_("matloom._formats").attr("blocks_to_coo");
      return read_sparse(what, to_coo(value), use, x);
    }
    if (matrix.outline(x.view) != Tensor::Fault::none) element_type(what, value.attr("dtype"));
    check_gradient(what, value);
    const torch::SparseTensors tensors(matrix);
    const auto read_array = [&](const nb::object& tensor, Array& array) {
      array.library = this;
      read(what, tensor, Use::plain, array);
    };
    Array major, minor, values;
    read_array(tensors.values.wrap(), values);
    if (values.view.shape.size() > 1 || x.view.shape.size() > 2) refuse_layout(what, value, use);
    check_sparse_axes(what, x.view.shape);
    read_array(tensors.major.wrap(), major);
    if (form == Form::coo) {
      if (major.view.strides.back() != 1) {  // one copy then serves both rows
        cast(Array(major), major.view.dtype, major);
        major.copied = true;
      }
      minor = major;
      minor.view = torch::split_indices(major.view);
    } else {
      read_array(tensors.minor->wrap(), minor);
    }
    assemble_sparse(what, *form, Dims(x.view.shape), major, minor, values, x);
  }

  mutable CachingAllocator allocator_{*this};
};

}  // namespace

const Library& torch_library() {
  if (loaded_torch == nullptr) {
    torch::load();
    module = nb::module_::import_("torch").release();
    forward_ad = nb::module_::import_("torch.autograd.forward_ad").release();
    static const Torch& instance = *new Torch;
    loaded_torch = &instance;
  }
  return *loaded_torch;
}

Allocator& torch_allocator() { return *loaded_torch->allocator(); }

bool in_forward_mode() { return PyLong_AsLong(attribute<"_current_level">(forward_ad).ptr()) >= 0; }

void check_gradient(const char* what, nb::handle tensor) {
  if (Tensor::inside(tensor).requires_grad() && torch::grad_is_enabled()) {
    refuse_gradient(what, "requires grad", "detach it, or work under torch.no_grad()");
  }
  if (has_tangent(tensor)) refuse_gradient(what, "has a forward-mode tangent", "or detach it");
}

}  // namespace matloom::python
