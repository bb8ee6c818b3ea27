#include "einsum.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "call.hpp"
#include "core/fail.hpp"
#include "core/subscripts.hpp"
#include "devices.hpp"
#include "numpy_api.hpp"
#include "torch/tracing.hpp"

namespace matloom::python {
namespace {

/// Whether one operand alone has an index that is summed, so that it is best summed first. A
/// malformed text may get either answer.
bool has_lone_sum(std::string_view text) {
  std::array<std::uint64_t, 3> letters{};  // of A, B and the result
  std::uint64_t twice = 0;
  std::size_t term = 0;
  for (const char x : text) {
    if (x == ',' || x == '>') term = x == ',' ? 1 : 2;
    if (x < 'A') continue;
    const std::uint64_t bit = std::uint64_t{1} << x % 64;
    twice |= letters[term] & bit;
    letters[term] |= bit;
  }
  return ((letters[0] ^ letters[1]) & (term == 2 ? ~letters[2] : twice)) != 0;
}

/// The product of two operands, or its explanation. `values` are those of the keywords.
nb::object in_one_step(std::string_view subscripts, nb::handle a, nb::handle b,
                       PyObject* const* values, PyObject* keywords, bool explains) {
  Arguments arguments;
  arguments.subscripts = subscripts;
  arguments.a = a;
  arguments.b = b;
  for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
    PyObject* const name = PyTuple_GET_ITEM(keywords, i);
    if (PyUnicode_CompareWithASCIIString(name, "optimize") != 0)
      set_keyword("einsum", arguments, name, values[i]);
  }
  if (explains) return nb::str(Call(arguments).explain().c_str());
  if (is_watched(arguments)) multiply_in_view(arguments);
  return Call(arguments).run();
}

nb::object in_steps(const char* function, PyObject* const* args, Py_ssize_t count,
                    PyObject* keywords) {
  const nb::object general = nb::module_::import_("matloom._einsum").attr(function);
  return checked(PyObject_Vectorcall(general.ptr(), args, count, keywords));
}

/// For NumPy's arrays and no options, the steps are remembered here, where they are found quickly.
/// Null if the call needs more than they say.
nb::object in_plain_steps(PyObject* const* args, Py_ssize_t count) {
  need_numpy();
  std::string outline(nb::cast<std::string_view>(nb::handle(args[0])));
  const auto append = [&](const auto* from, int items) {
    outline.append(reinterpret_cast<const char*>(from), items * sizeof *from);
  };
  for (Py_ssize_t i = 1; i < count; ++i) {
    if (!PyArray_CheckExact(args[i])) return {};
    const int head[] = {PyArray_TYPE(as_array(args[i])), PyArray_NDIM(as_array(args[i]))};
    append(head, 2);
    append(PyArray_DIMS(as_array(args[i])), head[1]);
  }
  constexpr std::size_t most_kept = 1024;
  static auto& known = *new nb::dict;  // kept for ever
  const nb::bytes key(outline.data(), outline.size());
  nb::object steps = nb::borrow(PyDict_GetItem(known.ptr(), key.ptr()));
  if (!steps) {
    steps = in_steps("plain_steps", args, count, nullptr);
    if (known.size() >= most_kept) known.clear();
    known[key] = steps;
  }
  if (steps.is_none()) return {};
  std::vector<nb::object> values;
  values.reserve(2 * count);
  for (Py_ssize_t i = 1; i < count; ++i) values.push_back(nb::borrow(args[i]));
  for (const nb::handle step : nb::borrow<nb::tuple>(steps)) {
    const auto part = [&](int i) { return nb::handle(PyTuple_GET_ITEM(step.ptr(), i)); };
    const nb::object a = std::move(values[nb::cast<int>(part(1))]);
    const nb::object b = std::move(values[nb::cast<int>(part(2))]);
    values.push_back(
        in_one_step(nb::cast<std::string_view>(part(0)), a, b, nullptr, nullptr, false));
  }
  return values.back();
}

/// The usual calls run no Python code.
nb::object einsum(PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  if (count > 3 && keywords == nullptr && PyUnicode_Check(args[0])) {
    if (nb::object result = in_plain_steps(args, count)) return result;
  }
  if (count < 2 || count > 3 || !PyUnicode_Check(args[0]))
    return in_steps("einsum", args, count, keywords);
  const auto text = nb::cast<std::string_view>(nb::handle(args[0]));
  if (count == 3 && !has_lone_sum(text))
    return in_one_step(text, args[1], args[2], args + count, keywords, false);
  need_numpy();
  if (count == 3 || !PyArray_CheckExact(args[1])) return in_steps("einsum", args, count, keywords);

  // A single array is multiplied by one. Its own subscripts are read first, for their messages.
  PyArrayObject* const array = as_array(args[1]);
  const Dims shape(PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array));
  Term term{&shape, {}};
  read_subscripts(text, {&term, 1});
  static const nb::handle one =
      nb::module_::import_("numpy").attr("array")(true).release();  // kept for ever
  std::string with_one(text);
  with_one.insert(std::min(with_one.find('-'), with_one.size()), 1, ',');
  return in_one_step(with_one, args[1], one, args + count, keywords, false);
}

