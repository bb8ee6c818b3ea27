#include "runtime/queue_host.hpp"

#include <pthread.h>

#include <cfenv>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "core/fail.hpp"
#include "cpu/executor/affinity.hpp"

namespace matloom::detail {
namespace {

/// Guards all job queues and completions, each time for a few instructions. A fork takes it, so
/// that the child finds them whole.
std::mutex guard;
[[maybe_unused]] const int fork_handler =
    pthread_atfork([] { guard.lock(); }, [] { guard.unlock(); }, [] { guard.unlock(); });

struct QueuedJob {
  explicit QueuedJob(Job work) : job(std::move(work)) { std::fegetenv(&modes); }

  /// Waits for the job's turn, and runs it unless a failure stands in its way.
  std::shared_ptr<Failure> perform() {
    if (auto earlier = previous ? previous->outcome() : nullptr;
        earlier && earlier->stops(submission)) {
      return earlier->process == fork_depth() ? earlier : inherit(earlier);
    }
    for (const auto& dependency : job.depends) {
      if (const auto cause = dependency->outcome()) return inherit(cause);
    }
    std::fesetenv(&modes);
    try {
      job.run();
      return nullptr;
    } catch (...) {
      spare->error = std::current_exception();
      return spare;
    }
  }

  /// Another job queue's or process's error, as one that this job queue has yet to report.
  std::shared_ptr<Failure> inherit(const std::shared_ptr<Failure>& cause) {
    spare->error = cause->error;
    spare->origin = cause->origin ? cause->origin : cause;
    return spare;
  }

  Job job;
  std::fenv_t modes{};  ///< the submitter's rounding and denormal modes, which decide bits
  Moment submission = 0;
  std::shared_ptr<Completion> previous;
  std::shared_ptr<HostCompletion> completion = std::make_shared<HostCompletion>();
  /// Allocated ahead, since the failure may be a lack of memory.
  std::shared_ptr<Failure> spare = std::make_shared<Failure>();
};

class Worker {
 public:
  Worker() {
    try {
      const cpu::CpuSet cpus = cpu::CpuSet::of_process();  // the caller may be bound to one
      thread_ = std::thread([this] { serve(); });
      cpus.assign_to(thread_);
    } catch (const std::system_error& error) {
      fail(Error::Kind::runtime, "cannot start the queue's thread: ", error.what());
    }
  }

  ~Worker() {
    {
      const std::lock_guard lock(guard);
      closing_ = true;
    }
    wake_.notify_one();
    thread_.join();
  }

  /// False in the child of a fork, which must neither use nor destroy its parent's worker.
  [[nodiscard]] bool is_ours() const { return process_ == fork_depth(); }

  /// The caller must hold `guard`.
  void add(std::unique_ptr<QueuedJob>& queued) {
    waiting_.push_back(std::move(queued));
    wake_.notify_one();
  }

 private:
  /// Null once the job queue is closed and empty.
  std::unique_ptr<QueuedJob> take() {
    std::unique_lock lock(guard);
    wake_.wait(lock, [&] { return closing_ || !waiting_.empty(); });
    if (waiting_.empty()) return nullptr;
    auto queued = std::move(waiting_.front());
    waiting_.pop_front();
    return queued;
  }

  void serve() {
    pthread_setname_np(pthread_self(), "matloom queue");
    while (auto queued = take()) {
      auto failure = queued->perform();
      const auto completion = queued->completion;
      queued.reset();  // releases the operands before anyone can see that the job has ended
      completion->end(std::move(failure));
    }
  }

  unsigned process_ = fork_depth();
  bool closing_ = false;
  std::deque<std::unique_ptr<QueuedJob>> waiting_;
  std::condition_variable wake_;
  std::thread thread_;
};

class HostJobQueue final : public JobQueue {
 public:
  ~HostJobQueue() override { abandon_inherited_worker(); }

  [[nodiscard]] Device device() const override { return Device::cpu(); }
  [[nodiscard]] void* stream() const override { return nullptr; }

  std::shared_ptr<Completion> submit(Job job) override {
    auto queued = std::make_unique<QueuedJob>(std::move(job));
    std::shared_ptr<Completion> completion = queued->completion;
    const std::lock_guard lock(guard);
    abandon_inherited_worker();
    if (!worker_) worker_ = std::make_unique<Worker>();
    queued->submission = next_moment();
    queued->previous = last_;
    worker_->add(queued);
    last_ = completion;
    return completion;
  }

  [[nodiscard]] std::shared_ptr<Completion> last() const override {
    const std::lock_guard lock(guard);
    return last_;
  }

 private:
  void abandon_inherited_worker() {
    if (worker_ && !worker_->is_ours()) static_cast<void>(worker_.release());
  }

  std::shared_ptr<Completion> last_;
  std::unique_ptr<Worker> worker_;
};

}  // namespace

void HostCompletion::end(std::shared_ptr<Failure> failure) {
  if (process_ != fork_depth()) return;
  {
    const std::lock_guard lock(guard);
    failure_ = std::move(failure);
    ended_ = true;
  }
  promise_.set_value();
}

bool HostCompletion::ends_within(std::chrono::nanoseconds limit) {
  return process_ != fork_depth() || signal_.wait_for(limit) == std::future_status::ready;
}

std::shared_ptr<Failure> HostCompletion::outcome() {
  if (process_ == fork_depth()) {
    signal_.wait();
    return failure_;
  }
  const std::lock_guard lock(guard);
  if (!ended_) {
    failure_ = std::make_shared<Failure>();
    failure_->error = std::make_exception_ptr(
        Error(Error::Kind::runtime,
              "the process forked before a queued product had ended: only the parent finishes it"));
    failure_->process = process_;
    ended_ = true;
  }
  return failure_;
}

std::unique_ptr<JobQueue> make_host_job_queue() { return std::make_unique<HostJobQueue>(); }

}  // namespace matloom::detail
