// A platform may have a route of its own for instructions that only one of its chips has. The
// planner knows it through this interface alone.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "gpu/routes/copies/plan.hpp"

namespace matloom::gpu {

struct Plan;

/// The launch of one of the route's kernels. Only its platform knows the derived type.
struct NativeStep {
  virtual ~NativeStep() = default;
  [[nodiscard]] virtual std::string describe() const = 0;

  DeviceProblem problem{};  ///< of a step that multiplies
  std::size_t bytes = 0;    ///< of workspace: the copy that it makes, or else its scratch
  double cycles = 0;        ///< the route's estimate, for a step that multiplies
};

using Native = std::shared_ptr<const NativeStep>;

/// How a route wants an input that it cannot read in place.
struct CopyForm {
  DType format;
  Packing packing;
};

class NativeRoute {
 public:
  /// Nothing if the route has no kernel for the problem in `format`.
  [[nodiscard]] virtual std::optional<CopyForm> takes(const Problem& problem, DType format,
                                                      Precision precision) const = 0;
  /// Whether it reads `input` in place.
  [[nodiscard]] virtual bool reads(const Input& input) const = 0;
  /// Whether it is faster than the skinny route's dots kernel, for a thin product of bytes.
  [[nodiscard]] virtual bool beats_dots(const Problem& problem) const = 0;

  /// Whether it multiplies a layer's operands, with their encodings and groups, after at most a
  /// change of their layout; and whether it also applies the epilogue. If it reads a layer, it
  /// takes the first of that layer's two steps.
  [[nodiscard]] virtual bool reads_layer(const Problem& problem) const = 0;
  [[nodiscard]] virtual bool takes_layer(const Problem& problem) const = 0;

  /// `Force::tile` reaches each of its kernels as it counts up to this.
  [[nodiscard]] virtual int forced_tiles() const = 0;

  /// `follows_copy` says that a kernel runs ahead of it.
  [[nodiscard]] virtual Native plan(const Problem& problem, const Gpu& gpu, const Force& force,
                                    bool follows_copy) const = 0;
  /// The copies and the product for `Precision::split`, or nothing where that does not apply. Its
  /// kernel sets a `redo_flag` for each tile of C.
  [[nodiscard]] virtual std::optional<Plan> plan_split(const Problem& problem, const Gpu& gpu,
                                                       const Force& force) const = 0;

 protected:
  ~NativeRoute() = default;
};

}  // namespace matloom::gpu
