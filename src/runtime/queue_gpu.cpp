// A GPU's job queue is a stream and two job queues of the host. One launches each job once it is
// known that its dependencies were launched without error, or have ended on the CPU. The other
// sleeps until the GPU has done the job, and then lets its operands go.
#include "runtime/queue_gpu.hpp"

#include <mutex>
#include <utility>

#include "core/fail.hpp"
#include "platforms/cuda/runtime.hpp"
#include "runtime/queue_host.hpp"

namespace matloom::detail {
namespace {

using cuda::check;
using Mark = cuda::OwnedEvent;

Mark make_mark(Device device) { return cuda::make_event(device, cudaEventBlockingSync); }

struct GpuCompletion final : Completion {
  explicit GpuCompletion(Device device) : device(device) {}

  bool ends_within(std::chrono::nanoseconds limit) override {
    if (!launch->ends_within(limit)) return false;
    if (watch->ends_within({})) return true;
    // Whoever has waited for the stream finds the job done, though the watcher is yet to wake.
    const auto query = [&] { return cudaEventQuery(end.get()); };
    return (!launch->outcome() && cuda::succeeds_on(device, query)) || watch->ends_within(limit);
  }

  std::shared_ptr<Failure> outcome() override {
    auto late = watch->outcome();
    auto early = launch->outcome();
    return early ? early : late;
  }

  Completion* handover() override { return shares_stream ? launch.get() : nullptr; }

  Device device;
  /// Recorded by the time that `launch` ends, if anything was launched.
  Mark end = make_mark(device);
  std::shared_ptr<Completion> launch;
  std::shared_ptr<Completion> watch;
  bool shares_stream = false;
};

class GpuJobQueue final : public JobQueue {
 public:
  GpuJobQueue(Device device, std::optional<void*> borrowed)
      : device_(device), stream_(static_cast<cudaStream_t>(borrowed.value_or(nullptr))) {
    const cuda::DeviceScope scope(device);
    if (stream_ == cudaStreamPerThread) {
      refuse("a queue cannot borrow cudaStreamPerThread, which is another stream in each thread");
    }
    if (borrowed) return;
    owned_ = cuda::make_stream(device);
    stream_ = owned_.get();
  }

  [[nodiscard]] Device device() const override { return device_; }
  [[nodiscard]] void* stream() const override { return stream_; }

  std::shared_ptr<Completion> submit(Job job) override {
    const cuda::DeviceScope scope(device_);
    auto* const after = static_cast<cudaStream_t>(job.after.value_or(owned_ ? nullptr : stream_));
    if (cuda::is_capturing(stream_) || cuda::is_capturing(after)) {
      refuse("a queue's products cannot be captured in a CUDA graph: capture matmul itself");
    }
    const auto completion = std::make_shared<GpuCompletion>(device_);
    completion->shares_stream = !owned_;
    std::vector<Mark> marks = take_marks(job.depends);
    if (after != stream_) {
      marks.push_back(make_mark(device_));
      check(cudaEventRecord(marks.back().get(), after), "record an event");
    }

    // The watcher goes first: should the launcher's submission throw, it has nothing to undo.
    std::promise<std::shared_ptr<Completion>> launch;
    Job watch{watcher(launch.get_future(), completion->end), {}, job.owner};
    job.run = launcher(std::move(job.run), std::move(marks), completion->end);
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
  /// The stream can wait for a job of any GPU, so the host need wait only for its launch.
  static std::vector<Mark> take_marks(Completions& depends) {
    std::vector<Mark> marks;
    for (auto& dependency : depends) {
      if (const auto on_gpu = std::dynamic_pointer_cast<GpuCompletion>(dependency)) {
        marks.push_back(on_gpu->end);
        dependency = on_gpu->launch;
      }
    }
    return marks;
  }

  [[nodiscard]] std::function<void()> launcher(std::function<void()> run, std::vector<Mark> marks,
                                               Mark end) const {
    return [this, run = std::move(run), marks = std::move(marks), end = std::move(end)] {
      const cuda::DeviceScope scope(device_);
      const cuda::RelaxedCapture relaxed;
      for (const Mark& mark : marks) {
        check(cudaStreamWaitEvent(stream_, mark.get()), "wait for an event");
      }
      try {
        run();
      } catch (...) {
        cudaEventRecord(end.get(), stream_);  // its first kernels may still be reading operands
        throw;
      }
      check(cudaEventRecord(end.get(), stream_), "record an event");
    };
  }

  [[nodiscard]] std::function<void()> watcher(
      std::shared_future<std::shared_ptr<Completion>> launch, Mark end) const {
    return [this, launch = std::move(launch), end = std::move(end)] {
      if (!launch.get()) return;
      const bool failed = launch.get()->outcome() != nullptr;
      const cuda::DeviceScope scope(device_);
      const cuda::RelaxedCapture relaxed;
      const cudaError_t status = cudaEventSynchronize(end.get());
      if (!failed) check(status, "finish a queued product");
    };
  }

  Device device_;
  cudaStream_t stream_;
  cuda::OwnedStream owned_;
  mutable std::mutex mutex_;
  std::shared_ptr<Completion> last_;
  // Their destructors wait for the jobs, which use the members above.
  std::unique_ptr<JobQueue> watches_ = make_host_job_queue();
  std::unique_ptr<JobQueue> launches_ = make_host_job_queue();
};

}  // namespace

std::unique_ptr<JobQueue> make_gpu_job_queue(Device device, std::optional<void*> stream) {
  return std::make_unique<GpuJobQueue>(device, stream);
}

}  // namespace matloom::detail
