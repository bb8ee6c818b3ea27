// Two places in PyTorch's objects have no accessor: a tensor's dispatch keys, and the tensor inside
// a Python object. Their offsets are found by searching a sample for the known value.
#include "torch/abi.hpp"

#include <dlfcn.h>

#include <array>
#include <cstring>
#include <new>

#include "core/fail.hpp"
#include "core/integers.hpp"
#include "cpu/machine.hpp"
#include "types.hpp"
#include "work.hpp"

namespace matloom::python::torch {
namespace {

/// `c10::IntArrayRef` and `c10::Device`.
struct Sizes {
  const Index* first;
  std::size_t count;
};
struct Place {
  std::int8_t type;
  std::int8_t index;
};
constexpr int cuda_type = 1;

/// The functions of PyTorch's stable C interface return a status, which is 0 for valid tensors.
template <class T>
using Getter = std::int32_t(const Tensor*, T*);
using TensorGetter = Tensor(const Tensor&);

struct Api {
  void* libraries = nullptr;
  bool loaded = false;
  Device::Kind gpu_kind = Device::Kind::cuda;

  Getter<Index>*rank, *storage_bytes, *storage_offset;
  Getter<Index*>*sizes, *strides;
  Getter<std::int32_t>*dtype, *device_type, *device_index, *layout;
  Getter<const void*>*input_data, *output_data;
  std::int32_t (*destroy)(void**);
  std::int32_t (*cuda_stream)(std::int32_t, void**);
  bool (*grad_enabled)();
  bool (*is_profiling)();

  Tensor (*empty_cpu)(Sizes, std::int8_t, bool, std::optional<std::int8_t>);
  Tensor (*empty_cuda)(Sizes, std::int8_t, std::optional<Place>, std::optional<std::int8_t>);
  PyObject* (*wrap)(const Tensor&);
  bool (*requires_grad)(const void*);
  bool (*is_coalesced)(const Tensor&);
  Index (*entries)(const Tensor&);
  bool (*includes)(std::uint16_t);
  bool (*excludes)(std::uint16_t);
  int (*thread_count)();
  TensorGetter *coo_indices, *coo_values, *row_starts, *col_indices, *col_starts, *row_indices,
      *values;

