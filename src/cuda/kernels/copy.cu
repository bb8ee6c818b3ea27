// The strided copy that moves an input out of the way of C.
#include "cuda/kernels/common.cuh"
#include "cuda/kernels/kernels.hpp"

namespace matloom::cuda {
namespace {

template <class Word>
__device__ void copy_word(const CopyArguments& args, const BatchOffset& at) {
  static_cast<Word*>(args.to)[at.c] = static_cast<const Word*>(args.from)[at.a];
}

__global__ void copy_words(const CopyArguments args, const Index words, const Index first_block) {
  const Index word = (first_block + blockIdx.x) * copy_threads + threadIdx.x;
  if (word >= words) return;
  const BatchOffset at = locate(args.walk, 0, word);
  switch (args.word_bytes) {
    case 1: return copy_word<std::uint8_t>(args, at);
    case 2: return copy_word<std::uint16_t>(args, at);
    case 4: return copy_word<std::uint32_t>(args, at);
    default: return copy_word<std::uint64_t>(args, at);
  }
}

}  // namespace

const void* copy_kernel() { return reinterpret_cast<const void*>(copy_words); }

}  // namespace matloom::cuda
