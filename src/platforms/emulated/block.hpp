// Runs a GPU's block on one thread of the CPU. Each of the block's threads is a fiber, which runs
// until it has to wait for others.
//
// The order is as uneven as a GPU's may be, so that a missing barrier or wait gives a wrong result:
// a sub-group runs as far ahead as it can, every other block starts from its last thread, and an
// asynchronous copy spoils its target at once but delivers only when it is waited for.
#pragma once

#include <functional>

namespace matloom::gpu::emulated {

/// What memory holds before it is written. As any floating-point type it is NaN.
inline constexpr int poison = 0xff;

struct BlockShape {
  unsigned lanes;
  unsigned threads;
  unsigned id;
  unsigned grid;
  char* shared;
};

/// The block and the thread that this CPU thread is running.
struct Running {
  BlockShape block;
  unsigned thread;
  unsigned long blocks;  ///< that it has started so far
  bool has_waited;       ///< whether the kernel has called `wait_for_earlier_kernel`
};
inline constinit thread_local Running running{};

/// Calls `body` in each of the block's threads. Throws if they break a rule of the GPU, such as
/// waiting at a barrier that others never reach.
void run_block(const BlockShape& shape, const std::function<void()>& body);

// The rest is for the threads of a block.

/// Ends the block, and has `run_block` throw.
[[noreturn]] void fault(const char* what);

/// Waits until `threads` have reached barrier number `barrier`. Returns whether any had `vote` set.
bool meet(int barrier, unsigned threads, bool vote);

/// Waits for the other lanes of the sub-group. The last to come gets every lane's `share`, and may
/// read and write them until it next waits. The others get null.
void* const* meet_lanes(void* share);

/// Writes `bytes` at `to`, of which the first `valid` come from `from` and the rest are zeros.
void start_copy(void* to, const void* from, int bytes, int valid);
void close_copy_group();
/// Delivers the copies of all but the newest `pending` groups.
void deliver_copy_groups(int pending);

}  // namespace matloom::gpu::emulated
