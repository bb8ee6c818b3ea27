// Runs the kernels of kernels.hpp on a GPU. It is built as a user's file would be, with no special
// flag, and uses tiles in host code too.
#include <cuda_runtime.h>

#include <stdexcept>

#include "gpu.hpp"
#include "nvidia_checks.hpp"
#include "rows.hpp"

namespace matloom::test::gpu {
namespace {

void must(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

__host__ __device__ int room_for(const Access& at) { return (at.bytes + 15) / 16 * 16; }

__device__ Job global_job;
__shared__ Job shared_job;

/// Copies the job's memory to shared memory or back.
__device__ __noinline__ void stage(bool back) {
  extern __shared__ __align__(16) std::byte shared[];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  __syncthreads();
  if (thread == 0) shared_job = global_job;
  std::byte* next = shared;
  for (int i = 0; i < Job::most; ++i) {
    const Access& at = global_job.at[i];
    for (int byte = thread; byte < at.bytes; byte += blockDim.x * blockDim.y) {
      (back ? at.block : next)[byte] = (back ? next : at.block)[byte];
    }
    if (thread == 0) shared_job.at[i].block = next;
    next += room_for(at);
  }
  __syncthreads();
}

template <class Kernel>
__global__ void entry(bool shared) {
  if (shared) stage(false);
  if (!shared || threadIdx.y >= 4) Kernel::run(shared ? shared_job : global_job);
  if (shared) stage(true);
}

/// Each access has an allocation of its own, so that compute-sanitizer sees a stray read.
void launch(void (*kernel)(bool), const Job& job) {
  Job on_device = job;
  int room = 0;
  for (Access& at : on_device.at) {
    if (at.bytes == 0) continue;
    const std::byte* host = at.block;
    must(cudaMalloc(&at.block, at.bytes));
    must(cudaMemcpy(at.block, host, at.bytes, cudaMemcpyHostToDevice));
    room += room_for(at);
  }
  must(cudaMemcpyToSymbol(global_job, &on_device, sizeof on_device));
  const bool shared = memory == Memory::shared;
  must(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, room));
  kernel<<<1, shared ? dim3(8, 8) : dim3(32), shared ? room : 0>>>(shared);
  must(cudaGetLastError());
  for (int i = 0; i < Job::most; ++i) {
    const Access& at = on_device.at[i];
    if (at.bytes == 0) continue;
    must(cudaMemcpy(job.at[i].block, at.block, at.bytes, cudaMemcpyDeviceToHost));
    must(cudaFree(at.block));
  }
}

template <class Kernel>
struct OnGpu {
  static void run(const Job& job) { launch(entry<Kernel>, job); }
};

using Amx = TileParams<Arch::intel_cpu_spr, bf16, bf16, float, float, 3, 5, 7>;
using Xmx = TileParams<Arch::intel_gpu_dg2_g10, f16, f16, float, float, 3, 8, 16>;

__global__ void ask_hardware(Hardware* answer) {
  *answer = {nvidia::P<bf16, float>::on_hardware(), Amx::on_hardware(), Xmx::on_hardware()};
}

template <class T>
__global__ void count_visits(int* total) {
  T tile;
  fill(tile, 0);
  apply(tile, [=](float& x) { atomicAdd(total, 1 + static_cast<int>(x)); });
}

__global__ void count_tf32_agreements(unsigned long long* total) {
#if __CUDA_ARCH__ >= 800
  unsigned long long count = 0;
  const std::uint64_t threads = gridDim.x * blockDim.x;
  for (std::uint64_t i = blockIdx.x * blockDim.x + threadIdx.x; i >> 32 == 0; i += threads) {
    const float value = __uint_as_float(static_cast<std::uint32_t>(i));
    std::uint32_t expected;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(expected) : "f"(value));
    const float ours = round_to_tf32(value);
    count += isnan(value) ? isnan(ours) : __float_as_uint(ours) == expected;
  }
  atomicAdd(total, count);
#endif
}

/// What a kernel makes of a zeroed T.
template <class T>
T result_of(void (*kernel)(T*), int blocks, int threads) {
  T result{};
  T* on_device = nullptr;
  must(cudaMalloc(&on_device, sizeof result));
  must(cudaMemset(on_device, 0, sizeof result));
  kernel<<<blocks, threads>>>(on_device);
  must(cudaGetLastError());
  must(cudaMemcpy(&result, on_device, sizeof result, cudaMemcpyDeviceToHost));
  must(cudaFree(on_device));
  return result;
}

}  // namespace

bool present() {
  // Never freed: while it lives, small allocations need no new pages and are much quicker.
  static void* anchor = nullptr;
  return anchor != nullptr || cudaMalloc(&anchor, 1) == cudaSuccess;
}

bool has_mma() {
  cudaFuncAttributes attributes{};
  must(cudaFuncGetAttributes(&attributes, ask_hardware));
  return attributes.ptxVersion >= 80;
}

Checks products() { return every_product<OnGpu, Family::nvidia>(); }
Checks compound_products() { return nvidia::compound_products<OnGpu>(); }
Checks conversions() { return nvidia::conversions<OnGpu>(); }
Checks elementwise() { return nvidia::elementwise<OnGpu>(); }

Checks foreign_rows() {
  return checks_of<OnGpu, GridProduct<Amx, 1, 1, 1>, GridProduct<Xmx, 1, 1, 1>,
                   Elementwise<Xmx::A>>();
}
Checks host_rows() {
  return checks_of<OnHost, GridProduct<Amx, 1, 1, 1>, Elementwise<Amx::C>,
                   ChainedProduct<nvidia::P<bf16, float>>>();
}

int visits_of_3_by_8() { return result_of(count_visits<Xmx::C>, 1, 32); }
int visits_of_16_by_16() { return result_of(count_visits<nvidia::P<bf16, float>::C>, 1, 32); }
Hardware hardware() { return result_of(ask_hardware, 1, 1); }
std::uint64_t tf32_agreements() { return result_of(count_tf32_agreements, 1024, 256); }

float sum_on_host(float value) {
  Amx::C tile;
  fill(tile, value);
  std::vector<float> seen;
  apply(tile, [&](float x) { seen.push_back(x); });
  float sum = 0;
  for (const float x : seen) sum += x;
  return sum;
}

}  // namespace matloom::test::gpu
