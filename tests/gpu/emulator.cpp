// Just enough of CUDA C++ to compile the kernels for the CPU. A block is a team of real threads,
// and blocks run one after another.
#include "emulator.hpp"

#include <pthread.h>

#include <algorithm>
#include <barrier>
#include <cmath>
#include <cstdlib>
#include <stdexcept>
#include <thread>
#include <vector>

#include "gpu/steps.hpp"

// NOLINTBEGIN(bugprone-suspicious-include)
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

template <class T>
T min(T x, T y) {
  return std::min(x, y);
}
void __syncthreads() { pthread_barrier_wait(&barrier); }
unsigned __umulhi(unsigned x, unsigned y) { return std::uint64_t{x} * y >> 32; }
unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (std::uint64_t{high} << 32 | low) >> shift % 32;
}

template <class T>
T __ldg(const T* pointer) {
  return *pointer;
}
unsigned __byte_perm(unsigned low, unsigned high, unsigned choices) {
  unsigned word = 0;
  for (int i = 0; i < 4; ++i) {
    word |= ((std::uint64_t{high} << 32 | low) >> 8 * (choices >> 4 * i & 7) & 0xff) << 8 * i;
  }
  return word;
}

/// Where the lanes of a warp leave their fragments for each other.
struct Warp {
  std::barrier<> barrier{small_lanes};
  double a[16][16];
  double b[8][16];
};
Warp warps[small_threads / small_lanes];

/// In the layout of ptx/mma.cuh, with `PerWord` steps of K in a register.
template <unsigned PerWord, class Sum, class Word, class Read>
void multiply_fragments(Sum (&sums)[4], const Word* a, const Word* b, Read read) {
  Warp& warp = warps[threadIdx.x / small_lanes];
  const unsigned g = threadIdx.x % small_lanes / 4;
  const unsigned t = threadIdx.x % 4;
  for (unsigned i = 0; i < 4; ++i) {
    for (unsigned j = 0; j < PerWord; ++j) {
      warp.a[g + 8 * (i % 2)][(t + 4 * (i / 2)) * PerWord + j] = read(a[i], j);
      if (i < 2) warp.b[g][(t + 4 * i) * PerWord + j] = read(b[i], j);
    }
  }
  warp.barrier.arrive_and_wait();
  for (unsigned i = 0; i < 4; ++i) {
    for (unsigned k = 0; k < 8 * PerWord; ++k) {
      sums[i] += warp.a[g + 8 * (i / 2)][k] * warp.b[2 * t + i % 2][k];
    }
  }
  warp.barrier.arrive_and_wait();
}

template <class Half>
void emulated_mma(float (&sums)[4], const std::uint32_t* a, const std::uint32_t* b) {
  multiply_fragments<2>(sums, a, b, [](std::uint32_t word, unsigned j) -> float {
    return std::bit_cast<Half>(static_cast<std::uint16_t>(word >> 16 * j));
  });
}

template <int Depth>
void emulated_mma(double (&sums)[4], const double* a, const double* b) {
  static_assert(Depth == 8);
  multiply_fragments<1>(sums, a, b, [](double word, unsigned) { return word; });
}

}  // namespace
}  // namespace matloom::cuda

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __noinline__
#define __grid_constant__
// The real entry points may be in the same program.
#define kernel_for emulated_kernel_for
#define small_mma_entry emulated_small_mma_entry

#include "gpu/routes/copies/copy_kernel.cpp"
#define __shared__ static
#include "gpu/routes/copies/repack_kernel.cpp"
#include "gpu/routes/copies/total_kernel.cpp"
#include "gpu/routes/general/kernel.cpp"
#undef __shared__
#define __shared__
#include "gpu/routes/small/kernel.cpp"
#include "platforms/cuda/ptx/mma.cuh"
#define mma emulated_mma
#include "gpu/routes/small/engine_kernel.cpp"
// NOLINTEND(bugprone-suspicious-include)

namespace matloom::cuda {
namespace {

template <class Arguments, class... Listed>
constexpr bool is_among = (std::is_same_v<Arguments, Listed> || ...);

template <class Arguments>
void launch(const Arguments& args, const Operands& operands) {
  const Kernel kernel = kernel_for(args);
  const auto run =
      reinterpret_cast<void (*)(Arguments, Operands, Index)>(const_cast<void*>(kernel.entry));
  constexpr unsigned char nan = 0xff;
  auto* const shared = reinterpret_cast<unsigned char*>(chunks);
  std::fill_n(shared, max_shared_bytes, nan);
  pthread_barrier_init(&barrier, nullptr, kernel.threads);
  std::vector<std::thread> team(kernel.threads);
  for (unsigned thread = 0; thread < team.size(); ++thread) {
    team[thread] = std::thread([&, thread] {
      threadIdx.x = thread;
      for (Index block = 0; block < kernel.blocks; ++block) {
        // As if a grid held three blocks.
        blockIdx.x = block % 3;
        run(args, operands, block - blockIdx.x);
        __syncthreads();
      }
    });
  }
  for (std::thread& thread : team) thread.join();
  pthread_barrier_destroy(&barrier);
  if (std::count(shared + kernel.shared_bytes, shared + max_shared_bytes, nan) !=
      max_shared_bytes - kernel.shared_bytes) {
    throw std::logic_error("the kernel wrote more shared memory than its plan asks for");
  }
}

}  // namespace

void emulate(const Problem& p, const Choice& choice) {
  std::vector<uint4> workspace(workspace_of(choice).size / chunk_bytes, {{~0U, ~0U, ~0U, ~0U}});
  run_steps(p, choice, reinterpret_cast<std::byte*>(workspace.data()),
            []<class Arguments>(const Arguments& args, const Operands& operands) {
              if constexpr (is_among<Arguments, GeneralArguments, SmallArguments, RepackArguments,
                                     TotalArguments>) {
                launch(args, operands);
              } else {
                throw std::logic_error("this route is not emulated");
              }
            });
}

void emulate(const Copy& copy) { launch(plan_copy(copy), {copy.from, nullptr, copy.to, {}, {}}); }

}  // namespace matloom::cuda
