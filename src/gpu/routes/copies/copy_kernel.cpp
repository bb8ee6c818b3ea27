// The strided copy that moves an input out of the way of C, or an addend into C.
#include "gpu/device/common.hpp"
#include "gpu/kernels.hpp"

namespace matloom::cuda {
namespace {

constexpr int copy_threads = 256;

struct alignas(chunk_bytes) Widest {
  std::uint64_t low, high;
};

__global__ void copy_words(const CopyArguments args, const Operands operands,
                           const Index first_block) {
  const Index word = (first_block + blockIdx.x) * copy_threads + threadIdx.x;
  if (word >= args.words) return;
  const BatchOffset at = locate(args.walk, 0, word);
  const auto copy = [&](auto x) {
    static_cast<decltype(x)*>(operands.c)[at.c] = static_cast<const decltype(x)*>(operands.a)[at.a];
  };
  switch (args.word_bytes) {
    case 1: return copy(std::uint8_t{});
    case 2: return copy(std::uint16_t{});
    case 4: return copy(std::uint32_t{});
    case 8: return copy(std::uint64_t{});
    default: return copy(Widest{});
  }
}

}  // namespace

Kernel kernel_for(const CopyArguments& args) {
  return {reinterpret_cast<const void*>(copy_words), ceil_div(args.words, copy_threads),
          copy_threads};
}

}  // namespace matloom::cuda
