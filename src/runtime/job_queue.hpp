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
  std::shared_ptr<Failure> origin;  ///< the first of this error, if it came through a dependency
  unsigned process = fork_depth();

  [[noreturn]] void report();
  [[nodiscard]] bool stops(Moment submission) const { return submission < reported_; }
  /// Whether this process has the error still to show, here or through any other job queue.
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

  /// What the submitter must wait for, if anything, so that the job is on a stream that it shares
  /// before its own next work is. That work will not wait for an event, so this throws its error.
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
  /// On a GPU, the stream whose work so far comes first. By default the default stream, unless the
  /// job queue's own is borrowed.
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
  /// Of the latest job, which may have been submitted before a fork. Null if there was none.
  [[nodiscard]] virtual std::shared_ptr<Completion> last() const = 0;
};

/// `stream` is one to borrow.
std::unique_ptr<JobQueue> make_job_queue(Device device, std::optional<void*> stream = {});

/// Waits for the job queue's jobs and destroys it. Returns its failure, if that is `unseen`.
std::shared_ptr<Failure> retire(std::unique_ptr<JobQueue> queue);

/// Refuses what can be refused without reading an element, and returns the rest of the call.
std::function<void()> product_on(const JobQueue& queue, const Operand& a, const Operand& b,
                                 const Output& c, Options options);
std::function<void()> product_on(const JobQueue& queue, const SparseOperand& a, const Operand& b,
                                 const Output& c, Options options);
std::function<void()> product_on(const JobQueue& queue, const Operand& a, const SparseOperand& b,
                                 const Output& c, Options options);

}  // namespace matloom::detail
