// `swapcontext` makes a system call each time, and a kernel's lanes switch at every shuffle. So on
// x86-64, where most tests run, we save the registers ourselves, which is many times faster.
#include "platforms/emulated/context.hpp"

namespace matloom::gpu::emulated {
namespace {

/// Not a power of two, so that the tops of the stacks do not all fall in one set of the cache.
constexpr std::size_t stack_bytes = (96 << 10) + 320;

}  // namespace

#ifdef __x86_64__

/// Pushes the six registers that a function must preserve, and pops those of the other stack.
extern "C" void matloom_switch_stacks(void** own_top, void* next_top);
asm(R"(
  .pushsection .text
  .type matloom_switch_stacks, @function
matloom_switch_stacks:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .size matloom_switch_stacks, . - matloom_switch_stacks
  .popsection
)");

Context::Context(void (*main)())
    : stack_(std::make_unique_for_overwrite<std::byte[]>(stack_bytes)) {
  // As if `main` had been called, and had at once called `matloom_switch_stacks`.
  struct Frame {
    void* registers[6];
    void (*resume)();
    void* caller;
  };
  top_ = new (stack_.get() + stack_bytes - sizeof(Frame)) Frame{{}, main, nullptr};
}

void Context::switch_to(Context& next) { matloom_switch_stacks(&top_, next.top_); }

#else

Context::Context(void (*main)())
    : stack_(std::make_unique_for_overwrite<std::byte[]>(stack_bytes)) {
  getcontext(&registers_);
  registers_.uc_stack.ss_sp = stack_.get();
  registers_.uc_stack.ss_size = stack_bytes;
  makecontext(&registers_, main, 0);
}

void Context::switch_to(Context& next) { swapcontext(&registers_, &next.registers_); }

#endif

}  // namespace matloom::gpu::emulated
