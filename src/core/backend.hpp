// What the front door needs from a kind of device.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "core/problem.hpp"
#include "core/sparse_results.hpp"

namespace matloom {

struct Arrangement;
struct Contraction;

/// What a planner chose, for `Plan::describe` and MATLOOM_VERBOSE.
struct PlanSummary {
  std::string text;  ///< one line that names the kernel and its blocking
  std::size_t workspace_bytes = 0;
};

/// A plan that is kept for later runs. It runs the problem it was made for, and any that differs
/// only in addresses that are equal modulo `plan_alignment`.
class BackendPlan {
 public:
  virtual ~BackendPlan() = default;
  virtual void run(const Problem& problem) const = 0;
  [[nodiscard]] virtual PlanSummary summary() const = 0;
};

/// No planner looks at more of an address than its remainder modulo this.
inline constexpr std::size_t plan_alignment = 64;

/// A strided copy between two places on one device that do not overlap.
struct Copy {
  struct Axis {
    Index extent;
    Index from;  ///< strides, in elements
    Index to;
  };
  const std::byte* from;
  std::byte* to;
  DType type;
  detail::InlineVector<Axis> axes;  ///< outermost first; none for a single element
};

/// Device memory. Dropping it is ordered on the stream it was allocated on.
using Buffer = std::shared_ptr<std::byte>;

/// The state of a `SparseMatrix`. Only the back end that made it can multiply it.
class detail::PreparedSparse {
 public:
  virtual ~PreparedSparse() = default;
  /// Its own arrays, with `prepared` set and the flags of the view that it was made from.
  [[nodiscard]] virtual SparseOperand operand() const = 0;
  /// Strides count elements.
  virtual void set_values(const std::byte* values, Index stride, void* stream) = 0;
  /// For a matrix that has entries.
  virtual void copy_values(std::byte* to, Index stride, void* stream) const = 0;
  /// A matrix with values of its own, which shares the indices and what was found out about them.
  [[nodiscard]] virtual std::shared_ptr<PreparedSparse> with_values(const std::byte* values,
                                                                    Index stride, DType type,
                                                                    void* stream) const = 0;
  /// For whoever reads the values of its `operand` on a GPU.
  virtual void note_use(void* /*stream*/) const {}
};

/// Problems given to a back end have a C that is not empty. Failures throw `Error`; those that
/// can be foreseen, and failed allocations, do so before C is written.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Plans and runs.
  virtual void multiply(const Problem& problem) const = 0;
  /// Plans only. Touches no operand.
  [[nodiscard]] virtual std::unique_ptr<BackendPlan> prepare(const Problem& problem) const = 0;

  /// A plan to run with the contraction's `first_term_of`, or null if an ordinary problem serves.
  /// The front door then makes one, and copies operands if it must.
  [[nodiscard]] virtual std::unique_ptr<BackendPlan> prepare_contraction(const Contraction&) const {
    return nullptr;
  }

  /// How it does so. By default with the fewest copies.
  [[nodiscard]] virtual Arrangement arrangement_for(const Contraction& x) const;

  virtual void multiply(const SparseProblem& problem) const = 0;
  [[nodiscard]] virtual PlanSummary summary(const SparseProblem& problem) const = 0;
  /// Checks the indices, trusted or not, and copies the matrix.
  [[nodiscard]] virtual std::shared_ptr<detail::PreparedSparse> prepare(const SparseOperand& matrix,
                                                                        void* stream) const = 0;

  /// These three check the indices that are not trusted, and may wait for a GPU to do so.
  [[nodiscard]] virtual std::unique_ptr<CountedProduct> count(const PairProblem& problem) const = 0;
  virtual void multiply_pair(const PairProblem& problem) const = 0;
  virtual void sample(const SampledProblem& problem) const = 0;

  /// Whether `multiply` takes this layer's epilogue. If not, the front door has it
  /// leave the sums in memory, and then calls `store`.
  [[nodiscard]] virtual bool fuses(const Problem& /*problem*/) const { return false; }
  [[nodiscard]] virtual bool fuses(const SparseProblem& /*problem*/) const { return false; }
  /// Applies the epilogue, whose alpha is 1, to m x n sums that `problem.a` holds in the arithmetic
  /// type, with consecutive columns. B is not read. With groups it also writes the rows of none.
  virtual void store(const Problem& problem) const = 0;

  /// Whether `multiply` takes this problem's packed, scaled or fp8 operands. If not, the front door
  /// first has it `decode` them.
  [[nodiscard]] virtual bool reads_encodings(const Problem& /*problem*/) const { return false; }
  /// Writes the elements of B, times their scales, to C, which is k x n. It ignores A and the
  /// epilogue, and does not conjugate.
  virtual void decode(const Problem& problem) const = 0;

  /// Memory aligned to `plan_alignment`, usable by later work on `stream`.
  [[nodiscard]] virtual Buffer allocate(std::size_t bytes, Device device, void* stream) const = 0;
  virtual void copy(const Copy& copy, Device device, void* stream) const = 0;

  /// Lines for `describe_machine`, each ending in a newline. Does not throw for an absent device.
  [[nodiscard]] virtual std::string describe() const = 0;
};

}  // namespace matloom
