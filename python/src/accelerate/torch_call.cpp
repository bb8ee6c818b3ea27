#include "accelerate/torch_call.hpp"

#include <cmath>

#include "accelerate/hooks.hpp"
#include "accelerate/model.hpp"
#include "arrays/torch.hpp"
#include "huge_pages.hpp"
#include "matloom/matloom.hpp"
#include "runtime/devices.hpp"
#include "runtime/dispatch.hpp"
#include "torch/sparse.hpp"

namespace matloom::python::accelerate {
namespace {

using torch::Tensor;

void* context = nullptr;  // `at::globalContext()`
Tensor (*detached)(const Tensor&) = nullptr;
int (*float32_precision)(void* context, int backend, int operation) = nullptr;

/// Whether PyTorch multiplies this type. For any other it raises an error, which we must not hide.
bool host_multiplies(DType type, Device device, bool sparse) {
  if (sparse) return kind_of(type) >= Kind::real && size_of(type) >= 4;
  if (kind_of(type) >= Kind::real) return true;
  return device == Device::cpu() && (facts_of(type).is_signed || type == DType::u8);
}

bool read_dense(const Tensor& tensor, Output& view, bool writable = false) {
  return tensor.is_plain() && tensor.describe(view, writable) == Tensor::Fault::none;
}

/// PyTorch refuses or rounds a number that its type does not hold, so those are left to it.
bool read_number(const torch::Number& number, DType type, Scalar& scalar) {
  constexpr double largest_f16 = 65504;
  const std::optional<double> value = number.real();
  if (!value || !(std::abs(*value) <= largest_f16)) return false;
  scalar = *value;
  return kind_of(type) >= Kind::real ||
         (number.tag == torch::Number::integral && (*value == 0 || *value == 1));
}

/// Whether the bytes between the first and the last element of each meet. No stride is negative.
bool ranges_meet(const Output& x, const Output& y) {
  const auto end_of = [](const Output& z) {
    Index reach = 1;
    for (int i = 0; i < z.shape.size(); ++i) reach += (z.shape[i] - 1) * z.strides[i];
    return static_cast<const std::byte*>(z.data) + reach * size_of(z.dtype);
  };
  return std::less<>{}(x.data, end_of(y)) && std::less<>{}(y.data, end_of(x));
}

}  // namespace

bool may_round_inputs(Device device) {
  constexpr int cuda_backend = 1, mkldnn_backend = 2, matmul_operation = 3, ieee = 1;
  const int backend = device == Device::cpu() ? mkldnn_backend : cuda_backend;
  return float32_precision(context, backend, matmul_operation) > ieee;
}

void prepare_torch_calls() {
  torch_library();
  context = reinterpret_cast<void* (*)()>(torch::symbol("_ZN2at13globalContextEv"))();
  torch::find(detached, "_ZN2at4_ops6detach4callERKNS_6TensorE");
  torch::find(float32_precision,
              "_ZNK2at7Context16float32PrecisionENS_14Float32BackendENS_9Float32OpE");
}

TorchCall::TorchCall(const TorchArguments& call)
    : request{Host::torch, call.name}, verdict(unsupported), call_(call) {
  if (read_pair()) {
    verdict = judge(request);
    return;
  }
  if (call.name == std::string_view(listed_pair) || !read_operands() ||
      (call.addend != nullptr && !read_addend()))
    return;
  const Device device = request.device;
  if (device == Device::cpu()) {
    request.threads = torch::thread_count();
  } else {
    options_.stream = request.stream = torch::current_stream(device);
  }
  verdict = judge(request);
  if (!verdict.ours) return;
  if (sparse_ != nullptr) {
    if (device != Device::cpu() && matloom::is_capturing(device, request.stream)) {
      verdict = {false, "it is sparse, and a graph is being captured"};
    } else if (!borrow_matrix(*sparse_)) {
      verdict = unsupported;
    }
  } else if (holds(DType::c64, request.type) && size_of(request.type) >= 4 &&
             may_round_inputs(device)) {
    verdict = {false, "PyTorch may use TF32 or bf16 for it"};
  }
}

bool TorchCall::read_pair() {
  const TorchArguments& x = call_;
  if (x.a.is_plain() || x.b.is_plain() || x.out != nullptr) return false;
  // PyTorch hands two COO matrices on to an operator of their own.
  const bool listed = x.name == std::string_view(listed_pair);
  const auto read = [&](const Tensor& matrix, Output& view) {
    const Tensor::Variety variety = matrix.variety();
    return (listed ? variety == Tensor::Variety::coo
                   : variety == Tensor::Variety::compressed && matrix.is_csr()) &&
           matrix.outline(view) == Tensor::Fault::none && view.shape.size() == 2 &&
           view.device == Device::cpu();
  };
  if (!read(x.a, a_) || !read(x.b, b_) || a_.dtype != b_.dtype || a_.shape[1] != b_.shape[0] ||
      !host_multiplies(a_.dtype, a_.device, true)) {
    return false;
  }
  // `torch.sparse.mm` adds zero times an empty matrix.
  if (x.addend != nullptr && (!read(*x.addend, addend_) || addend_.dtype != a_.dtype ||
                              addend_.shape != Dims{a_.shape[0], b_.shape[1]} ||
                              torch::entries_of(*x.addend) != 0 || x.alpha->real() != 1)) {
    return false;
  }
  request = {Host::torch,
             x.name,
             a_.dtype,
             {},
             1,
             a_.shape[0],
             b_.shape[1],
             a_.shape[1],
             Storage::by_row,
             true,
             torch::entries_of(x.a) + torch::entries_of(x.b),
             !listed};
  request.threads = torch::thread_count();
  return true;
}

bool TorchCall::multiply_pair() {
  const nb::gil_scoped_acquire held;
  const cpu::UsingTeam limit(nullptr, request.threads);
  const nb::object product = nb::module_::import_("matloom._accelerate._torch")
                                 .attr("multiply_pair")(call_.a.wrap(), call_.b.wrap());
  if (product.is_none()) {
    verdict = refused;
    return false;
  }
  result.emplace(detached(Tensor::inside(product)));
  return true;
}

bool TorchCall::read_operands() {
  const TorchArguments& x = call_;
  if (!x.a.is_plain()) sparse_ = &x.a;
  if (!x.b.is_plain()) sparse_ = &x.b;
  const auto read = [&](const Tensor& tensor, Output& view) {
    if (&tensor != sparse_) return read_dense(tensor, view);
    const Tensor::Variety variety = tensor.variety();
    return (variety == Tensor::Variety::coo || variety == Tensor::Variety::compressed) &&
           tensor.outline(view) == Tensor::Fault::none && view.shape.size() == 2;
  };
  if (!read(x.a, a_) || !read(x.b, b_) ||
      (sparse_ != nullptr && x.a.is_plain() == x.b.is_plain()) || a_.shape.size() != x.a_rank ||
      b_.shape.size() != x.b_rank || a_.dtype != b_.dtype || is_fp8(a_.dtype) ||
      a_.device != b_.device) {
    return false;
  }
  const int first = x.a_rank - 2;  // the first axis of a matrix
  Request& p = request;
  p.type = a_.dtype;
  p.batch = first == 0 ? 1 : a_.shape[0];
  p.m = a_.shape[first];
  p.k = a_.shape.back();
  p.n = x.b_rank == 1 ? 1 : b_.shape.back();
  if (b_.shape[first] != p.k || (first == 1 && b_.shape[0] != p.batch) ||
      std::min({p.batch, p.m, p.n, p.k}) == 0 ||
      !host_multiplies(p.type, a_.device, sparse_ != nullptr)) {
    return false;
  }
  Dims shape = a_.shape;
  x.b_rank == 1 ? shape.erase(1) : void(shape.back() = p.n);
  if (x.out == nullptr) {
    c_.shape = shape;
  } else if (!read_dense(*x.out, c_, true) || c_.shape != shape || c_.dtype != p.type ||
             c_.device != a_.device) {
    return false;
  }
  if (sparse_ != nullptr && !outline_sparse(*sparse_)) return false;
  if (sparse_ == nullptr) {
    p.a_by_column = a_.strides.back() != 1 && a_.strides[first] == 1;
    p.b_by_column = x.b_rank == 1 || (b_.strides.back() != 1 && b_.strides[first] == 1);
  }
  p.device = a_.device;
  return true;
}

bool TorchCall::outline_sparse(const Tensor& matrix) {
  const std::optional<Form> form = torch::form_of(matrix);
  const bool listed = form == Form::coo, on_left = &matrix == &call_.a;
  // PyTorch's result for a dense matrix times COO has strides of its own.
  if (!form || (listed && !on_left)) return false;
  request.entries = torch::entries_of(matrix);
  request.compressed = !listed;
  request.storage = listed && !torch::is_coalesced(matrix) ? Storage::listed
                    : matrix.is_csc() == on_left           ? Storage::by_column
                                                           : Storage::by_row;
  if (!on_left) std::swap(request.m, request.n);
  return true;
}

/// A hook may not have the GIL, so it leaves a matrix that needs a copy to PyTorch.
bool TorchCall::borrow_matrix(const Tensor& matrix) try {
  const Form form = torch::form_of(matrix).value();
  const torch::SparseTensors& tensors = tensors_.emplace(matrix);
  Output major = c_, minor = c_, values = c_;
  if (!read_dense(tensors.major, major) || !read_dense(tensors.values, values) ||
      (tensors.minor && !read_dense(*tensors.minor, minor)) || values.shape.size() != 1) {
    return false;
  }
  if (form == Form::coo) minor = torch::split_indices(major);
  const Dims& shape = (&matrix == &call_.a ? a_ : b_).shape;
  check_sparse_arrays("the matrix", form, shape, major, minor, values);
  const std::optional<SparseOperand> borrowed = borrow_sparse(form, shape, major, minor, values);
  if (!borrowed || borrowed->entries == 0) return false;
  matrix_ = *borrowed;
  // Checking the indices would make the CPU wait for the GPU, and PyTorch does not check either.
  matrix_.trusted = request.storage != Storage::listed && matrix_.device != Device::cpu();
  return true;
} catch (const Error&) {
  return false;
}

bool TorchCall::read_addend() {
  const int rank = c_.shape.size();
  if (!read_dense(*call_.addend, addend_) || addend_.dtype != request.type ||
      addend_.device != request.device || addend_.shape.size() > rank ||
      !read_number(*call_.alpha, request.type, options_.alpha) || is_zero(options_.alpha) ||
      !read_number(*call_.beta, request.type, options_.beta)) {
    return false;
  }
  // Broadcast it to C's shape.
  const int missing = rank - addend_.shape.size();
  Dims strides;
  for (int axis = 0; axis < rank; ++axis) {
    const Index extent = axis < missing ? 1 : addend_.shape[axis - missing];
    if (extent != 1 && extent != c_.shape[axis]) return false;
    strides.push_back(extent == 1 ? 0 : addend_.strides[axis - missing]);
  }
  const bool in_place = call_.out != nullptr && addend_.data == c_.data &&
                        addend_.shape == c_.shape && addend_.strides == c_.strides;
  addend_.shape = c_.shape;
  addend_.strides = strides;
  request.adds = !is_zero(options_.beta) && !in_place;
  const bool fuses = request.device == Device::cpu()
                         ? kind_of(request.type) == Kind::real
                         : size_of(request.type) == 2 && rank > 1 && strides[rank - 2] == 0;
  request.adds_in_store = request.adds && fuses && sparse_ == nullptr && is_one(options_.beta);
  if (call_.out == nullptr || in_place) return true;
  const auto meets_out = [&](const Output& x) { return x.data != nullptr && ranges_meet(x, c_); };
  return !meets_out(addend_) && !meets_out(a_) && !meets_out(b_);
}

bool TorchCall::run() {
  if (!verdict.ours) return false;
  if (request.is_pair) return multiply_pair();
  if (call_.out == nullptr) {
    result.emplace(Tensor::empty(c_.shape, request.type, request.device)).describe(c_, true);
    prepare_tensors_pages(c_);
  }
  try {
    multiply();
    return true;
  } catch (const Error&) {
    result.reset();
    verdict = refused;
    return false;
  }
}

void TorchCall::multiply() {
  const Request& p = request;
  const cpu::Team* const team = p.device == Device::cpu()
                                    ? torch::team_for(a_, b_, c_, sparse_ ? &matrix_ : nullptr)
                                    : nullptr;
  const cpu::UsingTeam threads(team, team == nullptr ? verdict.threads_for(p) : p.threads);
  const UsingAllocator memory(&torch_allocator(), Pointers::trusted);
  if (p.adds_in_store) {
    options_.bias = addend_;
    options_.beta = 0;
  } else if (p.adds) {
    Copy copy{static_cast<const std::byte*>(addend_.data),
              static_cast<std::byte*>(const_cast<void*>(c_.data)),
              p.type,
              {}};
    for (int axis = 0; axis < c_.shape.size(); ++axis) {
      if (c_.shape[axis] > 1)
        copy.axes.push_back({c_.shape[axis], addend_.strides[axis], c_.strides[axis]});
    }
    backend_for(p.device).copy(copy, p.device, p.stream);
  }
  if (sparse_ == nullptr) return matmul(a_, b_, c_, options_);
  sparse_ == &call_.a ? matmul(matrix_, b_, c_, options_) : matmul(a_, matrix_, c_, options_);
}

}  // namespace matloom::python::accelerate
