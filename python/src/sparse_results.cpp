#include "sparse_results.hpp"

#include "arrays/sparse.hpp"
#include "arrays/torch.hpp"
#include "call.hpp"
#include "core/fail.hpp"
#include "cpu/executor/quota.hpp"
#include "numpy_api.hpp"
#include "prepared.hpp"
#include "runtime/sparse_results.hpp"
#include "torch/abi.hpp"
#include "types.hpp"
#include "work.hpp"

namespace matloom::python {
namespace {

/// Nothing if it is dense.
std::optional<Index> sparse_rank(nb::handle x) {
  const Library* const library = &library_of(x);
  if (library == &numpy_library()) return {};
  if (library == &prepared_library()) return 2;
  if (library == loaded_torch) {
    const torch::Tensor& tensor = torch::Tensor::inside(x);
    Output view{nullptr, DType::f32, {}, {}};
    if (tensor.variety() == torch::Tensor::Variety::dense) return {};
    if (tensor.variety() == torch::Tensor::Variety::other) {
      return str_of(x.attr("layout")).starts_with("torch.sparse") ? std::optional<Index>(2)
                                                                  : std::nullopt;
    }
    tensor.outline(view);
    return view.shape.size();
  }
  if (library == &scipy_library() || library == &pydata_library())
    return nb::len(attribute<"shape">(x));
  const bool is_cupys = std::string_view(library->name) == "CuPy";
  return is_cupys && nb::hasattr(x.type(), "tocsr") ? std::optional<Index>(2) : std::nullopt;
}

/// A call's operands and options. `like` is a dense array, whose library gives the stream and the
/// new arrays.
struct SparseCall {
  SparseCall(nb::handle left, nb::handle right, nb::handle model, const nb::kwargs& keywords) {
    read("A", left, Use::input, a);
    // A lazy sign is resolved, where `matmul` would move it into alpha.
    if (a.negated) read("A", left, Use::plain, a);
    read("B", right, Use::input, b);
    if (b.negated) read("B", right, Use::plain, b);
    read("the result", model, Use::plain, like);
    if (a.view.device != b.view.device)
      refuse("operands are on different devices: A on ", a.view.device, ", B on ", b.view.device);
    Arguments given;
    for (const auto [name, value] : keywords) set_keyword("matmul", given, name, value);
    if (given.is_layer() || given.is_scaled())
      refuse("a sparse result takes no bias, activation or scale");
    const ResolvedTypes types =
        resolve(a.view.dtype, b.view.dtype, requested_type("dtype", given.dtype),
                requested_type("out_dtype", given.out_dtype));
    type = types.result;
    options.dtype = types.inputs;
    options.backend = given.backend;
    options.stream = stream_of(like);
    if (given.alpha) options.alpha = number("alpha", given.alpha);
    if (given.beta && !is_zero(number("beta", given.beta)))
      refuse("beta scales the values in out, so it must be 0 without out");
  }

  [[nodiscard]] Array new_vector(Index length, DType element) const {
    Array x;
    like.library->allocate({length}, element, like, x);
    return x;
  }

  /// `entries` says how large the product is. `others` must outlive it, as the operands must.
  void run(double entries, const std::function<void()>& work,
           const std::array<nb::handle, 3>& others = {}) const {
    const Device device = like.view.device;
    if (device != Device::cpu()) {
      like.library->submit(like, {a.owner, b.owner, others[0], others[1], others[2]}, work);
      return like.library->release(device);
    }
    const cpu::UsingTeam threads(
        like.library->team_for_entries(static_cast<Index>(std::min(entries, 0x1p62))));
    run_on_cpu(entries, work);
  }

  Array a, b, like;
  DType type;
  Options options;

