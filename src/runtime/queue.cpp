// The public `Queue` and `Event`, over the job queues of job_queue.hpp.
#include "matloom/queue.hpp"

#include <utility>

#include "core/fail.hpp"
#include "runtime/job_queue.hpp"

namespace matloom {
namespace {

void end(std::unique_ptr<detail::JobQueue> queue) {
  const auto failure = detail::retire(std::move(queue));
  // Any other holder is an event, or a queue that depended on one, and can report it later.
  if (failure.use_count() == 1 && std::uncaught_exceptions() == 0) failure->report();
}

}  // namespace

bool Event::done() const { return !completion_ || completion_->ends_within({}); }

void Event::wait() const {
  if (completion_) completion_->wait();
}

Queue::Queue(Device device) : jobs_(detail::make_job_queue(device)) {}

Queue::Queue(Device device, void* stream) : jobs_(detail::make_job_queue(device, stream)) {}

Queue::Queue(Queue&& other) noexcept = default;

Queue& Queue::operator=(Queue&& other) noexcept(false) {
  end(std::exchange(jobs_, std::move(other.jobs_)));
  return *this;
}

Queue::~Queue() noexcept(false) { end(std::move(jobs_)); }

detail::JobQueue& Queue::jobs() const {
  if (!jobs_) refuse("the queue has been moved from");
  return *jobs_;
}

template <class A, class B>
Event Queue::submit(const A& a, const B& b, const Output& c, const Options& options,
                    const std::vector<Event>& depends, std::shared_ptr<const void> owner) {
  detail::Job job{product_on(jobs(), a, b, c, options), {}, std::move(owner)};
  for (const Event& dependency : depends) {
    if (dependency.completion_) job.depends.push_back(dependency.completion_);
  }
  Event event;
  event.completion_ = jobs().submit(std::move(job));
  if (auto* const handover = event.completion_->handover()) handover->wait();
  return event;
}

Event Queue::matmul(const Operand& a, const Operand& b, const Output& c, const Options& options,
                    const std::vector<Event>& depends) {
  return submit(a, b, c, options, depends);
}

Event Queue::matmul(const SparseOperand& a, const Operand& b, const Output& c,
                    const Options& options, const std::vector<Event>& depends) {
  return submit(a, b, c, options, depends);
}

Event Queue::matmul(const Operand& a, const SparseOperand& b, const Output& c,
                    const Options& options, const std::vector<Event>& depends) {
  return submit(a, b, c, options, depends);
}

Event Queue::matmul(const SparseMatrix& a, const Operand& b, const Output& c,
                    const Options& options, const std::vector<Event>& depends) {
  return submit<SparseOperand>(a, b, c, options, depends, std::make_shared<SparseMatrix>(a));
}

Event Queue::matmul(const Operand& a, const SparseMatrix& b, const Output& c,
                    const Options& options, const std::vector<Event>& depends) {
  return submit<Operand, SparseOperand>(a, b, c, options, depends,
                                        std::make_shared<SparseMatrix>(b));
}

void Queue::wait() {
  if (const auto last = jobs().last()) last->wait_as_last();
}

Device Queue::device() const { return jobs().device(); }

}  // namespace matloom
