// What `Queue` and the Python binding need from a kind of device: a `JobQueue` that runs jobs in
// order, and a `Completion` for each. Any thread can block on any completion, so a job queue can
// depend on those of another kind without knowing it.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "matloom/queue.hpp"

namespace matloom::detail {

/// Orders submissions and the reports of errors across the process. Each call gives a later one.
using Moment = std::uint64_t;
Moment next_moment();

/// How many forks lie between the first process and this one.
unsigned fork_depth();

/// An error that has stopped one job queue, shared by the jobs that it kept from running there.
struct Failure {
  std::exception_ptr error;
  std::shared_ptr<Failure> origin;  ///< the original failure, if a dependency passed it on
  unsigned process = fork_depth();

  [[noreturn]] void report();
  [[nodiscard]] bool stops(Moment submission) const { return submission < reported_; }
  /// Whether this process has not yet reported the error, through this job queue or any other.
  [[nodiscard]] bool unseen() const;

 private:
  std::atomic<Moment> reported_{std::numeric_limits<Moment>::max()};
  std::atomic<bool> seen_{false};
};

class Completion {
 public:
  virtual ~Completion() = default;

  /// Whether the job ends within `limit`, which may be zero.
  virtual bool ends_within(std::chrono::nanoseconds limit) = 0;
  /// Blocks until the job has ended. Null if it succeeded.
  virtual std::shared_ptr<Failure> outcome() = 0;

  /// If the submitter shares the job's stream, it must wait for this completion, so that the job is
  /// on the stream before the submitter's next work is. That work will not wait for an event, so
  /// this wait is what throws the job's error. Null if there is nothing to wait for.
  virtual Completion* handover() { return nullptr; }

  /// `Event::wait`.
  void wait();
  /// `Queue::wait`, if this is the queue's last job.
  void wait_as_last();
};

using Completions = std::vector<std::shared_ptr<Completion>>;

struct Job {
  std::function<void()> run;
  Completions depends;
  std::shared_ptr<const void> owner;  ///< of the operands; dropped once `run` no longer needs them
  /// On a GPU, the job runs after all work that is already on this stream. If it is not set, that
  /// is the job queue's stream if that is borrowed, and otherwise the default stream.
  std::optional<void*> after{};
};

class JobQueue {
 public:
  /// Waits for all jobs.
  virtual ~JobQueue() = default;

  [[nodiscard]] virtual Device device() const = 0;
  /// For `Options::stream`.
  [[nodiscard]] virtual void* stream() const = 0;

  /// Queues the job, or throws and changes nothing.
  virtual std::shared_ptr<Completion> submit(Job job) = 0;
  /// The completion of the latest job, which may have been submitted before a fork. Null if there
  /// was none.
  [[nodiscard]] virtual std::shared_ptr<Completion> last() const = 0;
};

/// If `stream` is given, the job queue borrows it instead of making its own.
std::unique_ptr<JobQueue> make_job_queue(Device device, std::optional<void*> stream = {});

/// Waits for the job queue's jobs and destroys it. Returns its failure, if that is `unseen`.
std::shared_ptr<Failure> retire(std::unique_ptr<JobQueue> queue);

/// Makes every check that needs no element of an operand, and returns a function that multiplies.
std::function<void()> product_on(const JobQueue& queue, const Operand& a, const Operand& b,
                                 const Output& c, Options options);
std::function<void()> product_on(const JobQueue& queue, const SparseOperand& a, const Operand& b,
                                 const Output& c, Options options);
std::function<void()> product_on(const JobQueue& queue, const Operand& a, const SparseOperand& b,
                                 const Output& c, Options options);

}  // namespace matloom::detail
