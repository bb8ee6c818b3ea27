// Puts the kernels of one call on a stream.
#pragma once

#include "platforms/cuda/hopper/launch.hpp"

namespace matloom::cuda {

class Launcher {
 public:
  /// `device` must be current.
  Launcher(Device device, void* stream);

  template <class Arguments>
  void operator()(const Arguments& args, const Operands& operands) {
    launch(kernel_for(args), &args, operands);
  }

  void operator()(const HopperArguments& args, const Operands& operands) {
    (*this)(map_operands(args, operands), operands);
  }

  [[nodiscard]] void* stream() const { return stream_; }

 private:
  void launch(const Kernel& kernel, const void* args, const Operands& operands);

  int device_;
  const Gpu& gpu_;
  bool follows_ = false;
  void* stream_;
};

}  // namespace matloom::cuda
