// Moving a cache line between cores takes a tenth of a microsecond or more, so handing over a round
// must wait for as few moves as possible. The caller posts one *ticket*, which all workers watch.
// Each worker claims its *seat* in the round on a cache line that it already owns, and reports that
// it is done on another.
//
// The caller works too, and takes the seats of workers that have not woken by the time it is done.
#include "cpu/executor/pool.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <exception>
#include <thread>
#include <utility>

#include "cpu/executor/affinity.hpp"
#include "cpu/executor/round.hpp"
#include "cpu/scratch.hpp"

namespace matloom::cpu {
namespace {

using Clock = std::chrono::steady_clock;

/// Long enough to bridge the gap between back-to-back products.
constexpr std::chrono::microseconds spin_time{150};

// A spinning worker makes its CPU look busy. Linux may then wake another library's worker on the
// same CPU as that library's calling thread, and one of the two waits for a whole time slice. So a
// worker whose `yield` lasts longer than `gave_way_time` reports that its CPU was wanted. Once a
// quarter of the workers have, none spins for a pause. The pause doubles each time that this
// happens again within `few_rounds`.
constexpr std::chrono::microseconds gave_way_time{40};
constexpr std::chrono::milliseconds shortest_pause{20}, longest_pause{10'000};
constexpr int few_rounds = 256;

/// Waking a thread costs microseconds, so the caller and each worker wake only so many others.
constexpr int fan_out = 4;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

/// Polls for a few microseconds.
template <class Done>
bool poll(Done done) {
  for (int i = 0; i < 64; ++i, relax()) {
    if (done()) return true;
  }
  return false;
}

/// A round's number times `ticket_step`, plus its number of threads.
using Ticket = std::uint64_t;
constexpr Ticket ticket_step = 1024;
static_assert(max_threads < ticket_step);

/// As in <linux/futex.h>, which a musl system has only once the kernel's headers are installed.
constexpr int futex_wait_private = 128, futex_wake_private = 129;

struct Seat {
  alignas(apart) std::atomic<Ticket> claimed{0};
  std::byte* memory = nullptr;
  alignas(apart) std::atomic<Ticket> done{0};
  alignas(apart) std::atomic<std::uint32_t> asleep{0};
  Scratch scratch;

  /// Lets exactly one thread, the worker or the caller, take this seat in a round. A worker that
  /// wakes too late for its round fails.
  bool claim(Ticket ticket) {
    Ticket last = claimed.load();
    while (last < ticket && !claimed.compare_exchange_weak(last, ticket)) {
    }
    return last < ticket;
  }
  void futex(int operation) { syscall(SYS_futex, &asleep, operation, 1, nullptr); }
};

class Pool {
 public:
  /// Runs tasks from `first` on. Seat 0 is the caller's.
  void run(const Work& work, Index first, const Body& body, std::byte* memory) {
    const Index tasks = work.tasks - first;
    const int threads = gather(
        static_cast<int>(std::min<Index>({work.threads, max_threads, tasks})), work.scratch_bytes);
    const Ticket ticket = ++rounds_ * ticket_step + threads;
    round_ = {body, first, tasks, shares_.data(), &raised_};
    round_.deal(threads);
    decide_on_spinning();
    ticket_.store(ticket);
    wake_after(0, threads);
    round_.work(0, threads, memory);
    await_workers(ticket, threads, memory);
    round_.finish();
  }

 private:
  void decide_on_spinning() {
    const int crowd = crowd_.load(std::memory_order_relaxed) == 0 ? 0 : crowd_.exchange(0);
    if (!spins_.load(std::memory_order_relaxed)) {
      if (Clock::now() > pause_end_) spins_.store(true, std::memory_order_relaxed);
    } else if (crowd > 0 && 4 * crowd >= started_ - 1) {
      pause_ = calm_rounds_ < few_rounds ? std::min(2 * pause_, longest_pause) : shortest_pause;
      pause_end_ = Clock::now() + pause_;
      calm_rounds_ = 0;
      spins_.store(false, std::memory_order_relaxed);
    } else if (calm_rounds_ < few_rounds) {
      ++calm_rounds_;
    }
  }

  void wake_after(int index, int threads) {
    for (int i = index * fan_out + 1; i <= (index + 1) * fan_out && i < threads; ++i) {
      if (seats_[i].asleep.load() != 0 && seats_[i].asleep.exchange(0) != 0)
        seats_[i].futex(futex_wake_private);
    }
  }

  void await_workers(Ticket ticket, int threads, std::byte* memory) {
    const auto all_done = [&] {
      bool done = true;  // no early exit, so that the cache misses overlap
      for (int i = 1; i < threads; ++i) done &= seats_[i].done.load() == ticket;
      return done;
    };
    if (poll(all_done)) return;
    for (int i = 1; i < threads; ++i) {
      if (seats_[i].done.load() == ticket || !seats_[i].claim(ticket)) continue;
      round_.work(i, threads, memory);
      seats_[i].done.store(ticket);
    }
    while (!poll(all_done)) {
      std::this_thread::yield();
      if (round_.watch != nullptr) round_.watch->wait();
    }
  }

  /// Starts workers and gives them memory. Returns how many threads are ready.
  int gather(int wanted, Index scratch_bytes) {
    int ready = 1;
    try {
      for (; ready < wanted; ++ready) {
        Seat& seat = seats_[ready];
        if (seat.scratch.size() < scratch_bytes) seat.memory = seat.scratch.reserve(scratch_bytes);
        if (ready < started_) continue;
        const CpuSet cpus = CpuSet::of_process();  // the caller may be bound to one
        std::thread worker([this, ready] { serve(ready); });
        cpus.assign_to(worker);
        pthread_setname_np(worker.native_handle(), "matloom");
        worker.detach();
        ++started_;
      }
    } catch (const std::exception&) {
      return ready;
    }
    return ready;
  }

  /// Waits for a round later than `last` that has a seat for worker `index`, and returns its
  /// ticket.
  Ticket await(int index, Ticket last) {
    Seat& seat = seats_[index];
    Ticket ticket = 0;
    const auto invited = [&] {
      ticket = ticket_.load();
      return ticket > last && ticket % ticket_step > static_cast<Ticket>(index);
    };
    Clock::time_point now = Clock::now();
    const Clock::time_point deadline =
        spins_.load(std::memory_order_relaxed) ? now + spin_time : now;
    while (now < deadline && !poll(invited)) {
      std::this_thread::yield();  // to another library's worker, if one wants this core
      const Clock::time_point before = std::exchange(now, Clock::now());
      if (now - before > gave_way_time) {
        crowd_.fetch_add(1, std::memory_order_relaxed);
        break;
      }
    }
    while (!invited()) {
      seat.asleep.store(1);
      if (!invited()) seat.futex(futex_wait_private);
      seat.asleep.store(0);
    }
    return ticket;
  }

  [[noreturn]] void serve(int index) {
    Seat& seat = seats_[index];
    for (Ticket ticket = 0;;) {
      ticket = await(index, ticket);
      const auto threads = static_cast<int>(ticket % ticket_step);
      wake_after(index, threads);
      if (!seat.claim(ticket)) continue;
      round_.help(index, threads, seat.memory);
      seat.done.store(ticket, std::memory_order_release);
    }
  }

  alignas(apart) std::atomic<Ticket> ticket_{0};
  Round round_{};
  alignas(apart) Ticket rounds_ = 0;
  int started_ = 1;
  int calm_rounds_ = few_rounds;  ///< since the workers began to spin again, up to `few_rounds`
  std::chrono::milliseconds pause_{};
  Clock::time_point pause_end_;
  alignas(apart) std::atomic<bool> spins_{true};
  std::atomic<int> crowd_{0};  ///< workers that have given way since the last round
  alignas(apart) std::atomic<int> raised_{0};
  std::array<Seat, max_threads> seats_;
  std::array<Share, max_threads> shares_;
};

/// Held while a caller uses the pool. The pool is never destroyed: its workers outlive `main`.
alignas(apart) std::atomic<bool> busy{false};
Pool* pool = nullptr;

/// The child of a fork has none of the workers, and perhaps a `busy` that nobody will clear.
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  pool = nullptr;
  busy.store(false);
});

bool acquire_pool() {
  if (busy.exchange(true, std::memory_order_acquire)) return false;
  if (pool == nullptr) pool = new (std::nothrow) Pool;
  if (pool != nullptr) return true;
  busy.store(false, std::memory_order_release);
  return false;
}

}  // namespace

bool run_on_pool(const Work& work, Index first, const Body& body, std::byte* scratch) {
  if (!acquire_pool()) return false;
  pool->run(work, first, body, scratch);
  busy.store(false, std::memory_order_release);
  return true;
}

}  // namespace matloom::cpu
