// The route for any problem: ordinary cores sum tiles of C in registers.
#pragma once

#include "gpu/routes/route.hpp"

namespace matloom::gpu {

inline constexpr int general_threads = 256;
inline constexpr int narrow_tile = 64;
/// Only for sums of 4 bytes.
inline constexpr int wide_tile = 128;

struct GeneralArguments {
  DType sum;
  DType a;
  DType b;
  int tile;       ///< `narrow_tile` or `wide_tile` for a block, or 1 for a thread
  Index tiles;    ///< in all items and parts
  Groups groups;  ///< `count` is negative if there are none
  DeviceProblem problem;
};

GeneralArguments plan_general(const Problem& problem, const Gpu& gpu, const Force& force);

std::string describe(const GeneralArguments& args);

}  // namespace matloom::gpu