  std::array<std::int8_t, input_dtype_count> type_codes;
  std::array<std::optional<DType>, 128> types;
  std::int32_t csr_layout, csc_layout;
  std::array<std::uint16_t, 3> watchers;
  std::array<std::uint16_t, 2> transforms, autocasts;
  std::uint64_t usual_keys, conjugate_key, negative_key, coo_key, compressed_key;
  std::size_t keys_offset, tensor_offset;
  std::optional<cpu::Team> team;
} api;

template <class T>
T get(Getter<T>* getter, const Tensor* tensor) {
  T value{};
  getter(tensor, &value);
  return value;
}

std::uint64_t word_at(const void* object, std::size_t offset) {
  std::uint64_t word = 0;
  std::memcpy(&word, static_cast<const std::byte*>(object) + offset, sizeof word);
  return word;
}

std::size_t offset_of(std::uint64_t word, const void* object, std::size_t most_bytes) {
  for (std::size_t offset = 0; offset < most_bytes; offset += sizeof word) {
    if (word_at(object, offset) == word) return offset;
  }
  fail(Error::Kind::runtime, "matloom does not know how this version of PyTorch lays out a tensor");
}

std::int32_t constant(const std::string& name) {
  return reinterpret_cast<std::int32_t (*)()>(symbol(("aoti_torch_" + name).c_str()))();
}

void find_functions() {
  find(api.rank, "aoti_torch_get_dim");
  find(api.storage_bytes, "aoti_torch_get_storage_size");
  find(api.storage_offset, "aoti_torch_get_storage_offset");
  find(api.sizes, "aoti_torch_get_sizes");
  find(api.strides, "aoti_torch_get_strides");
  find(api.dtype, "aoti_torch_get_dtype");
  find(api.device_type, "aoti_torch_get_device_type");
  find(api.device_index, "aoti_torch_get_device_index");
  find(api.layout, "aoti_torch_get_layout");
  find(api.input_data, "torch_get_const_data_ptr");
  find(api.output_data, "torch_get_mutable_data_ptr");
  find(api.destroy, "aoti_torch_delete_tensor_object");
  find(api.grad_enabled, "aoti_torch_grad_mode_is_enabled");
  find(api.empty_cpu,
       "_ZN2at6detail9empty_cpuEN3c108ArrayRefIlEENS1_10ScalarTypeEbSt8optionalINS1_"
       "12MemoryFormatEE");
  find(api.wrap, "_Z16THPVariable_WrapRKN2at10TensorBaseE");
  find(api.requires_grad, "_ZNK3c1010TensorImpl13requires_gradEv");
  find(api.includes, "_ZN3c104impl28tls_is_dispatch_key_includedENS_11DispatchKeyE");
  find(api.excludes, "_ZN3c104impl28tls_is_dispatch_key_excludedENS_11DispatchKeyE");
  find(api.thread_count, "_ZN2at15get_num_threadsEv");
  find(api.is_profiling, "_ZN5torch8profiler4impl15profilerEnabledEv");
  find(api.coo_indices, "_ZN2at6native15_indices_sparseERKNS_6TensorE");
  find(api.coo_values, "_ZN2at6native14_values_sparseERKNS_6TensorE");
  const auto find_operator = [](auto*& function, std::string_view name) {
    find(function, text("_ZN2at4_ops", name.size(), name, "4callERKNS_6TensorE").c_str());
  };
  find_operator(api.is_coalesced, "is_coalesced");
  find_operator(api.entries, "_nnz");
  find_operator(api.row_starts, "crow_indices");
  find_operator(api.col_indices, "col_indices");
  find_operator(api.col_starts, "ccol_indices");
  find_operator(api.row_indices, "row_indices");
  find_operator(api.values, "values");
}

/// PyTorch for ROCm keeps CUDA's names, for its functions and for its tensors' device and keys.
void find_gpu_functions(nb::handle version) {
  const char* const stream = "aoti_torch_get_current_cuda_stream";
  const char* const empty =
      "_ZN2at6detail10empty_cudaEN3c108ArrayRefIlEENS1_10ScalarTypeESt8optionalINS1_"
      "6DeviceEES5_INS1_12MemoryFormatEE";
  if (is_true(version.attr("hip"))) {
    api.gpu_kind = Device::Kind::hip;
    // Should a build lack them, its tensors on the CPU can still be multiplied.
    if (dlsym(api.libraries, stream) == nullptr || dlsym(api.libraries, empty) == nullptr) return;
  } else if (version.attr("cuda").is_none()) {
    return;
  }
  find(api.cuda_stream, stream);
  find(api.empty_cuda, empty);
}

nb::object key_named(const char* name) {
  return nb::module_::import_("torch").attr("_C").attr("_parse_dispatch_key")(name);
}

bool is_active(std::uint16_t key) { return api.includes(key) && !api.excludes(key); }

void find_keys(nb::handle torch) {
  const auto bits = [&](const char* name) {
    return nb::cast<std::uint64_t>(
        torch.attr("DispatchKeySet")(key_named(name)).attr("raw_repr")());
  };
  api.usual_keys = 0;
  for (const char* name : {"CPU", "CUDA", "ADInplaceOrView", "AutogradCPU", "AutogradCUDA",
                           "AutocastCPU", "AutocastCUDA"}) {
    api.usual_keys |= bits(name);
  }
  api.conjugate_key = bits("Conjugate");
  api.negative_key = bits("Negative");
  api.coo_key = bits("SparseCPU") & ~api.usual_keys;
  api.compressed_key = bits("SparseCsrCPU") & ~api.usual_keys;
  api.watchers = {dispatch_key("Python"), dispatch_key("PreDispatch"), dispatch_key("Tracer")};
  api.transforms = {dispatch_key("FuncTorchDynamicLayerFrontMode"), dispatch_key("Functionalize")};
  api.autocasts = {dispatch_key("AutocastCPU"), dispatch_key("AutocastCUDA")};
}

bool runs_in_parallel(const Operand& a, const Operand& b, const Output& c,
                      const SparseOperand* sparse) {
  // PyTorch divides any pass over more elements than `grain` among its threads.
  constexpr double grain = 1 << 15, parallel_work = 1 << 18;
  const bool is_real = kind_of(c.dtype) >= Kind::real, for_mkl = is_real && size_of(a.dtype) >= 4;
  const double results = elements_of(c.shape);
  if (sparse != nullptr) {
    const bool listed = sparse->format == SparseOperand::Format::coo && sparse->prepared == nullptr;
    return results > grain || (for_mkl && !listed);
  }
  const Index k = a.shape.back();
  if (!is_real || k == 1 || results * static_cast<double>(k) < parallel_work) return false;
  if (for_mkl) {
    const bool has_vector = std::min(a.shape.size(), b.shape.size()) == 1 || b.shape.back() == 1 ||
                            a.shape[a.shape.size() - 2] == 1;
    return !has_vector || mkl_is_tuned();
  }
  // oneDNN takes 16-bit floats on such a CPU. Elsewhere they may get a plain loop.
  static const cpu::MatrixFeatures has = cpu::matrix_features();
  return a.dtype == DType::bf16 ? has.amx || has.avx512_bf16 : has.amx && results >= 1 << 10;
}

}  // namespace

void* symbol(const char* name) {
  void* const address = dlsym(api.libraries, name);
  if (address == nullptr) {
    fail(Error::Kind::runtime, "matloom needs PyTorch 2.11 or later, and this one lacks ", name);
  }
  return address;
}

void load() {
  if (api.loaded) return;
  const nb::object torch = nb::module_::import_("torch");
  api.libraries =
      dlopen(str_of(torch.attr("_C").attr("__file__")).c_str(), RTLD_LAZY | RTLD_NOLOAD);
  find_functions();
  find_gpu_functions(torch.attr("version"));
  for (int i = 0; i < input_dtype_count; ++i) {
    const auto type = static_cast<DType>(i);
    api.type_codes[i] = static_cast<std::int8_t>(constant(text("dtype_", long_name(type))));
    api.types.at(api.type_codes[i]) = type;
  }
  api.csr_layout = constant("layout_sparse_csr");
  api.csc_layout = constant("layout_sparse_csc");
  find_keys(torch);
  api.team = cpu::team_of(api.libraries);

  const Tensor sample = Tensor::empty({0}, DType::f32, Device::cpu());
  const nb::object object = sample.wrap();
  const nb::object keys = torch.attr("_C").attr("_dispatch_keys")(object).attr("raw_repr")();
  api.keys_offset = offset_of(nb::cast<std::uint64_t>(keys), sample.impl_, 256);
  api.tensor_offset = offset_of(reinterpret_cast<std::uintptr_t>(sample.impl_), object.ptr(),
                                Py_TYPE(object.ptr())->tp_basicsize);
  api.loaded = true;
}

Tensor::~Tensor() {
  // PyTorch deletes the copy as an `at::Tensor`. Without memory for it, the tensor is leaked.
  if (impl_ != nullptr) api.destroy(new (std::nothrow) void*(impl_));
}

const Tensor& Tensor::inside(nb::handle object) {
  return *reinterpret_cast<const Tensor*>(reinterpret_cast<const std::byte*>(object.ptr()) +
                                          api.tensor_offset);
}

nb::object Tensor::wrap() const { return checked(api.wrap(*this)); }

Tensor Tensor::empty(const Dims& shape, DType type, Device device) {
  const Sizes sizes{shape.begin(), static_cast<std::size_t>(shape.size())};
  const std::int8_t code = api.type_codes[static_cast<int>(type)];
  if (device == Device::cpu()) return api.empty_cpu(sizes, code, false, std::nullopt);
  return api.empty_cuda(sizes, code, Place{cuda_type, static_cast<std::int8_t>(device.index)},
                        std::nullopt);
}

std::uint64_t Tensor::unusual_keys() const {
  return word_at(impl_, api.keys_offset) & ~api.usual_keys;
}

Tensor::Variety Tensor::variety() const {
  if (api.empty_cuda == nullptr && get(api.device_type, this) != 0) return Variety::other;
  const std::uint64_t keys = unusual_keys();
  if ((keys & ~(api.conjugate_key | api.negative_key)) == 0) return Variety::dense;
  if (keys == api.coo_key) return Variety::coo;
  return keys == api.compressed_key ? Variety::compressed : Variety::other;
}

bool Tensor::is_conjugate() const { return (unusual_keys() & api.conjugate_key) != 0; }
bool Tensor::is_negated() const { return (unusual_keys() & api.negative_key) != 0; }
bool Tensor::is_plain() const { return unusual_keys() == 0 && variety() == Variety::dense; }
bool Tensor::requires_grad() const { return api.requires_grad(impl_); }
bool Tensor::is_csr() const { return get(api.layout, this) == api.csr_layout; }
bool Tensor::is_csc() const { return get(api.layout, this) == api.csc_layout; }

Tensor::Fault Tensor::outline(Output& view) const {
  const std::optional<DType> type = api.types.at(get(api.dtype, this));
  if (!type) return Fault::type;
  view.dtype = *type;
  const Index* const sizes = get(api.sizes, this);
  view.shape = Dims(sizes, sizes + get(api.rank, this));
  view.device = get(api.device_type, this) == cuda_type
                    ? Device{api.gpu_kind, get(api.device_index, this)}
                    : Device::cpu();
  return Fault::none;
}

Tensor::Fault Tensor::describe(Output& view, bool writable) const {
  if (const Fault fault = outline(view); fault != Fault::none) return fault;
  const Index* const strides = get(api.strides, this);
  view.strides = Dims(strides, strides + view.shape.size());
  view.data = nullptr;
  // PyTorch has checked that this does not overflow, and has no negative strides.
  Index reach = get(api.storage_offset, this) + 1;
  for (int axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] == 0) return Fault::none;
    reach += (view.shape[axis] - 1) * strides[axis];
  }
  if (reach * size_of(view.dtype) > get(api.storage_bytes, this)) return Fault::storage;
  view.data = get(writable ? api.output_data : api.input_data, this);
  if (view.data == nullptr) return Fault::storage;
  const auto address = reinterpret_cast<std::uintptr_t>(view.data);
  return (address & (alignment_of(view.dtype) - 1)) == 0 ? Fault::none : Fault::alignment;
}

