// The one path of every product that Python asks for: read the arrays, check them, multiply.
#pragma once

#include <string>
#include <vector>

#include "arguments.hpp"
#include "arrays/library.hpp"

namespace matloom::python {

/// Calls `visit` with A and B, each as the kind of operand that it is. One at most is sparse.
template <class Visitor>
auto visit_inputs(const Array& a, const Array& b, Visitor visit) {
  if (a.sparse) return visit(a.sparse->operand, b.view);
  if (b.sparse) return visit(a.view, b.sparse->operand);
  return visit(a.view, b.view);
}

/// Calls `product`. If its `work` is long, other threads run meanwhile, and a signal can stop it.
void run_on_cpu(double work, const std::function<void()>& product);

/// Reads a dense operand, which may have no axes.
void read_for_einsum(const char* what, nb::handle value, Array& x);

/// A call whose arguments have been read and checked.
class Call {
 public:
  explicit Call(const Arguments& arguments);

  /// Multiplies, and returns the result as the caller is to see it.
  nb::object run();
  [[nodiscard]] std::string explain();

  /// Whether a queue may run the call later. It may not if Python has work to do after the product,
  /// or has already copied or read an operand, since that operand may be a result that the queue
  /// has not yet computed.
  [[nodiscard]] bool can_wait() const;

  /// For a queue. Unless there is an `out`, `allocate` fills `c`, and `result` wraps it.
  void allocate();
  [[nodiscard]] nb::object result();
  [[nodiscard]] bool has_out() const { return !arguments_.out.is_none(); }
  [[nodiscard]] const Array& leader() const { return *leader_; }
  /// With the operands' lazy signs moved into alpha.
  [[nodiscard]] Options signed_options(Options settings);

  Array a, b, c;
  /// The bias, the scales and the offsets, as far as they are arrays.
  std::vector<Array> others;
  const Library* library;  ///< which owns the stream and a new result
  Options options;

 private:
  Scalar read_scalar(const char* what, nb::handle value, nb::object& owner);
  const Output& read_other(const char* what, nb::handle value);
  Scale read_scale(const char* what, nb::handle value);
  void multiply(const Array& x, const Array& y, const Output& z, nb::handle z_owner,
                const Options& settings) const;
  void multiply_and_cast();
  void read_inputs();
  void find_shape();
  /// What the choices of threads take an input for.
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter)
  [[nodiscard]] const Array& as_matrix(const Array& x) const { return outline_ ? *outline_ : x; }

  const Arguments& arguments_;
  const Array* leader_;  ///< one of `a`, `b` and `c`
  DType result_type_;
  Dims shape_;
  std::optional<Array> outline_;  ///< for a contraction: a matrix whose rows have as many terms
  nb::object alpha_owner_, beta_owner_, negated_alpha_;
  bool read_an_array_ = false;  ///< for alpha or beta
};

}  // namespace matloom::python
