// The route for any problem: ordinary cores sum tiles of C in registers.
#pragma once

#include "cuda/routes/route.hpp"

namespace matloom::cuda {

inline constexpr int general_threads = 256;
inline constexpr int narrow_tile = 64;
inline constexpr int wide_tile = 128;

struct GeneralArguments {
  DType format;
  int tile;  ///< `narrow_tile` or `wide_tile`
  Product product;
};

GeneralArguments plan_general(const Problem& problem, const Gpu& gpu, Force force);

std::string describe(const GeneralArguments& args);

}  // namespace matloom::cuda
