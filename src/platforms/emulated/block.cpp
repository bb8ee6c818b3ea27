#include "platforms/emulated/block.hpp"

#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "core/fail.hpp"
#include "gpu/gpu.hpp"
#include "platforms/emulated/context.hpp"

namespace matloom::gpu::emulated {
namespace {

constexpr int barriers = 4;
constexpr int least_lanes = 8;

struct PendingCopy {
  void* to;
  const void* from;
  int bytes;
  int valid;
  int group;
};

struct Fiber {
  Context context;
  unsigned thread = 0;
  std::vector<PendingCopy> copies;
  int closed_groups = 0;
};

/// Threads that wait for more of them.
struct Meeting {
  std::vector<Fiber*> waiting;
  bool vote = false;
};

struct Scheduler {
  const std::function<void()>* body = nullptr;
  unsigned started = 0;
  unsigned finished = 0;
  const char* fault = nullptr;

  Fiber host;
  Fiber* current = &host;
  std::vector<std::unique_ptr<Fiber>> fibers;
  std::vector<Fiber*> idle;
  std::vector<Fiber*> ready;  ///< the last is the next to run

  std::array<Meeting, barriers> at_barrier;
  std::array<Meeting, max_block_threads / least_lanes> in_subgroup;
  std::array<void*, max_block_threads> shares;
  std::array<bool, max_block_threads> votes;
};

/// Each CPU thread keeps one scheduler, so that its fibers are reused from block to block.
thread_local std::unique_ptr<Scheduler> owned;
/// The same, without the check for initialisation at each use.
constinit thread_local Scheduler* scheduler = nullptr;

void fiber_main();

Fiber* take_last(std::vector<Fiber*>& fibers) {
  Fiber* const last = fibers.back();
  fibers.pop_back();
  return last;
}

/// Runs other fibers until one of them resumes this one. The host's turn comes when none can run.
void yield() {
  Scheduler& s = *scheduler;
  Fiber& self = *s.current;
  if (!s.ready.empty()) {
    s.current = take_last(s.ready);
  } else if (s.started == running.block.threads) {
    s.current = &s.host;
  } else if (!s.idle.empty()) {
    s.current = take_last(s.idle);
  } else {
    s.current = s.fibers.emplace_back(std::make_unique<Fiber>()).get();
    s.current->context = Context(fiber_main);
  }
  running.thread = s.current->thread;
  self.context.switch_to(s.current->context);
}

/// Runs thread after thread of the block, and then waits for the next block.
void fiber_main() {
  Scheduler& s = *scheduler;
  Fiber& self = *s.current;
  for (;;) {
    while (s.started < running.block.threads && s.ready.empty()) {
      const unsigned turn = s.started++;
      const bool backwards = running.block.id % 2 != 0;
      running.thread = self.thread = backwards ? running.block.threads - 1 - turn : turn;
      self.copies.clear();
      self.closed_groups = 0;
      (*s.body)();
      ++s.finished;
    }
    s.idle.push_back(&self);
    yield();
  }
}

/// Returns true to the last of `threads` to come, which goes on at once.
bool join(Meeting& meeting, unsigned threads) {
  Scheduler& s = *scheduler;
  if (meeting.waiting.size() + 1 < threads) {
    meeting.waiting.push_back(s.current);
    yield();
    return false;
  }
  s.ready.insert(s.ready.end(), meeting.waiting.rbegin(), meeting.waiting.rend());
  meeting.waiting.clear();
  return true;
}

}  // namespace

void run_block(const BlockShape& shape, const std::function<void()>& body) {
  if (!owned) owned = std::make_unique<Scheduler>();
  Scheduler& s = *(scheduler = owned.get());
  running.block = shape;
  ++running.blocks;
  s.body = &body;
  s.started = s.finished = 0;
  yield();
  if (s.finished == shape.threads) return;
  const char* const what = s.fault != nullptr ? s.fault : "threads wait for others that never come";
  owned.reset();  // its fibers are in the middle of the kernel
  fail(Error::Kind::runtime, "an emulated kernel failed: ", what);
}

void fault(const char* what) {
  scheduler->fault = what;
  scheduler->current->context.switch_to(scheduler->host.context);
  std::abort();  // nothing switches back
}

bool meet(int barrier, unsigned threads, bool vote) {
  Scheduler& s = *scheduler;
  Meeting& meeting = s.at_barrier[barrier];
  meeting.vote |= vote;
  if (meeting.waiting.size() + 1 == threads) {
    // Each thread gets its own copy, since the first to go on may vote again before the last has.
    for (const Fiber* fiber : meeting.waiting) s.votes[fiber->thread] = meeting.vote;
    s.votes[running.thread] = meeting.vote;
    meeting.vote = false;
  }
  join(meeting, threads);
  return s.votes[running.thread];
}

void* const* meet_lanes(void* share) {
  Scheduler& s = *scheduler;
  const unsigned lanes = running.block.lanes;
  const unsigned first = running.thread & -lanes;
  s.shares[running.thread] = share;
  return join(s.in_subgroup[first / least_lanes], lanes) ? &s.shares[first] : nullptr;
}

void start_copy(void* to, const void* from, int bytes, int valid) {
  const auto is_aligned = [&](const void* x) {
    return (reinterpret_cast<std::uintptr_t>(x) & (bytes - 1)) == 0;
  };
  if (!is_aligned(to) || (valid != 0 && !is_aligned(from))) fault("a copy is not aligned");
  if (valid < 0 || valid > bytes) fault("a copy reads more than its size, or less than nothing");
  std::memset(to, poison, bytes);
  Fiber& self = *scheduler->current;
  self.copies.push_back({to, from, bytes, valid, self.closed_groups});
}

void close_copy_group() { ++scheduler->current->closed_groups; }

void deliver_copy_groups(int pending) {
  Fiber& self = *scheduler->current;
  auto copy = self.copies.begin();
  for (; copy != self.copies.end() && copy->group < self.closed_groups - pending; ++copy) {
    if (copy->valid != copy->bytes) std::memset(copy->to, 0, copy->bytes);
    if (copy->valid != 0) std::memcpy(copy->to, copy->from, copy->valid);
  }
  self.copies.erase(self.copies.begin(), copy);
}

}  // namespace matloom::gpu::emulated
