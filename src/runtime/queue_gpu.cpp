// A GPU's job queue is a stream and two job queues of the host. One launches each job once it is
// known that its dependencies were launched without error, or have ended on the CPU. The other
// sleeps until the GPU has done the job, and then lets its operands go.
#include "runtime/queue_gpu.hpp"

#include <mutex>
#include <utility>

#include "core/fail.hpp"
#include "gpu/stream.hpp"
#include "runtime/host_device.hpp"
#include "runtime/queue_host.hpp"

namespace matloom::detail {
namespace {

/// An event of the platform.
using Mark = gpu::Handle;
/// Where a job that runs as a task on the host leaves its error. It is read after the job's end.
using TaskError = std::shared_ptr<std::exception_ptr>;

template <class Action>
std::exception_ptr failure_of(const Action& action) {
  try {
    action();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

struct GpuCompletion final : Completion {
  GpuCompletion(const gpu::Platform& platform, Device device)
      : platform(platform), device(device) {}

  bool ends_within(std::chrono::nanoseconds limit) override {
    if (!launch->ends_within(limit)) return false;
    if (watch->ends_within({})) return true;
    // A caller that has waited for the stream must find the job done, even if the watcher has not
    // woken yet. So the event is asked too.
    return (!launch->outcome() && platform.has_happened(end.get(), device)) ||
           watch->ends_within(limit);
  }

  std::shared_ptr<Failure> outcome() override {
    auto late = watch->outcome();
    auto early = launch->outcome();
    return early ? early : late;
  }

  Completion* handover() override { return shares_stream ? launch.get() : nullptr; }

  const gpu::Platform& platform;
  Device device;
  /// Recorded by the time that `launch` ends, if anything was launched.
  Mark end = platform.make_event(device);
  std::shared_ptr<Completion> launch;
  std::shared_ptr<Completion> watch;
  bool shares_stream = false;
};

class GpuJobQueue final : public JobQueue {
 public:
  GpuJobQueue(const gpu::Platform& platform, Device device, std::optional<void*> borrowed)
      : platform_(platform), device_(device), stream_(borrowed.value_or(nullptr)) {
    const gpu::DeviceScope scope(platform_, device);
    platform_.check_shareable(stream_);
    if (borrowed) return;
    owned_ = platform_.make_stream({platform_, device, nullptr});
    stream_ = owned_.get();
  }

  [[nodiscard]] Device device() const override { return device_; }
  [[nodiscard]] void* stream() const override { return stream_; }

  std::shared_ptr<Completion> submit(Job job) override {
    const gpu::DeviceScope scope(platform_, device_);
    void* const after = job.after.value_or(owned_ ? nullptr : stream_);
    if (platform_.is_capturing(stream_) || platform_.is_capturing(after)) {
      refuse("a queue's products cannot be captured in a graph: capture matmul itself");
    }
    const auto completion = std::make_shared<GpuCompletion>(platform_, device_);
    completion->shares_stream = !owned_;
    std::vector<Mark> marks = take_marks(job.depends);
    if (after != stream_) {
      marks.push_back(platform_.make_event(device_));
      platform_.record(marks.back().get(), after);
    }

    // The watcher goes first: should the launcher's submission throw, it has nothing to undo.
    std::promise<std::shared_ptr<Completion>> launch;
    Job watch;
    const auto task_error = std::make_shared<std::exception_ptr>();
    watch.run = watcher(launch.get_future(), completion->end, task_error);
    watch.owner = job.owner;
    job.run = launcher(std::move(job.run), std::move(marks), completion->end, task_error);
    const std::lock_guard lock(mutex_);
    completion->watch = watches_->submit(std::move(watch));
    try {
      completion->launch = launches_->submit(std::move(job));
    } catch (...) {
      launch.set_value(nullptr);
      throw;
    }
    launch.set_value(completion->launch);
    return last_ = completion;
  }

  [[nodiscard]] std::shared_ptr<Completion> last() const override {
    const std::lock_guard lock(mutex_);
    return last_;
  }

 private:
  /// The stream can wait for a job on any GPU of its platform, so the host need wait only for the
  /// launch of that job.
  std::vector<Mark> take_marks(Completions& depends) const {
    std::vector<Mark> marks;
    for (auto& dependency : depends) {
      const auto on_gpu = std::dynamic_pointer_cast<GpuCompletion>(dependency);
      if (on_gpu && &on_gpu->platform == &platform_) {
        marks.push_back(on_gpu->end);
        dependency = on_gpu->launch;
      }
    }
    return marks;
  }

  [[nodiscard]] std::function<void()> launcher(std::function<void()> run, std::vector<Mark> marks,
                                               Mark end, const TaskError& task_error) const {
    return [=, this, run = std::move(run), marks = std::move(marks), end = std::move(end)] {
      const HandlingTaskErrors::Handler keep = [=](std::exception_ptr error) {
        *task_error = std::move(error);
      };
      const HandlingTaskErrors handling(keep);
      const gpu::DeviceScope scope(platform_, device_);
      const gpu::RelaxedCapture relaxed(platform_);
      for (const Mark& mark : marks) platform_.order_after(mark.get(), stream_);
      // Even a job that fails needs its end marked: its first kernels may still be reading
      // operands.
      const std::exception_ptr failure = failure_of(run);
      const std::exception_ptr unmarked = failure_of([&] { platform_.record(end.get(), stream_); });
      if (failure || unmarked) std::rethrow_exception(failure ? failure : unmarked);
    };
  }

  [[nodiscard]] std::function<void()> watcher(
      std::shared_future<std::shared_ptr<Completion>> launch, Mark end,
      const TaskError& task_error) const {
    return [=, this, launch = std::move(launch), end = std::move(end)] {
      if (!launch.get()) return;
      const bool failed = launch.get()->outcome() != nullptr;
      const gpu::DeviceScope scope(platform_, device_);
      const gpu::RelaxedCapture relaxed(platform_);
      const std::exception_ptr late = failure_of([&] { platform_.wait_for_event(end.get()); });
      if (!failed && (late || *task_error)) std::rethrow_exception(late ? late : *task_error);
    };
  }

  const gpu::Platform& platform_;
  Device device_;
  void* stream_;
  gpu::Handle owned_;
  mutable std::mutex mutex_;
  std::shared_ptr<Completion> last_;
  // Their destructors wait for the jobs, which use the members above.
  std::unique_ptr<JobQueue> watches_ = make_host_job_queue();
  std::unique_ptr<JobQueue> launches_ = make_host_job_queue();
};

}  // namespace

std::unique_ptr<JobQueue> make_gpu_job_queue(const gpu::Platform& platform, Device device,
                                             std::optional<void*> stream) {
  return std::make_unique<GpuJobQueue>(platform, device, stream);
}

}  // namespace matloom::detail
