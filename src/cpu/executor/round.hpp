// A *round* is the tasks of one `run_tasks`, as several threads share them. The pool and an OpenMP
// team both use it.
//
// Each thread starts on its own range of tasks, so a repeated product finds its data in the same
// cache, and then takes what is left of the others' ranges.
#pragma once

#include <atomic>

#include "cpu/executor.hpp"
#include "cpu/executor/float_modes.hpp"
#include "cpu/watch.hpp"

namespace matloom::cpu {

/// Data that different threads write is kept this many bytes apart, because x86 cores fetch cache
/// lines in pairs.
inline constexpr std::size_t apart = 128;

/// One thread's range of tasks.
struct alignas(apart) Share {
  std::atomic<Index> next{0};
  Index end = 0;
};

struct Round {
  Body body;
  Index first;
  Index tasks;
  Share* shares;  ///< one for each thread; only used where threads have several tasks each
  std::atomic<int>* raised;  ///< collects the workers' floating-point flags
  FloatModes modes = float_modes();
  Watch* watch = Watch::current();

  /// Gives each of `threads` its range.
  void deal(int threads) const {
    for (int i = 0; tasks > threads && i < threads; ++i) {
      shares[i].next.store(first + tasks * i / threads, std::memory_order_relaxed);
      shares[i].end = first + tasks * (i + 1) / threads;
    }
  }

  /// Runs the range of thread `index`, and then what is left of the others' ranges.
  void work(int index, int threads, std::byte* scratch) const try {
    if (tasks == threads) return body.run(body.context, first + index, scratch);
    for (int i = 0; i < threads; ++i) {
      Share& share = shares[(index + i) % threads];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const Index task = share.next.fetch_add(1, std::memory_order_relaxed);
        if (task < share.end) body.run(body.context, task, scratch);
      }
    }
  } catch (const Interrupted&) {
    return;  // the caller throws it again once every thread has left the round
  }

  /// `work` for a thread other than the caller. It takes over the caller's floating-point modes,
  /// and keeps them afterwards.
  void help(int index, int threads, std::byte* scratch) const {
    for (std::size_t at = 0; at < body.warm_bytes; at += 64) {
      __builtin_prefetch(static_cast<const std::byte*>(body.context) + at);
    }
    set_float_modes(modes);
    const int inherited = float_flags();
    Watch::follow(watch);
    work(index, threads, scratch);
    Watch::follow(nullptr);
    if (const int flags = float_flags(); flags != inherited) raised->fetch_or(flags);
  }

  /// For the caller, once every thread has left the round.
  void finish() const {
    if (raised->load(std::memory_order_relaxed) != 0) raise_float_flags(raised->exchange(0));
  }
};

}  // namespace matloom::cpu
