// The one way for a driver to use several threads. Whose they are is chosen at run time, in
// executor/: those of the caller's OpenMP team, or else our own pool.
#pragma once

#include <cstddef>

#include "core/integers.hpp"

namespace matloom::cpu {

/// The most threads that one product uses.
inline constexpr int max_threads = 512;

struct Work {
  int threads;  ///< at most, the caller included
  Index tasks;
  Index scratch_bytes;  ///< for each thread
};

struct Body {
  void (*run)(const void* context, Index task, std::byte* scratch);
  const void* context;
  std::size_t warm_bytes;  ///< a worker prefetches this much of `context` before it starts
};

void run_tasks(const Work& work, const Body& body);

/// Calls `body(task, scratch)` once for each task, on any thread and in any order, and returns when
/// all are done. `body` may throw only through a `Watch`. If the caller's own scratch cannot be
/// allocated, this throws before any task runs. If a worker cannot start or get memory, the other
/// threads do its tasks.
///
/// Workers prefetch the first KiB of `body`, so values that it captures by copy reach them sooner
/// than those behind a pointer.
template <class Function>
void parallel_for(const Work& work, const Function& body) {
  const auto run = [](const void* context, Index task, std::byte* scratch) {
    (*static_cast<const Function*>(context))(task, scratch);
  };
  run_tasks(work, {run, &body, sizeof body < 1024 ? sizeof body : 1024});
}

}  // namespace matloom::cpu
