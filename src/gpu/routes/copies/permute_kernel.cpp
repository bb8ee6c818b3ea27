// Reads a box in the source's order, and writes it in the target's; see plan_permute.hpp.
#include "gpu/device/common.hpp"
#include "gpu/device/entries.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

/// Where a thread's accesses lie in any box. Past the box's end it repeats the last access.
template <int Turns>
struct Places {
  MATLOOM_INLINE Places(const BoxOrder& order, int accesses) {
    int numbers[Turns];
#pragma unroll
    for (int i = 0; i < Turns; ++i)
      numbers[i] = min(i * permute_threads + static_cast<int>(thread_id()), accesses - 1);
#pragma unroll 1
    for (int axis = 0; axis < order.rank; ++axis) {
      const BoxOrder::Axis& x = order.axes[axis];
#pragma unroll
      for (int i = 0; i < Turns; ++i) {
        const auto [rest, digit] = divide(numbers[i], x.extent);
        numbers[i] = rest;
        global[i] += digit * x.global;
        shared[i] += digit * x.shared;
      }
    }
  }

  int global[Turns] = {};
  int shared[Turns] = {};
};

template <class Word, int Group>
MATLOOM_KERNEL(permute_threads)
permute_boxes(const MATLOOM_IN_PLACE Given<PermuteArguments> args, const Operands operands,
              const Index first_block) {
  constexpr int turns = permute_turns(sizeof(Word));
  using Access = Pack<Word, Group>;
  const Places<turns> reads(args.reads, args.accesses), writes(args.writes, args.accesses);
  Word* const box = reinterpret_cast<Word*>(shared_memory());
  const auto is_own = [&](int turn) {
    return turn * permute_threads + static_cast<int>(thread_id()) < args.accesses;
  };
  const int first = static_cast<int>(first_block + block_id()) * args.block_boxes;
  wait_for_earlier_kernel();
#pragma unroll 1
  for (int number = first; number < min(first + args.block_boxes, args.boxes); ++number) {
    const Word* from = static_cast<const Word*>(operands.a);
    Word* to = static_cast<Word*>(operands.c);
#pragma unroll 1
    for (int axis = 0, left = number; axis < args.rank; ++axis) {
      const PermuteArguments::Axis& x = args.axes[axis];
      const auto [rest, digit] = divide(left, x.boxes);
      left = rest;
      const Index start = min(digit * x.step, x.last);
      from += start * x.from;
      to += start * x.to;
    }
    Access values[turns];
#pragma unroll
    for (int i = 0; i < turns; ++i)
      values[i] = *reinterpret_cast<const Access*>(from + reads.global[i]);
    sync_block();  // the box before has been written
#pragma unroll
    for (int i = 0; i < turns; ++i) {
      if (is_own(i)) *reinterpret_cast<Access*>(box + reads.shared[i]) = values[i];
    }
    sync_block();
#pragma unroll
    for (int i = 0; i < turns; ++i) {
#pragma unroll
      for (int j = 0; j < Group; ++j)
        values[i].at[j] = box[writes.shared[i] + j * args.gather_stride];
      if (is_own(i)) *reinterpret_cast<Access*>(to + writes.global[i]) = values[i];
    }
  }
}

const void* entry_for(const PermuteArguments& args) {
  switch (args.word_bytes) {
    case 1:
      return args.group == 1 ? entry_of<permute_boxes<std::uint8_t, 1>>()
                             : entry_of<permute_boxes<std::uint8_t, 4>>();
    case 2:
      return args.group == 1 ? entry_of<permute_boxes<std::uint16_t, 1>>()
                             : entry_of<permute_boxes<std::uint16_t, 2>>();
    case 4: return entry_of<permute_boxes<std::uint32_t, 1>>();
    case 8: return entry_of<permute_boxes<std::uint64_t, 1>>();
    default: return entry_of<permute_boxes<Chunk, 1>>();
  }
}

}  // namespace

Kernel kernel_for(const PermuteArguments& args) {
  return {entry_for(args), ceil_div(args.boxes, args.block_boxes), permute_threads,
          args.shared_bytes};
}

}  // namespace matloom::gpu::MATLOOM_TARGET
