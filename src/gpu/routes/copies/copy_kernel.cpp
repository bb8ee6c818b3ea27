// The strided copy that moves an input out of the way of C, or an addend into C.
#include "gpu/device/common.hpp"
#include "gpu/device/entries.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

constexpr int copy_threads = 256;

MATLOOM_KERNEL(copy_threads)
copy_words(const Given<CopyArguments> args, const Operands operands, const Index first_block) {
  const Index word = (first_block + block_id()) * copy_threads + thread_id();
  wait_for_earlier_kernel();
  if (word >= args.words) return;
  const WalkOffset at = locate(args.walk, 0, word);
  const auto copy = [&](auto x) {
    static_cast<decltype(x)*>(operands.c)[at.c] = static_cast<const decltype(x)*>(operands.a)[at.a];
  };
  switch (args.word_bytes) {
    case 1: return copy(std::uint8_t{});
    case 2: return copy(std::uint16_t{});
    case 4: return copy(std::uint32_t{});
    case 8: return copy(std::uint64_t{});
    default: return copy(Chunk{});
  }
}

}  // namespace

Kernel kernel_for(const CopyArguments& args) {
  return {entry_of<copy_words>(), ceil_div(args.words, copy_threads), copy_threads};
}

}  // namespace matloom::gpu::MATLOOM_TARGET
