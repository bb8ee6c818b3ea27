// Streams and graphs for the tests that call the CUDA runtime.
#pragma once

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <chrono>
#include <future>
#include <thread>

namespace matloom::gpu::cuda {

/// It is not ordered with the default stream.
class Stream {
 public:
  Stream() { EXPECT_EQ(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), cudaSuccess); }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { EXPECT_EQ(cudaStreamDestroy(stream_), cudaSuccess); }

  operator cudaStream_t() const { return stream_; }
  void wait() const { EXPECT_EQ(cudaStreamSynchronize(stream_), cudaSuccess); }

  /// Work that does not wait for the stream overtakes what follows.
  void delay() const {
    const auto sleep = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(20)); };
    EXPECT_EQ(cudaLaunchHostFunc(stream_, sleep, nullptr), cudaSuccess);
  }

  /// Holds the stream up while `action` runs, and fails if that waits for the stream.
  template <class Action>
  void hold_during(Action action) const {
    struct Gate {
      std::promise<void> open;
      std::future<void> opened = open.get_future();
      std::future_status status{};
    } gate;
    const auto hold = [](void* data) {
      auto& held = *static_cast<Gate*>(data);
      held.status = held.opened.wait_for(std::chrono::seconds(5));
    };
    ASSERT_EQ(cudaLaunchHostFunc(stream_, hold, &gate), cudaSuccess);
    EXPECT_NO_THROW(action());
    gate.open.set_value();
    wait();
    EXPECT_EQ(gate.status, std::future_status::ready) << "a call waited for the stream";
  }

 private:
  cudaStream_t stream_ = nullptr;
};

/// What `action` puts on a stream.
class Graph {
 public:
  template <class Action>
  Graph(const Stream& stream, Action action) : stream_(stream) {
    EXPECT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
    EXPECT_NO_THROW(action());
    EXPECT_EQ(cudaStreamEndCapture(stream, &graph_), cudaSuccess);
    EXPECT_EQ(cudaGraphInstantiate(&replay_, graph_, 0), cudaSuccess);
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() {
    EXPECT_EQ(cudaGraphExecDestroy(replay_), cudaSuccess);
    EXPECT_EQ(cudaGraphDestroy(graph_), cudaSuccess);
  }

  /// Launches it on its stream, and waits.
  void replay() const {
    EXPECT_EQ(cudaGraphLaunch(replay_, stream_), cudaSuccess);
    stream_.wait();
  }

 private:
  const Stream& stream_;
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t replay_ = nullptr;
};

}  // namespace matloom::gpu::cuda