PyObject* call_einsum(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                      PyObject* keywords) {
  return guarded([&] { return einsum(args, count, keywords); });
}

template <bool Explains>
PyObject* call_pair(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                    PyObject* keywords) {
  return guarded([&] {
    if (count != 3) fail(Error::Kind::type, "a step takes subscripts and two operands");
    return in_one_step(nb::cast<std::string_view>(nb::handle(args[0])), args[1], args[2],
                       args + count, keywords, Explains);
  });
}

/// The labels of each operand, and then those of the result.
std::vector<std::vector<int>> read_labels(std::string_view text, const nb::sequence& shapes) {
  std::vector<Dims> dims;
  for (const nb::handle shape : shapes) dims.push_back(to_dims(shape));
  std::vector<Term> terms;
  terms.reserve(dims.size());
  for (const Dims& shape : dims) terms.push_back({&shape, {}});
  const Labels result = read_subscripts(text, terms).result;
  std::vector<std::vector<int>> labels;
  labels.reserve(terms.size() + 1);
  for (const Term& term : terms) labels.emplace_back(term.labels.begin(), term.labels.end());
  labels.emplace_back(result.begin(), result.end());
  return labels;
}

/// An operand's shape, type and device.
nb::tuple outline(int number, nb::handle value) {
  Array x;
  read_for_einsum(std::string("operand ").append(std::to_string(number)).c_str(), value, x);
  return nb::make_tuple(to_tuple(x.view.shape), x.view.dtype, from_device(x.view.device));
}

constexpr const char* einsum_doc =
    R"(einsum($module, subscripts, /, *operands, out=None, optimize=True, dtype=None, )"
    R"(out_dtype=None, alpha=1, beta=0, bias=None, activation=None, precision='full', )"
    R"(batch_invariant=False, backend='native')
--

Evaluate a sum of products in the notation of numpy.einsum.

The operands are dense arrays, as for matmul, and the other arguments are
matmul's too. Three or more operands are contracted in pairs. optimize may be
'greedy', 'optimal', or a path from numpy.einsum_path or opt_einsum.

The result is a new C-contiguous array, or out, which may have any strides.)";

}  // namespace

nb::object explain_einsum(PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  return in_steps("explain", args, count, keywords);
}

void add_einsum(nb::module_& module) {
  static std::array<PyMethodDef, 4> functions{
      {fast_function("einsum", call_einsum, einsum_doc),
       fast_function("contract", call_pair<false>, nullptr),
       fast_function("explain_contraction", call_pair<true>, nullptr)}};
  if (PyModule_AddFunctions(module.ptr(), functions.data()) != 0) throw nb::python_error();
  module.def("read_labels", read_labels);
  module.def("outline", outline, nb::arg(), nb::arg().none());
}

}  // namespace matloom::python
