// A generic kernel that calls a function once for each index, for work that needs no tuning.
#pragma once

#include "gpu/device/entries.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

inline constexpr int each_threads = 256;

template <class Body>
struct EachArguments {
  Index count;
  Body body;
};

template <class Body>
MATLOOM_KERNEL(each_threads)
call_each(const Given<EachArguments<Body>> args, const Operands /*operands*/,
          const Index first_block) {
  wait_for_earlier_kernel();
  const Index i = (first_block + block_id()) * each_threads + thread_id();
  if (i < args.count) args.body(i);
}

/// Runs `body(i)` on the device for each `i` below `count`.
template <class Body>
void for_each(Index count, const Stream& stream, const Body& body) {
  if (count == 0) return;
  const EachArguments<Body> args{count, body};
  const Kernel kernel{entry_of<call_each<Body>>(), ceil_div(count, each_threads), each_threads};
  stream.platform.launch(kernel, &args, {}, stream, false);
}

}  // namespace matloom::gpu::MATLOOM_TARGET
