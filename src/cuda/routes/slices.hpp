#pragma once

#include "cuda/routes/strips.hpp"

namespace matloom::cuda {

struct SliceKey {
  bool transpose;
  bool operator==(const SliceKey&) const = default;
};
struct SlicePlan {};
struct Slices {};

}  // namespace matloom::cuda
