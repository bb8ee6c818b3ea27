// Each thread starts on its own range of tasks, so a repeated product finds its data in the same
// cache, and then takes what is left of the others' ranges. The caller works too, and withdraws the
// job from workers that have not woken by the time it is done.
#include "cpu/pool.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <exception>
#include <memory>
#include <thread>

#include "cpu/scratch.hpp"

namespace matloom::cpu {
namespace {

/// Long enough to bridge the gap between back-to-back products, and short enough not to take a core
/// from another library's pool.
constexpr std::chrono::microseconds spin_time{150};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

/// Polls for a few microseconds.
template <class Done>
bool poll(Done done) {
  for (int i = 0; i < 128; ++i, relax()) {
    if (done()) return true;
  }
  return false;
}

enum State : std::uint32_t { idle, asleep, offered, running };

struct Job {
  const void* context;
  void (*run)(const void*, Index, std::byte*);
  int threads;
  bool shared;              ///< some thread has more than one task
  std::fenv_t environment;  ///< the caller's rounding and denormal modes, which decide bits
};

/// What one thread of a job needs, on cache lines of its own.
struct alignas(128) Seat {
  std::atomic<std::uint32_t> state{idle};
  std::atomic<Index> next{0};
  Index end = 0;
  std::byte* memory = nullptr;
  Job job{};
  Scratch scratch;

  bool change(std::uint32_t from, std::uint32_t to) {
    return state.compare_exchange_strong(from, to);
  }
  void futex(int operation, std::uint32_t value) {
    syscall(SYS_futex, &state, operation, value, nullptr);
  }
};

class Pool {
 public:
  /// Runs tasks from `first` on. Seat 0 is the caller's.
  void run(const Work& work, Index first, Job job, std::byte* memory) {
    const Index tasks = work.tasks - first;
    job.threads = gather(static_cast<int>(std::min<Index>({work.threads, max_threads, tasks})),
                         work.scratch_bytes);
    job.shared = tasks > job.threads;
    std::fegetenv(&job.environment);
    seats_[0].memory = memory;
    for (int i = 0; i < job.threads; ++i) {
      seats_[i].job = job;
      seats_[i].next.store(first + tasks * i / job.threads, std::memory_order_relaxed);
      seats_[i].end = first + tasks * (i + 1) / job.threads;
    }
    for (int i = 1; i < job.threads; ++i) {
      if (seats_[i].state.exchange(offered) == asleep) seats_[i].futex(FUTEX_WAKE_PRIVATE, 1);
    }
    work_at(0);
    for (int i = 1; i < job.threads; ++i) {
      Seat& seat = seats_[i];
      if (seat.state.load() == offered && seat.change(offered, idle)) drain(seat, seats_[0]);
    }
    for (int i = 1; i < job.threads; ++i) {
      while (!poll([&] { return seats_[i].state.load() != running; })) std::this_thread::yield();
    }
  }

 private:
  /// Starts workers and gives them memory. Returns how many threads are ready.
  int gather(int wanted, Index scratch_bytes) {
    int ready = 1;
    try {
      for (; ready < wanted; ++ready) {
        seats_[ready].memory = seats_[ready].scratch.reserve(scratch_bytes);
        if (ready < started_) continue;
        std::thread([this, ready] { serve(ready); }).detach();
        ++started_;
      }
    } catch (const std::exception&) {
      return ready;
    }
    return ready;
  }

  static void drain(Seat& owner, const Seat& self) {
    while (owner.next.load(std::memory_order_relaxed) < owner.end) {
      const Index task = owner.next.fetch_add(1, std::memory_order_relaxed);
      if (task < owner.end) self.job.run(self.job.context, task, self.memory);
    }
  }

  void work_at(int index) {
    const Job& job = seats_[index].job;
    for (int i = 0; i < (job.shared ? job.threads : 1); ++i) {
      drain(seats_[(index + i) % job.threads], seats_[index]);
    }
  }

  [[noreturn]] void serve(int index) {
    pthread_setname_np(pthread_self(), "matloom");
    Seat& seat = seats_[index];
    for (;;) {
      const auto deadline = std::chrono::steady_clock::now() + spin_time;
      while (!poll([&] { return seat.state.load() == offered; })) {
        if (std::chrono::steady_clock::now() > deadline && seat.change(idle, asleep)) {
          while (seat.state.load() == asleep) seat.futex(FUTEX_WAIT_PRIVATE, asleep);
          break;
        }
      }
      if (!seat.change(offered, running)) continue;
      std::fesetenv(&seat.job.environment);
      work_at(index);
      seat.state.store(idle);
    }
  }

  std::array<Seat, max_threads> seats_;
  int started_ = 1;
};

/// Held while a caller uses the pool. The pool is never destroyed: its workers outlive `main`.
std::atomic<bool> busy{false};
Pool* pool = nullptr;

/// The child of a fork has none of the workers, and perhaps a `busy` that nobody will clear.
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  pool = nullptr;
  busy.store(false);
});

bool acquire_pool() {
  if (busy.exchange(true, std::memory_order_acquire)) return false;
  if (pool == nullptr) pool = new (std::nothrow) Pool;
  if (pool == nullptr) busy.store(false, std::memory_order_release);
  return pool != nullptr;
}

}  // namespace

void run_tasks(const Work& work, const void* context, void (*run)(const void*, Index, std::byte*)) {
  std::byte* memory = nullptr;
  if (work.scratch_bytes > 0) {
    static thread_local Scratch scratch;
    memory = scratch.reserve(work.scratch_bytes);
  }
  // While another caller has the pool, this one works alone.
  for (Index task = 0; task < work.tasks; ++task) {
    if (work.threads > 1 && task + 1 < work.tasks && acquire_pool()) {
      pool->run(work, task, Job{context, run, 0, false, {}}, memory);
      busy.store(false, std::memory_order_release);
      return;
    }
    run(context, task, memory);
  }
}

}  // namespace matloom::cpu
