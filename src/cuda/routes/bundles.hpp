#pragma once

#include "cuda/routes/strips.hpp"

namespace matloom::cuda {

struct LayoutKey {
  bool transpose;
  bool operator==(const LayoutKey&) const = default;
};
struct BundlePlan {};
struct Bundles {};

}  // namespace matloom::cuda
