// The stack and the registers of a fiber, and the switch from one fiber to another.
#pragma once

#include <ucontext.h>

#include <cstddef>
#include <memory>

namespace matloom::gpu::emulated {

class Context {
 public:
  /// That of the calling thread.
  Context() = default;
  /// A new fiber, which starts in `main` and must never return from it.
  explicit Context(void (*main)());

  /// Leaves this context, which must be the running one, until another switches back to it.
  void switch_to(Context& next);

 private:
  std::unique_ptr<std::byte[]> stack_;
#ifdef __x86_64__
  void* top_ = nullptr;
#else
  ucontext_t registers_{};
#endif
};

}  // namespace matloom::gpu::emulated
