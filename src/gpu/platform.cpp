#include "gpu/platform.hpp"

#include "core/fail.hpp"

namespace matloom::gpu {

void Platform::launch(const NativeStep&, const Operands&, const Stream&, bool) const {
  fail(Error::Kind::runtime, "the platform ", name(), " has no route of its own");
}

}  // namespace matloom::gpu
