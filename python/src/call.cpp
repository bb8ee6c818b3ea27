#include "call.hpp"

#include <span>

#include "arrays/numpy.hpp"
#include "core/checks.hpp"
#include "core/contraction.hpp"
#include "core/fail.hpp"
#include "core/subscripts.hpp"
#include "cpu/watch.hpp"
#include "matloom/matloom.hpp"
#include "packed.hpp"
#include "runtime/sparse_results.hpp"
#include "signals.hpp"
#include "types.hpp"
#include "work.hpp"

namespace matloom::python {
namespace {

/// Multiply-adds from which the GIL is released. A smaller product takes microseconds, and getting
/// the GIL back from a busy thread takes milliseconds.
constexpr double gil_release_work = 1 << 16;

/// The operand that names the stream, and that a new result is like. It is the first unless
/// another's library leads.
const Array& leader_of(std::span<const Named> operands) {
  const auto list = [&](auto describe) {
    std::string all;
    for (const Named& x : operands)
      all += text(all.empty() ? "" : ", ", x.what, describe(*x.array));
    return all;
  };
  Named leader = operands[0];
  for (const Named& x : operands) {
    if (x.array->view.device != leader.array->view.device) {
      refuse("operands are on different devices: ",
             list([](const Array& each) { return text(" on ", each.view.device); }));
    }
  }
  for (const Named& x : operands.subspan(1)) {
    const Library &library = *x.array->library, &so_far = *leader.array->library;
    if (!library.leads) continue;
    if (so_far.leads && &so_far != &library) {
      fail(Error::Kind::type, "operands are from libraries that each have a current stream: ",
           list([](const Array& each) { return text(" from ", each.library->name); }));
    }
    leader = so_far.leads ? library.leader(leader, x) : x;
  }
  return *leader.array;
}

/// NumPy lets `out` leave out leading axes of extent 1.
void add_leading_ones(Output& c, const Dims& shape) {
  const int missing = shape.size() - c.shape.size();
  if (missing <= 0 || std::count(shape.begin(), shape.begin() + missing, 1) != missing) return;
  for (Dims* dims : {&c.shape, &c.strides}) {
    for (int i = 0; i < missing; ++i) dims->push_back(1);
    std::rotate(dims->begin(), dims->end() - missing, dims->end());
  }
}

/// Removes the axes of extent 1, so that one more axis can be added even if `x` has the most that
/// an array may have.
Output squeezed(Output x) {
  const bool empty = std::ranges::count(x.shape, 0) != 0;
  if (empty) return {const_cast<void*>(x.data), x.dtype, {0}, {1}, x.device};
  for (int axis = x.shape.size() - 1; axis >= 0; --axis) {
    if (x.shape[axis] != 1) continue;
    x.shape.erase(axis);
    x.strides.erase(axis);
  }
  return x;
}

Scalar pointing_at(const Output& x) {
  return visit_dtype(x.dtype, [&]<class T>(std::type_identity<T>) {
    return Scalar::on_device(static_cast<const T*>(x.data));
  });
}

Options unscaled(Options options) {
  options.alpha = 1;
  options.beta = 0;
  return options;
}

/// NumPy has two types each for signed and unsigned 64 bits, and a result is `longlong` if the type
/// that was asked for, or else an operand, is.
bool is_long_long(const Arguments& arguments, const Array& a, const Array& b) {
  const auto is_long = [](int number) { return number == NPY_LONGLONG || number == NPY_ULONGLONG; };
  const nb::handle asked = arguments.out_dtype.is_none() ? arguments.dtype : arguments.out_dtype;
  if (!asked.is_none()) {
    const nb::object named = nb::getattr(asked, "type", asked);
    PyArray_Descr* descriptor = nullptr;
    if (PyArray_DescrConverter(named.ptr(), &descriptor) == 0) PyErr_Clear();  // PyTorch's
    const nb::object owned = nb::steal(reinterpret_cast<PyObject*>(descriptor));
    return descriptor != nullptr && is_long(descriptor->type_num);
  }
  return std::ranges::any_of(std::array{&a, &b}, [&](const Array* x) {
    const nb::handle owner = x->sparse ? x->sparse->owners[2] : x->owner;
    return owner && PyArray_Check(owner.ptr()) && is_long(PyArray_TYPE(as_array(owner)));
  });
}

/// As a ufunc does: the subclass of the highest priority wraps the result. `einsum` is none.
nb::object wrap_for_numpy(nb::object result, const Arguments& arguments) {
  const bool as_scalar = arguments.as_scalar && PyArray_NDIM(as_array(result)) == 0;
  nb::handle leader;
  for (const nb::handle x : {arguments.a, arguments.b}) {
    if (arguments.subscripts || PyArray_CheckExact(x.ptr()) || !PyArray_Check(x.ptr())) continue;
    if (!leader || PyArray_GetPriority(x.ptr(), 0) > PyArray_GetPriority(leader.ptr(), 0))
      leader = x;
  }
  if (!leader) return as_scalar ? checked(PyArray_Return(as_array(result.release()))) : result;
  const nb::object context = nb::make_tuple(nb::module_::import_("numpy").attr("matmul"),
                                            nb::make_tuple(arguments.a, arguments.b), 0);
  return leader.attr("__array_wrap__")(result, context, as_scalar);
}

}  // namespace

void run_on_cpu(double work, const std::function<void()>& product) {
  if (work < gil_release_work) return product();
  const ReleasedGil released;
  const cpu::Watch watch(handler_raises);
  product();
}

void read_for_einsum(const char* what, nb::handle value, Array& x) {
  // NumPy's arrays have no lazy flags to lose.
  read(what, value, &library_of(value) == &numpy_library() ? Use::plain : Use::input, x);
  if (x.library == &packed_library()) refuse_packed(what);
  if (x.sparse) refuse_as_dense(what, value);
}

void Call::read_inputs() {
  if (arguments_.subscripts) {
    read_for_einsum("operand 0", arguments_.a, a);
    return read_for_einsum("operand 1", arguments_.b, b);
  }
  read("A", arguments_.a, Use::input, a);
  read("B", arguments_.b, Use::input, b);
  if (a.library == &packed_library()) refuse_packed("A");
  if (a.sparse && b.library == &packed_library()) refuse_packed("B");
  if (arguments_.offsets && (a.sparse || b.sparse))
    refuse_as_dense(a.sparse ? "x" : "w", a.sparse ? arguments_.a : arguments_.b);
}

void Call::find_shape() {
  if (!arguments_.subscripts) {
    shape_ = (arguments_.offsets ? grouped_shape : result_shape)(a.view.shape, b.view.shape,
                                                                 options.activation);
    return;
  }
  std::array<Term, 2> terms{{{&a.view.shape, {}}, {&b.view.shape, {}}}};
  const Subscripts subscripts = read_subscripts(*arguments_.subscripts, terms);
  shape_ = subscripts.result_shape();
  const double depth = subscripts.multiply_adds / std::max(elements_of(shape_), 1.0);
  Output& outline = outline_.emplace().view;
  outline.dtype = a.view.dtype;
  outline.shape = {2, static_cast<Index>(std::min(depth, 0x1p62))};
}

Call::Call(const Arguments& arguments) : arguments_(arguments) {
  read_inputs();
  if (has_out()) read("out", arguments.out, Use::output, c);
  const std::array<Named, 3> operands{{{"A", &a}, {"B", &b}, {"out", &c}}};
  leader_ = &leader_of({operands.data(), has_out() ? 3U : 2U});
  library = leader_->library->leads ? leader_->library : &numpy_library();

  const ResolvedTypes types =
      resolve(a.view.dtype, b.view.dtype, requested_type("dtype", arguments.dtype),
              requested_type("out_dtype", arguments.out_dtype),
              {b.view.encoding.group != 0, arguments.is_scaled()});
  result_type_ = types.result;
  // NumPy's `einsum`, unlike its `matmul`, lets `out` widen the sums.
  if (arguments.subscripts && has_out() && arguments.dtype.is_none() &&
      arguments.out_dtype.is_none())
    result_type_ = resolve(result_type_, c.view.dtype, {}, {}).result;
  if (has_out()) check_cast("the result", result_type_, c.view.dtype);
  if (has_out() && is_fp8(c.view.dtype)) check_operand("out", c.view);
  if (arguments.alpha) options.alpha = read_scalar("alpha", arguments.alpha, alpha_owner_);
  if (arguments.beta) options.beta = read_scalar("beta", arguments.beta, beta_owner_);
  if (!has_out() && !is_zero(options.beta)) {
    refuse("beta scales the values in out, so it must be 0 without out");
  }
  if (arguments.is_layer() && !is_zero(options.beta) && c.view.dtype != result_type_) {
    fail(Error::Kind::type, "beta with a bias or an activation needs an out of the result's type, ",
         long_name(result_type_), ": pass out_dtype=", long_name(c.view.dtype));
  }
  if (!arguments.bias.is_none()) options.bias = read_other("bias", arguments.bias);
  if (!arguments.scale_a.is_none()) options.scale_a = read_scale("scale_a", arguments.scale_a);
  if (!arguments.scale_b.is_none()) options.scale_b = read_scale("scale_b", arguments.scale_b);
  if (arguments.offsets) read_other("offsets", arguments.offsets);  // the last of `others`
  options.activation = arguments.activation;
  options.dtype = types.inputs;
  options.precision = arguments.precision;
  options.batch_invariant = arguments.batch_invariant;
  options.backend = arguments.backend;
  options.stream = stream_of(*leader_);

  find_shape();
  if (has_out()) add_leading_ones(c.view, shape_);
}

const Output& Call::read_other(const char* what, nb::handle value) {
  Array& array = others.emplace_back();
  read(what, value, Use::plain, array);
  leader_of(std::array<Named, 2>{{{"the operands", leader_}, {what, &array}}});
  return array.view;
}

Scale Call::read_scale(const char* what, nb::handle value) {
  const bool is_number = &library_of(value) == &numpy_library() && !PyArray_Check(value.ptr()) &&
                         PySequence_Check(value.ptr()) == 0;
  Array given;
  if (!is_number) read(what, value, Use::plain, given);
  // One number on the CPU serves operands on any device.
  if (!is_number && (!given.view.shape.empty() || given.view.device != Device::cpu())) {
    return read_other(what, value);
  }
  nb::object owner;
  const std::complex<double> number = read_scalar(what, value, owner).value();
  if (number.imag() != 0) fail(Error::Kind::type, what, " must be real, not ", repr_of(value));
  return number.real();
}

Scalar Call::read_scalar(const char* what, nb::handle value, nb::object& owner) {
  if (const auto exact = exact_scalar(value.ptr())) return *exact;
  if (is_true(nb::getattr(value, "ndim", nb::int_(0)))) {
    fail(Error::Kind::type, what, " must be one number, not an array of shape ",
         to_dims(value.attr("shape")));
  }
  nb::object number = nb::borrow(value);
  if (&library_of(value) != &numpy_library() || PyArray_Check(value.ptr())) {
    read_an_array_ = true;
    Array scalar;
    read(what, value, Use::plain, scalar);
    if (scalar.view.device != Device::cpu() && scalar.library != &jax_library()) {
      leader_of(std::array<Named, 2>{{{what, &scalar}, {"the operands", leader_}}});
      check_operand(what, scalar.view);
      owner = scalar.owner;
      return pointing_at(scalar.view);
    }
    if (scalar.library == &dlpack_library()) number = scalar.owner;
  }
  if (nb::hasattr(number, "item")) number = number.attr("item")();

  const nb::object numbers = nb::module_::import_("numbers");
  if (nb::isinstance(number, numbers.attr("Rational")) &&
      number.attr("denominator").equal(nb::int_(1))) {
    number = checked(PyNumber_Long(number.attr("numerator").ptr()));
    if (const auto exact = exact_scalar(number.ptr())) return *exact;
    // An int of more than 64 bits would reach the library as a float, and might round to a value
    // that the library accepts.
    if (kind_of(has_out() ? c.view.dtype : result_type_) <= Kind::integer) {
      fail(Error::Kind::type, what, " is too large: an integer result needs a 64-bit whole number");
    }
  } else if (!nb::isinstance(number, numbers.attr("Complex"))) {
    fail(Error::Kind::type, what, " must be a number, not ", repr_of(value));
  }
  const Py_complex complex = PyComplex_AsCComplex(number.ptr());
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return std::complex(complex.real, complex.imag);
}

Options Call::signed_options(Options settings) {
  if (a.negated == b.negated) return settings;
  Scalar& alpha = settings.alpha;
  if (alpha.pointer() != nullptr) {
    alpha = read_scalar("alpha", -alpha_owner_, negated_alpha_);
  } else if (alpha.integer() && kind_of(result_type_) <= Kind::integer) {
    alpha = static_cast<std::int64_t>(0 - static_cast<std::uint64_t>(*alpha.integer()));
  } else {
    alpha = -alpha.value();
  }
  return settings;
}

void Call::multiply(const Array& x, const Array& y, const Output& z, nb::handle z_owner,
                    const Options& settings) const {
  const auto product = [&] {
    if (arguments_.subscripts && &x == &a)
      return contract(*arguments_.subscripts, x.view, y.view, z, settings);
    if (arguments_.offsets) return grouped_matmul(x.view, y.view, others.back().view, z, settings);
    if (x.sparse && y.sparse) return matmul(x.sparse->operand, y.sparse->operand, z, settings);
    visit_inputs(x, y,
                 [&](const auto& left, const auto& right) { matmul(left, right, z, settings); });
  };
  if (z.device != Device::cpu()) {
    const auto other = [&](std::size_t i) {
      return i < others.size() ? nb::handle(others[i].owner) : nb::handle();
    };
    return library->submit(*leader_,
                           {x.owner, y.owner, z_owner, alpha_owner_, beta_owner_, other(0),
                            other(1), other(2), other(3)},
                           std::cref(product));
  }
  const cpu::UsingTeam threads(library->team(as_matrix(x), as_matrix(y), z));
  run_on_cpu(work_of(as_matrix(x), y, z), std::cref(product));
}

/// For an `out` of another type, which must not change the arithmetic.
void Call::multiply_and_cast() {
  const Library& owner = *c.library;
  Array product;
  owner.allocate(to_dims(c.owner.attr("shape")), result_type_, c, product);
  Output target = product.view;
  add_leading_ones(target, shape_);
  // Alpha comes before a bias and an activation, so with those it cannot wait for the cast.
  const bool is_layer = arguments_.is_layer();
  multiply(a, b, target, product.owner, signed_options(is_layer ? options : unscaled(options)));
  if (is_layer || (is_one(options.alpha) && is_zero(options.beta))) {
    return owner.assign(c.owner, product.owner);
  }

  // A product with K = 1 scales and adds by the same rules as any other, on any device.
  Array column, one;
  owner.cast(product, c.view.dtype, column);
  column.view = squeezed(column.view);
  column.view.shape.push_back(1);
  column.view.strides.push_back(1);
  owner.allocate({1}, c.view.dtype, c, one);
  owner.assign(one.owner, nb::int_(1));
  multiply(column, one, squeezed(c.view), c.owner,
           {.alpha = options.alpha,
            .beta = options.beta,
            .dtype = c.view.dtype,
            .batch_invariant = options.batch_invariant,
            .stream = options.stream});
}

void Call::allocate() {
  if (a.sparse && b.sparse) {
    fail(Error::Kind::type,
         "A and B are both sparse, and only matloom.matmul and matloom.torch.matmul give a sparse "
         "result");
  }
  library->allocate(shape_, result_type_, *leader_, c);
}

nb::object Call::result() {
  if (has_out()) {
    if (c.original) c.library->assign(c.original, c.owner);
    c.library->written(arguments_.out);
    return nb::borrow(arguments_.out);
  }
  if (library->leads) return library->finish(c, arguments_.a, arguments_.b);
  if ((result_type_ == DType::i64 || result_type_ == DType::u64) &&
      is_long_long(arguments_, a, b)) {
    return wrap_for_numpy(c.owner.attr("view")(result_type_ == DType::i64 ? "q" : "Q"), arguments_);
  }
  return wrap_for_numpy(c.owner, arguments_);
}

nb::object Call::run() {
  if (!has_out()) allocate();
  const auto release = [&] {
    if (c.view.device != Device::cpu()) library->release(c.view.device);
  };
  try {
    c.view.dtype == result_type_ ? multiply(a, b, c.view, c.owner, signed_options(options))
                                 : multiply_and_cast();
  } catch (const Error&) {
    release();
    throw;
  }
  release();
  return result();
}

std::string Call::explain() {
  const bool casts = has_out() && c.view.dtype != result_type_;
  Output target = c.view;
  if (!has_out() || casts) {
    // A result to plan for, at an aligned address that no array can have.
    const Dims& shape = casts ? c.view.shape : shape_;
    void* const nowhere = reinterpret_cast<void*>(Index{1} << 60);  // NOLINT(*-no-int-to-ptr)
    target = {nowhere, result_type_, shape, detail::row_major_strides(shape), a.view.device};
  }
  const cpu::UsingTeam threads(
      target.device == Device::cpu() ? library->team(as_matrix(a), as_matrix(b), target) : nullptr);
  const Options settings = casts && !arguments_.is_layer() ? unscaled(options) : options;
  const auto describe = [&](const auto& problem) {
    const ReleasedGil released;
    return matloom::explain(backend_for(target.device, settings.backend), problem).describe();
  };
  if (a.sparse && b.sparse) {
    const SparseOperand &x = a.sparse->operand, &y = b.sparse->operand;
    return describe(has_out() ? make_problem(x, y, target, settings)
                              : make_problem(x, y, result_type_, settings));
  }
  std::string report =
      arguments_.subscripts
          ? describe(make_contraction(*arguments_.subscripts, a.view, b.view, target, settings))
          : visit_inputs(a, b, [&](const auto& left, const auto& right) {
              return describe(make_problem(left, right, target, settings));
            });
  if (!casts) return report;
  return text(report, "\nthen:      a temporary ", long_name(result_type_), " result is cast to ",
              long_name(c.view.dtype));
}

bool Call::can_wait() const {
  if ((a.sparse && b.sparse) || a.copied || b.copied ||
      std::ranges::any_of(others, &Array::copied) || read_an_array_)
    return false;
  if (has_out()) return !c.copied && c.view.dtype == result_type_;
  return library != &jax_library();  // its arrays may not change once they exist
}

}  // namespace matloom::python
