// Lets the caller of a long product follow it and stop it. The drivers count their work as they go,
// and each thread checks in now and then.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>

namespace matloom::cpu {

/// Ends a product that its `Watch` has stopped. C is then unspecified.
struct Interrupted : std::exception {};

class Watch;

/// A thread's work since it last checked in.
struct Tally {
  Watch* watch = nullptr;
  double work = 0;
  double next_reading = 0;  ///< the work at which the clock is read again
  std::chrono::steady_clock::time_point due{};
};

/// Watches the products that this thread starts while it lives.
class Watch {
 public:
  /// The caller's callback. It is given the share of the work that is done, and returns whether to
  /// stop. It is called on the watching thread, after each `interval`. It may multiply, but must
  /// not throw.
  using Look = bool (*)(double done);

  /// Short enough to feel immediate, and long enough that waiting for Python's GIL costs little.
  static constexpr std::chrono::milliseconds usual_interval{200};

  explicit Watch(Look look, std::chrono::nanoseconds interval = usual_interval);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  /// The watch over this thread's current product, or null.
  static Watch* current();

  /// Makes a worker report to the watch of the thread that it helps.
  static void follow(Watch* watch);

  /// A driver says how much work it will count in all. The unit is about one multiply-add.
  static void expect(double work);

  /// Counts finished work, and returns whether this thread should now call `check_in`.
  [[nodiscard]] static bool count(double work);

  /// Throws `Interrupted` if the product is to stop.
  static void check_in();

  /// Counts finished work, and checks in if that is due.
  static void report(double work) {
    if (count(work)) check_in();
  }

  /// Checks in if that is due, during work that does not count as progress. It reads the clock on
  /// every call.
  static void stay_alert();

  /// A loop calls `stay_alert(step)` on every step, and the clock is read once in this many. That
  /// is often enough even if each step misses the caches.
  static constexpr std::int64_t alert_steps = 1 << 20;
  static void stay_alert(std::int64_t step) {
    if (((step + 1) & (alert_steps - 1)) == 0) stay_alert();
  }

  /// For the watching thread, while it waits for the workers.
  void wait();

  [[nodiscard]] bool stopped() const { return stopped_.load(std::memory_order_relaxed); }

 private:
  bool is_due() const;
  void settle();

  Look look_;
  std::chrono::nanoseconds interval_;
  const Tally* own_;
  Tally outer_;
  double total_ = 0;
  std::atomic<double> done_{0};
  std::atomic<bool> stopped_{false};
};

}  // namespace matloom::cpu
