// Streams, their capture, and events.
#include "core/fail.hpp"
#include "platforms/cuda/runtime.hpp"

namespace matloom::gpu::cuda {
namespace {

cudaEvent_t as_event(void* handle) { return static_cast<cudaEvent_t>(handle); }

int exchange_capture_mode(int wanted) {
  auto mode = static_cast<cudaStreamCaptureMode>(wanted);
  failed(cudaThreadExchangeStreamCaptureMode(&mode));
  return mode;
}

}  // namespace

Handle CudaPlatform::make_stream(const Stream& like) const {
  const RelaxedCapture relaxed(*this);
  cudaStream_t made = nullptr;
  check(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking), "make a stream");
  return {made, [device = like.device](cudaStream_t stream) {
            succeeds_on(device, [&] { return cudaStreamDestroy(stream); });
          }};
}

bool CudaPlatform::keeps_order(void* stream) const {
  return as_stream(stream) != cudaStreamPerThread;
}

void CudaPlatform::check_shareable(void* stream) const {
  if (!keeps_order(stream)) {
    refuse("a queue cannot borrow cudaStreamPerThread, which is another stream in each thread");
  }
}

void CudaPlatform::wait_for_stream(void* stream) const {
  check(cudaStreamSynchronize(as_stream(stream)), "finish the work on a stream");
}

bool CudaPlatform::is_idle(void* stream) const {
  return !failed(cudaStreamQuery(as_stream(stream)));
}

bool CudaPlatform::is_capturing(void* stream) const {
  cudaStreamCaptureStatus capture{};
  check(cudaStreamIsCapturing(as_stream(stream), &capture), "query the stream");
  return capture != cudaStreamCaptureStatusNone;
}

int CudaPlatform::relax_capture() const noexcept {
  return exchange_capture_mode(cudaStreamCaptureModeRelaxed);
}

void CudaPlatform::restore_capture(int mode) const noexcept { exchange_capture_mode(mode); }

Handle CudaPlatform::make_event(Device device) const {
  cudaEvent_t made = nullptr;
  check(cudaEventCreateWithFlags(&made, cudaEventDisableTiming | cudaEventBlockingSync),
        "make an event");
  return {made, [device](cudaEvent_t event) {
            succeeds_on(device, [&] { return cudaEventDestroy(event); });
          }};
}

void CudaPlatform::record(void* event, void* stream) const {
  check(cudaEventRecord(as_event(event), as_stream(stream)), "record an event");
}

void CudaPlatform::order_after(void* event, void* stream) const {
  check(cudaStreamWaitEvent(as_stream(stream), as_event(event)), "wait for an event");
}

void CudaPlatform::wait_for_event(void* event) const {
  check(cudaEventSynchronize(as_event(event)), "finish a queued product");
}

bool CudaPlatform::has_happened(void* event, Device device) const noexcept {
  return succeeds_on(device, [&] { return cudaEventQuery(as_event(event)); });
}

}  // namespace matloom::gpu::cuda