 private:
  static Scalar number(const char* what, nb::handle value) {
    const nb::object plain = nb::hasattr(value, "item") ? value.attr("item")() : nb::borrow(value);
    if (const auto exact = exact_scalar(plain.ptr())) return *exact;
    fail(Error::Kind::type, what, " must be a number, not ", repr_of(value));
  }
};

/// A `Prepared`, or else the row starts, the column indices and the values.
nb::object multiply_pair(nb::handle a, nb::handle b, nb::handle like, bool prepares,
                         const nb::kwargs& keywords) {
  const SparseCall call(a, b, like, keywords);
  const PairProblem problem = make_problem(call.a.sparse.value().operand,
                                           call.b.sparse.value().operand, call.type, call.options);
  const Backend& backend = backend_for(problem.dense.device, call.options.backend);
  const double work = work_of_pair(call.a, call.b);
  if (prepares) {
    std::optional<SparseMatrix> matrix;
    call.run(work, [&] { matrix = multiply_into_matrix(backend, problem); });
    return to_python(std::move(matrix).value(), call.like);
  }
  std::unique_ptr<CountedProduct> counted;
  call.run(work, [&] { counted = count_entries(backend, problem); });
  const DType index_type = index_type_of(problem, counted->entries());
  const Array starts = call.new_vector(problem.dense.m + 1, index_type),
              cols = call.new_vector(counted->entries(), index_type),
              values = call.new_vector(counted->entries(), call.type);
  const auto data = [](const Array& x) { return const_cast<void*>(x.view.data); };
  call.run(
      work,
      [&] {
        std::exchange(counted, nullptr)->fill({index_type, data(starts), data(cols), data(values)});
      },
      {starts.owner, cols.owner, values.owner});
  return nb::make_tuple(starts.owner, cols.owner, values.owner);
}

/// The values.
nb::object sample(nb::handle a, nb::handle b, nb::handle pattern, nb::handle like,
                  const nb::kwargs& keywords) {
  const SparseCall call(a, b, like, keywords);
  Array where;
  read("the pattern", pattern,
       &library_of(pattern) == &prepared_library() ? Use::pattern : Use::input, where);
  if (call.a.sparse.has_value() != call.b.sparse.has_value())
    fail(Error::Kind::type, "A and B must be both dense or both sparse");
  if (where.view.device != call.a.view.device) {
    refuse("the pattern is on ", where.view.device, ", but A and B are on ", call.a.view.device);
  }
  const SparseOperand& s = where.sparse.value().operand;
  const Array values = call.new_vector(s.entries, call.type);
  const SampledProblem problem =
      call.a.sparse && call.b.sparse
          ? make_problem(call.a.sparse->operand, call.b.sparse->operand, s, values.view,
                         call.options)
          : make_problem(call.a.view, call.b.view, s, values.view, call.options);
  const Backend& backend = backend_for(s.device, call.options.backend);
  call.run(static_cast<double>(s.entries) * static_cast<double>(problem.dense.k + 1),
           [&] { dispatch(backend, problem); }, {values.owner});
  return values.owner;
}

}  // namespace

bool has_sparse_batch(const Arguments& x) {
  return sparse_rank(x.a).value_or(2) != 2 || sparse_rank(x.b).value_or(2) != 2;
}

bool needs_sparse_shapes(const Arguments& x) {
  const std::optional<Index> a = sparse_rank(x.a), b = sparse_rank(x.b);
  return a.value_or(2) != 2 || b.value_or(2) != 2 || (a && b && x.out.is_none());
}

void add_sparse_results(nb::module_& module) {
  const auto any = nb::arg().none();
  module.def("multiply_pair", multiply_pair, any, any, any, nb::arg(), nb::arg("options"));
  module.def("sample", sample, any, any, any, any, nb::arg("options"));
  module.def("check_gradient", [](const char* what, nb::handle tensor) {
    library_of(tensor);  // which loads what the check needs
    check_gradient(what, tensor);
  });
  module.def("memory_limit", [] { return cpu::memory_limit(); });
}

}  // namespace matloom::python
