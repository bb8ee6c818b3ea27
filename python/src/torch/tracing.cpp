#include "torch/tracing.hpp"

#include "arrays/torch.hpp"
#include "torch/abi.hpp"
#include "types.hpp"

namespace matloom::python {
namespace {

bool is_tensor(nb::handle x) { return x && !x.is_none() && &library_of(x) == loaded_torch; }

bool is_number(nb::handle x, double value) {
  const auto exact = x ? exact_scalar(x.ptr()) : value;
  return exact && exact->value() == value;
}

}  // namespace

bool is_watched(const Arguments& x) {
  return std::ranges::any_of(
             std::array{x.a, x.b, x.out, x.alpha, x.beta, x.bias, x.scale_a, x.scale_b, x.offsets},
             is_tensor) &&
         torch::is_watched();
}

nb::object multiply_in_view(const Arguments& x) {
  const nb::object tracing = nb::module_::import_("matloom._tracing");
  const auto is_operand = [](nb::handle value) {
    return is_tensor(value) || &library_of(value) == &prepared_library();
  };
  if (!is_operand(x.a) || !is_operand(x.b) || !x.out.is_none() || !x.dtype.is_none() ||
      !is_number(x.alpha, 1) || !is_number(x.beta, 0) || x.is_layer() || x.is_scaled() ||
      x.subscripts || x.backend != Options::Backend::native) {
    tracing.attr("refuse_if_recorded")();
    return {};
  }
  if (is_tensor(x.a)) check_gradient("A", x.a);
  if (is_tensor(x.b)) check_gradient("B", x.b);
  const std::optional<DType> type = requested_type("out_dtype", x.out_dtype);
  return tracing.attr("multiply")(x.a, x.b,
                                  type ? nb::object(nb::str(long_name(*type))) : nb::none(),
                                  name_of(x.precision), x.batch_invariant);
}

}  // namespace matloom::python
