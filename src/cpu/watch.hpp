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
  /// Is given the share of the work that is done, and returns whether to stop. It is called on the
  /// watching thread, after each `interval`. It may multiply too, but not throw.
  using Look = bool (*)(double done);

  /// Short enough to feel immediate, and long enough that waiting for Python's GIL costs little.
  static constexpr std::chrono::milliseconds usual_interval{200};

  explicit Watch(Look look, std::chrono::nanoseconds interval = usual_interval);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  /// This thread's, or null.
  static Watch* current();

  /// For a worker, which joins the job of another thread.
  static void follow(Watch* watch);

  /// A driver says how much work it will count in all. The unit is about one multiply-add.
  static void expect(double work);

  /// Returns whether this thread should check in.
  [[nodiscard]] static bool count(double work);

  /// Throws `Interrupted` if the product is to stop.
  static void check_in();

  /// Both.
  static void report(double work) {
    if (count(work)) check_in();
  }

  /// The same for work that counts for no progress. It reads the clock every time.
  static void stay_alert();

  /// For each step of a loop that may miss the caches.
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
