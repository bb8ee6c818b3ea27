// USM arrays, a queue of each order, and a gate that holds a queue up.
#pragma once

#include <gtest/gtest.h>

#include <future>
#include <matloom/sycl.hpp>

#include "support/refusal.hpp"

namespace matloom::test {

/// A host task that ends when it is opened, or dropped.
class Gate {
 public:
  explicit Gate(
      sycl::queue& queue, const std::function<void()>& then = [] {})
      : event(queue.submit([&](sycl::handler& handler) {
          handler.host_task([opened = opened_.get_future().share(), then] {
            opened.wait();
            then();
          });
        })) {}
  void open() { opened_.set_value(); }

 private:
  std::promise<void> opened_;

 public:
  sycl::event event;
};

inline bool is_complete(const sycl::event& event) {
  return event.get_info<sycl::info::event::command_execution_status>() ==
         sycl::info::event_command_status::complete;
}

/// The parameter says whether the queue is in order. Arrays are shared memory unless they say not.
class OnQueue : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    if (sycl::device::get_devices().empty()) GTEST_SKIP() << "no SYCL device";
    queue_ = make_queue(sycl::queue(sycl::device::get_devices()[0]).get_context());
  }
  void TearDown() override {
    if (!queue_) return;
    queue_->wait();
    for (void* memory : memory_) sycl::free(memory, *queue_);
  }

  static sycl::queue make_queue(const sycl::context& context) {
    const sycl::device device = sycl::device::get_devices()[0];
    return GetParam() ? sycl::queue(context, device, sycl::property::queue::in_order{})
                      : sycl::queue(context, device);
  }
  sycl::queue& queue() { return *queue_; }
  /// Moves the test to a context of its own. It must have no arrays yet.
  void leave_default_context() { queue_ = make_queue(sycl::context(queue().get_device())); }

  template <class T>
  T* array(const std::vector<T>& values, sycl::usm::alloc kind = sycl::usm::alloc::shared) {
    T* const data = sycl::malloc<T>(values.size(), queue(), kind);
    memory_.push_back(data);
    queue().copy(values.data(), data, values.size()).wait();
    return data;
  }

  template <class T = float>
  View<T> filled(const Dims& shape, T value, sycl::usm::alloc kind = sycl::usm::alloc::shared) {
    View<T> view{array(std::vector<T>(size_of(shape), value), kind), shape};
    view.device = device_of(queue());
    return view;
  }

  /// It reads through a queue of its own, and so waits for no product.
  template <class T>
  testing::AssertionResult all_are(const View<T>& view, std::type_identity_t<T> expected) {
    std::vector<T> values(size_of(view.shape));
    make_queue(queue().get_context()).copy(view.data, values.data(), values.size()).wait();
    for (const T value : values) {
      if (value != expected) return testing::AssertionFailure() << value << ", not " << expected;
    }
    return testing::AssertionSuccess();
  }

  /// Each of its `side` rows has a 2 and a 3. The entries are not sorted by row.
  CooView<float, int> two_diagonals(int side) {
    std::vector<int> rows, cols;
    std::vector<float> values;
    for (int i = 0; i < 2 * side; ++i) {
      rows.push_back(i % side);
      cols.push_back((i + i / side) % side);
      values.push_back(i < side ? 2 : 3);
    }
    return {side, side, 2 * side, array(rows), array(cols), array(values), 0, device_of(queue())};
  }

 private:
  static std::size_t size_of(const Dims& shape) {
    return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies{});
  }

  std::optional<sycl::queue> queue_;
  std::vector<void*> memory_;
};

}  // namespace matloom::test
