// The route for products with one large operand or none but K, which memory bandwidth bounds.
#pragma once

#include <optional>

#include "cuda/routes/route.hpp"

namespace matloom::cuda {

struct SkinnyArguments {
  Product product;
};

/// Nothing for a problem that another route does better.
std::optional<SkinnyArguments> plan_skinny(const Problem& problem, const Gpu& gpu, Force force);

std::string describe(const SkinnyArguments& args);

}  // namespace matloom::cuda
