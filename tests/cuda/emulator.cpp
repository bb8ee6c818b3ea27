// Just enough of CUDA C++ to compile the kernels for the CPU. A block is a team of real threads,
// and blocks run one after another.
#include "emulator.hpp"

#include <pthread.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <stdexcept>
#include <thread>
#include <vector>

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-suspicious-include,
// readability-identifier-naming)
namespace matloom::cuda {
namespace {

struct Dimension {
  unsigned x;
};
struct alignas(16) uint4 {
  unsigned words[4];
};

thread_local Dimension threadIdx;
thread_local Dimension blockIdx;
pthread_barrier_t barrier;
uint4 chunks[max_shared_bytes / chunk_bytes];

using std::min;
void __syncthreads() { pthread_barrier_wait(&barrier); }
unsigned __umulhi(unsigned x, unsigned y) { return std::uint64_t{x} * y >> 32; }
template <class T>
T __ldg(const T* pointer) {
  return *pointer;
}

}  // namespace
}  // namespace matloom::cuda

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
// The real entry points may be in the same program.
#define copy_kernel emulated_copy_kernel
#define general_kernel emulated_general_kernel
#define small_kernel emulated_small_kernel

#include "cuda/kernels/copy.cu"
#define __shared__ static
#include "cuda/kernels/general.cu"
#undef __shared__
#define __shared__
#include "cuda/kernels/small.cu"
// NOLINTEND(bugprone-reserved-identifier, bugprone-suspicious-include,
// readability-identifier-naming)

namespace matloom::cuda {
namespace {

template <class... Arguments>
void launch(const void* kernel, Index blocks, int threads, const Arguments&... arguments) {
  const auto run = reinterpret_cast<void (*)(Arguments..., Index)>(const_cast<void*>(kernel));
  pthread_barrier_init(&barrier, nullptr, threads);
  std::vector<std::thread> team(threads);
  for (unsigned thread = 0; thread < team.size(); ++thread) {
    team[thread] = std::thread([&, thread] {
      threadIdx.x = thread;
      for (Index block = 0; block < blocks; ++block) {
        // As if a grid held three blocks.
        blockIdx.x = block % 3;
        run(arguments..., block - blockIdx.x);
        __syncthreads();
      }
    });
  }
  for (std::thread& thread : team) thread.join();
  pthread_barrier_destroy(&barrier);
}

Factor factor_of(const Scalar& scalar) { return {scalar.value().real(), scalar.pointer()}; }

}  // namespace

void emulate(const Problem& p, const Choice& choice) {
  const Operands operands{p.a.data, p.b.data, p.c.data, factor_of(p.alpha), factor_of(p.beta)};
  if (const auto* general = std::get_if<GeneralArguments>(&choice)) {
    return launch(general_kernel(p.c.type, general->tile), general->walk.count(), general_threads,
                  *general, operands);
  }
  const auto& small = std::get<SmallArguments>(choice);
  constexpr unsigned char nan = 0xff;
  auto* const shared = reinterpret_cast<unsigned char*>(chunks);
  std::fill_n(shared, max_shared_bytes, nan);
  launch(small_kernel(p.c.type), small.walk.count(), small_threads, small, operands);
  if (std::count(shared + small.shared_bytes, shared + max_shared_bytes, nan) !=
      max_shared_bytes - small.shared_bytes) {
    throw std::logic_error("the kernel wrote more shared memory than its plan asks for");
  }
}

void emulate(const CopyArguments& args) {
  const Index words = args.walk.count();
  launch(copy_kernel(), ceil_div(words, copy_threads), copy_threads, args, words);
}

}  // namespace matloom::cuda
