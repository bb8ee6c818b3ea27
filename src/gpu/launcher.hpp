// Puts the kernels of one call on a stream.
#pragma once

#include <utility>

#include "gpu/kernels.hpp"
#include "gpu/native.hpp"
#include "gpu/stream.hpp"

namespace matloom::gpu {

/// It may only be used inside a `DeviceScope`.
class Launcher {
 public:
  explicit Launcher(const Stream& stream) : stream_(stream) {}

  template <class Arguments>
  void operator()(const Arguments& args, const Operands& operands) {
    const Kernel kernel = stream_.kernels().find(&args);
    if (kernel.blocks == 0) return;
    stream_.platform.launch(kernel, &args, operands, stream_, std::exchange(follows_, true));
  }

  void operator()(const Native& step, const Operands& operands) {
    stream_.platform.launch(*step, operands, stream_, std::exchange(follows_, true));
  }

  [[nodiscard]] const Stream& stream() const { return stream_; }

 private:
  Stream stream_;
  bool follows_ = false;
};

}  // namespace matloom::gpu
