// Holds a queue up through the public API alone. It submits a product whose operand cannot be read,
// and the queue's thread waits in the handler of the fault until the operand is made readable.
#pragma once

#include <sys/mman.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "matloom/queue.hpp"

namespace matloom::test {

/// One at a time.
class Stall {
 public:
  /// Returns once the queue's thread is inside the product.
  explicit Stall(Queue& queue) {
    entered_ = released_ = false;
    mprotect(page_, bytes, PROT_NONE);
    struct sigaction action {};
    action.sa_flags = SA_RESETHAND;
    action.sa_handler = [](int) {
      entered_ = true;
      while (!released_) std::this_thread::yield();
    };
    sigaction(SIGSEGV, &action, nullptr);
    const View operand{page_, {1, 1}};
    event = queue.matmul(operand, operand, View{&result_, {1, 1}});
    while (!entered_) std::this_thread::yield();
  }
  Stall(const Stall&) = delete;
  Stall& operator=(const Stall&) = delete;
  ~Stall() { release(); }

  static void release() {
    mprotect(page_, bytes, PROT_READ);
    released_ = true;
  }

  Event event;

 private:
  static constexpr std::size_t bytes = 4096;
  static inline float* const page_ =
      static_cast<float*>(mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  static inline float result_;
  static inline std::atomic<bool> entered_;
  static inline std::atomic<bool> released_;
};

}  // namespace matloom::test
