#include "accelerate/model.hpp"

namespace matloom::python::accelerate {

Verdict judge(const Product& p) {
  if (claims_all.load(std::memory_order_relaxed)) return {true, "every product is claimed"};
  if (p.batch * p.m * p.n * p.k < 4096) return {false, "small"};
  return {true, "large"};
}

}  // namespace matloom::python::accelerate
