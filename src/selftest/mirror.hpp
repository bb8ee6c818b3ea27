// Copies of a call's memory on the GPU, at the same offsets from a cache line.
#pragma once

#include <map>
#include <vector>

#include "gpu/stream.hpp"
#include "selftest/array.hpp"

namespace matloom::test {

/// Whatever shares memory on the host shares it on the GPU, if dense arrays are uploaded first.
class Mirror {
 public:
  /// `platform` may be null if nothing is uploaded.
  Mirror(const gpu::Platform* platform, Device device) : platform_(platform), device_(device) {}

  Operand upload(const Array& array);
  Scalar upload(const Scalar& scalar, DType type);
  /// Each array ends with its allocation. A matrix that is on the GPU already stays as it is.
  SparseOperand upload(SparseOperand s);

  /// Copies everything back, inputs too.
  void download() const;

 private:
  struct Copied {
    Buffer buffer;
    std::size_t bytes;
  };

  /// Where the copy of `bytes` bytes at `host` is, after making it if there is none.
  std::byte* copy_of(const void* host, std::size_t bytes);

  const gpu::Platform* platform_;
  Device device_;
  std::map<std::byte*, Copied> copies_;
  std::vector<Array> scalars_;
};

}  // namespace matloom::test
