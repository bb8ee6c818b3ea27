// The job queue of the CPU: a thread that starts with the first job.
#pragma once

#include <future>

#include "runtime/job_queue.hpp"

namespace matloom::detail {

/// Ended by a call on the host. In the child of a fork, one that had not ended has failed.
class HostCompletion final : public Completion {
 public:
  /// Called once.
  void end(std::shared_ptr<Failure> failure = {});

  bool ends_within(std::chrono::nanoseconds limit) override;
  std::shared_ptr<Failure> outcome() override;

 private:
  unsigned process_ = fork_depth();
  bool ended_ = false;
  std::shared_ptr<Failure> failure_;
  /// Unlike a condition variable, it can be destroyed in a child whose parent was waiting on it.
  std::promise<void> promise_;
  std::shared_future<void> signal_ = promise_.get_future();
};

std::unique_ptr<JobQueue> make_host_job_queue();

}  // namespace matloom::detail
