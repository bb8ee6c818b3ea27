#include "runtime/job_queue.hpp"

#include <pthread.h>

#include "core/fail.hpp"
#include "matloom/matloom.hpp"
#include "runtime/dispatch.hpp"
#include "runtime/queue_gpu.hpp"
#include "runtime/queue_host.hpp"

namespace matloom::detail {
namespace {

unsigned forks = 0;  ///< written only while the process has one thread
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { ++forks; });

/// Only C's device is compared with the queue's, because the core checks that A and B are on C's.
void bind(const JobQueue& queue, const Output& c, Options& options) {
  if (c.device != queue.device()) {
    refuse("C is on ", c.device, " but the queue is on ", queue.device());
  }
  if (options.stream != nullptr) refuse("Options::stream must be null: the queue orders its work");
  options.stream = queue.stream();
}

template <class A, class B>
std::function<void()> sparse_product(const JobQueue& queue, const A& a, const B& b, const Output& c,
                                     Options options) {
  bind(queue, c, options);
  explain(backend_for(c.device, options.backend), make_problem(a, b, c, options));
  return [=] { matmul(a, b, c, options); };
}

}  // namespace

Moment next_moment() {
  static std::atomic<Moment> clock{0};
  return ++clock;
}

unsigned fork_depth() { return forks; }

void Failure::report() {
  Moment never = std::numeric_limits<Moment>::max();
  reported_.compare_exchange_strong(never, next_moment());
  (origin ? *origin : *this).seen_ = true;
  std::rethrow_exception(error);
}

bool Failure::unseen() const {
  return process == fork_depth() && !(origin ? *origin : *this).seen_;
}

void Completion::wait() {
  if (const auto failure = outcome()) failure->report();
}

void Completion::wait_as_last() {
  if (const auto failure = outcome(); failure && failure->stops(next_moment())) failure->report();
}

std::unique_ptr<JobQueue> make_job_queue(Device device, std::optional<void*> stream) {
  if (device.kind != Device::Kind::cpu)
    return make_gpu_job_queue(platform_of(device), device, stream);
  if (device != Device::cpu()) refuse("there is no queue on ", device);
  if (stream) refuse("a queue on the CPU has no stream to borrow");
  return make_host_job_queue();
}

std::shared_ptr<Failure> retire(std::unique_ptr<JobQueue> queue) {
  const auto last = queue ? queue->last() : nullptr;
  queue.reset();
  auto failure = last ? last->outcome() : nullptr;
  return failure && failure->unseen() ? failure : nullptr;
}

std::function<void()> product_on(const JobQueue& queue, const Operand& a, const Operand& b,
                                 const Output& c, Options options) {
  bind(queue, c, options);
  return [a, b, c, planned = plan(a, b, c, options)] { planned.run(a, b, c); };
}

std::function<void()> product_on(const JobQueue& queue, const SparseOperand& a, const Operand& b,
                                 const Output& c, Options options) {
  return sparse_product(queue, a, b, c, std::move(options));
}

std::function<void()> product_on(const JobQueue& queue, const Operand& a, const SparseOperand& b,
                                 const Output& c, Options options) {
  return sparse_product(queue, a, b, c, std::move(options));
}

}  // namespace matloom::detail
