// Queues and the state of the whole process. Each case runs in a new one.
#include <gtest/gtest.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <thread>

#include "matloom/matloom.hpp"
#include "support/refusal.hpp"
#include "support/stall.hpp"

namespace matloom::test {
namespace {

/// Turns a hang into a failure.
constexpr unsigned deadline_seconds = 120;

template <class Check>
void expect_in_new_process(Check check) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // the style that starts the program afresh
  const auto child = [&] {
    alarm(deadline_seconds);
    std::exit(check() ? 0 : 1);
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(0), "");
}

template <class Check>
bool holds_after_fork(Check check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(deadline_seconds);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

auto live_threads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

Event square(Queue& queue, double& x) {
  const View cell{&x, {1, 1}};
  return queue.matmul(cell, cell, cell);
}

TEST(QueueProcess, TheThreadStartsWithTheFirstProduct) {
  expect_in_new_process([] {
    double x = 3;
    Queue queue{Device::cpu()};
    queue.wait();
    if (live_threads() != 1) return false;
    square(queue, x);
    square(queue, x).wait();
    return live_threads() == 2 && x == 81;
  });
}

TEST(QueueProcess, AThreadThatCannotStartIsAnErrorAtSubmission) {
  expect_in_new_process([] {
    pthread_attr_t usual;
    pthread_attr_t impossible;
    pthread_getattr_default_np(&usual);
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, std::size_t{1} << 60);
    pthread_setattr_default_np(&impossible);
    double x = 3;
    Queue queue{Device::cpu()};
    if (!is_refused([&] { square(queue, x); }, {"thread"}, Error::Kind::runtime)) return false;
    pthread_setattr_default_np(&usual);
    square(queue, x).wait();
    return x == 9;
  });
}

TEST(QueueProcess, PendingWorkIsTheParentsAlone) {
  expect_in_new_process([] {
    double x = 2;
    Queue queue{Device::cpu()};
    const Event ended = square(queue, x);
    const Stall stall(queue);
    const Event pending = square(queue, x);
    const auto lost = [](auto action) {
      return is_refused(action, {"forked"}, Error::Kind::runtime);
    };
    const auto carry_on = [&] {
      ended.wait();
      if (!pending.done() || !lost([&] { queue.wait(); }) || !lost([&] { pending.wait(); })) {
        return false;
      }
      square(queue, x).wait();
      return x == 16;
    };
    const auto destroy = [&] { return (queue = Queue{Device::cpu()}, x == 4); };
    const auto submit_and_destroy = [&] {
      square(queue, x);
      return lost(destroy) && x == 4;
    };
    const bool children = holds_after_fork(carry_on) && holds_after_fork(destroy) &&
                          holds_after_fork(submit_and_destroy);
    Stall::release();
    pending.wait();
    return children && x == 16;
  });
}

TEST(QueueProcess, ForkWhileAnotherThreadSubmits) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer's allocator can be left locked by a fork";
#endif
  expect_in_new_process([] {
    double one = 1;
    Queue queue{Device::cpu()};
    square(queue, one).wait();
    const std::jthread busy([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) square(queue, one).wait();
    });
    for (int i = 0; i < 30; ++i) {
      const bool works = holds_after_fork([&] {
        // Whether a product was pending is a matter of chance.
        static_cast<void>(is_refused([&] { queue.wait(); }, {}));
        double x = 3;
        square(queue, x).wait();
        return x == 9;
      });
      if (!works) return false;
    }
    return true;
  });
}

TEST(QueueProcess, AStaticQueueFinishesDuringExit) {
  expect_in_new_process([] {
    static double x = 3;
    std::atexit([] { _exit(x == 9 ? 0 : 1); });
    static Queue queue{Device::cpu()};
    static const Stall stall(queue);
    square(queue, x);
    return false;
  });
}

}  // namespace
}  // namespace matloom::test
