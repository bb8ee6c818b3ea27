// What both kernels of the skinny route are planned from.
#pragma once

#include <bit>

#include "gpu/routes/skinny/plan.hpp"

namespace matloom::gpu {

struct SkinnyInputs {
  const Problem& problem;
  const Gpu& gpu;
  int forced_parts;
  Input wide;
  Input thin;
  int bytes;    ///< of an element
  Index items;  ///< in the batch

  /// Whether neighbours across the lines are closer than those along K.
  static bool is_across(const Input& x);

  /// The powers of two around `x`, within 1 and about `most`.
  static int power_above(Index x, int most) {
    return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::clamp<Index>(x, 1, most))));
  }
  static int power_below(Index x, int most) {
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp<Index>(x, 1, most))));
  }

  /// Cuts the problem into shares of `lines`, and K into parts as `device_problem` does.
  void cut(int lines, Index parts, Index step, Index chain, SkinnyArguments& args) const;
};

/// Whether the streaming kernel runs on this GPU and reads these operands.
bool can_stream(const SkinnyInputs& in);

void plan_stream(const SkinnyInputs& in, SkinnyArguments& args);

}  // namespace matloom::gpu