SparseTensors::SparseTensors(const Tensor& x)
    : major((x.is_csr()   ? api.row_starts
             : x.is_csc() ? api.col_starts
                          : api.coo_indices)(x)),
      values((x.variety() == Tensor::Variety::coo ? api.coo_values : api.values)(x)) {
  if (x.is_csr() || x.is_csc()) minor.emplace((x.is_csr() ? api.col_indices : api.row_indices)(x));
}

bool is_coalesced(const Tensor& matrix) { return api.is_coalesced(matrix); }

Index entries_of(const Tensor& matrix) { return api.entries(matrix); }

bool is_profiling() { return api.is_profiling(); }
bool grad_is_enabled() { return api.grad_enabled(); }

bool is_watched() { return std::ranges::any_of(api.watchers, is_active); }
bool is_transformed() { return std::ranges::any_of(api.transforms, is_active); }
bool is_autocasting() { return !std::ranges::all_of(api.autocasts, api.excludes); }

std::uint16_t dispatch_key(const char* name) {
  return nb::cast<std::uint16_t>(nb::int_(key_named(name)));
}

int thread_count() { return api.thread_count(); }

bool mkl_is_tuned() {
#if defined(__x86_64__)
  return __builtin_cpu_is("intel") != 0;
#else
  return false;
#endif
}

const cpu::Team* team_for(const Operand& a, const Operand& b, const Output& c,
                          const SparseOperand* sparse) {
  if (!api.team || !(cpu::team_is_started() || runs_in_parallel(a, b, c, sparse))) return nullptr;
  return thread_count() > 1 ? &*api.team : nullptr;
}

std::optional<Device::Kind> gpu_kind() {
  return api.empty_cuda != nullptr ? std::optional(api.gpu_kind) : std::nullopt;
}

void* current_stream(Device device) {
  void* stream = nullptr;
  if (api.cuda_stream(device.index, &stream) != 0) {
    fail(Error::Kind::runtime, "PyTorch has no current stream on ", device);
  }
  return stream;
}

}  // namespace matloom::python::torch
