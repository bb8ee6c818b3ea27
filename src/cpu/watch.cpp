#include "cpu/watch.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "core/fail.hpp"
#include "cpu/scratch.hpp"

namespace matloom::cpu {
namespace {

using Clock = std::chrono::steady_clock;

/// The work between two readings of the clock. It takes microseconds in the fastest kernel, and a
/// few hundredths of a second in the slowest.
constexpr double work_between_readings = 1 << 21;

thread_local Tally tally;

}  // namespace

Watch::Watch(Look look, std::chrono::nanoseconds interval)
    : look_(look),
      interval_(interval),
      own_(&tally),
      outer_(std::exchange(tally, {this, 0, work_between_readings})) {}

Watch::~Watch() { tally = outer_; }

Watch* Watch::current() { return tally.watch; }

void Watch::follow(Watch* watch) { tally.watch = watch; }

void Watch::expect(double work) {
  if (tally.watch != nullptr) tally.watch->total_ = work;
}

bool Watch::count(double work) {
  Tally& own = tally;
  if (own.watch == nullptr) return false;
  own.work += work;
  if (own.work < own.next_reading) return false;
  own.next_reading = own.work + work_between_readings;
  return own.watch->stopped() || own.watch->is_due();
}

void Watch::check_in() {
  tally.watch->settle();
  if (tally.watch->stopped()) throw Interrupted();
}

void Watch::stay_alert() {
  if (tally.watch != nullptr && (tally.watch->stopped() || tally.watch->is_due())) check_in();
}

void Watch::wait() {
  if (is_due()) settle();
}

bool Watch::is_due() const {
  const Clock::time_point now = Clock::now();
  if (tally.due == Clock::time_point{}) tally.due = now + interval_;
  return now >= tally.due;
}

void Watch::settle() {
  const double work = std::exchange(tally.work, 0);
  const double done = done_.fetch_add(work, std::memory_order_relaxed) + work;
  if (own_ == &tally && !stopped()) {
    const ScratchAside aside;
    const pid_t process = getpid();
    tally.watch = nullptr;
    stopped_.store(look_(total_ > 0 ? std::min(done / total_, 1.0) : 0), std::memory_order_relaxed);
    // If the callback forked, the child has none of the workers and would wait for them for ever.
    // The pool catches only `Interrupted`, so this error reaches the caller without that wait.
    if (getpid() != process) {
      fail(Error::Kind::runtime,
           "a signal handler forked the process in the middle of a product, which only the parent "
           "can finish");
    }
  }
  tally = {this, 0, work_between_readings, Clock::now() + interval_};
}

}  // namespace matloom::cpu
