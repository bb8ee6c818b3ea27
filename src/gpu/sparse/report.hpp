// A few results that kernels write and the host waits for.
#pragma once

#include <span>
#include <vector>

#include "gpu/stream.hpp"

namespace matloom::gpu {

/// The kernels write them straight into the host's memory if the platform can, which spares a copy.
/// It may only be used inside a `DeviceScope` and a `RelaxedCapture`.
template <class T>
class Report {
 public:
  static constexpr Index most = Mailbox::bytes / sizeof(T);

  /// `count` is at most `most`. The results hold anything at first.
  Report(Index count, const Stream& stream)
      : stream_(stream), count_(count), mailbox_(stream.platform.borrow_mailbox()) {
    if (!mailbox_.on_host) memory_ = stream.allocate(count_ * sizeof(T));
  }

  [[nodiscard]] T* on_device() const {
    return static_cast<T*>(memory_ ? memory_.get() : mailbox_.on_device);
  }

  /// Waits for the stream. The results live as long as the report.
  [[nodiscard]] std::span<const T> await() {
    if (!memory_) {
      stream_.platform.wait_for_stream(stream_.handle);
      return {reinterpret_cast<const T*>(mailbox_.on_host.get()), count_};
    }
    copy_.resize(count_);
    stream_.transfer(copy_.data(), memory_.get(), count_ * sizeof(T));
    return copy_;
  }

 private:
  Stream stream_;
  std::size_t count_;
  Mailbox mailbox_;
  Buffer memory_;  ///< in place of a mailbox
  std::vector<T> copy_;
};

}  // namespace matloom::gpu
