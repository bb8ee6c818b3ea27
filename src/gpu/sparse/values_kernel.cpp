// Copies the values of a sparse matrix into the order and the type that a route reads.
#include "gpu/device/convert.hpp"
#include "gpu/device/entries.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

constexpr int value_threads = 256;

MATLOOM_KERNEL(value_threads)
copy_values(const Given<ValueArguments> args, const Operands operands, const Index first_block) {
  const Index place = (first_block + block_id()) * value_threads + thread_id();
  wait_for_earlier_kernel();
  if (place >= args.count) return;
  Index source = place;
  if (args.order != nullptr) {
    source = args.wide ? static_cast<const Index*>(args.order)[place]
                       : static_cast<const int*>(args.order)[place];
  }
  Bits bits = source == nowhere ? Bits{} : fetch(args.from, operands.a, source);
  if (args.from != args.to || args.cast != args.to)
    bits = convert(args.from, args.cast, args.to, bits);
  if (args.to == DType::c128) {
    static_cast<Bits*>(operands.c)[place] = bits;
  } else if (args.to == DType::f32 || args.to == DType::u32) {
    static_cast<std::uint32_t*>(operands.c)[place] = bits.low;
  } else {
    static_cast<std::uint64_t*>(operands.c)[place] = bits.low;
  }
}

}  // namespace

Kernel kernel_for(const ValueArguments& args) {
  return {entry_of<copy_values>(), ceil_div(args.count, value_threads), value_threads};
}

}  // namespace matloom::gpu::MATLOOM_TARGET
