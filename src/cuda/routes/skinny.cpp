#include "cuda/routes/skinny.hpp"

namespace matloom::cuda {

std::optional<SkinnyArguments> plan_skinny(const Problem& /*p*/, const Gpu& /*gpu*/,
                                           Force /*force*/) {
  return {};
}

std::string describe(const SkinnyArguments& /*args*/) { return "cuda skinny kernel"; }

}  // namespace matloom::cuda
