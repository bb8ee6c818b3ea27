// Plain kernels and copies, for work that is not worth a kernel of its own design.
#pragma once

#include <algorithm>

#include "core/integers.hpp"
#include "platforms/cuda/runtime.hpp"

namespace matloom::cuda {

inline constexpr int each_threads = 256;

template <class... Arguments>
void launch_plain(void (*kernel)(Arguments...), Index blocks, void* stream,
                  std::type_identity_t<Arguments>... arguments) {
  void* addresses[] = {&arguments...};
  const auto launch = [&] {
    return cudaLaunchKernel(reinterpret_cast<const void*>(kernel),
                            dim3(static_cast<unsigned>(blocks)), dim3(each_threads), addresses, 0,
                            static_cast<cudaStream_t>(stream));
  };
  check_loading(launch, "launch a kernel");
}

template <class Body>
__global__ void __launch_bounds__(each_threads) call_each(Index count, Body body) {
  const Index i = Index{blockIdx.x} * each_threads + threadIdx.x;
  if (i < count) body(i);
}

/// Runs `body(i)` on the device for each `i` below `count`.
template <class Body>
void for_each(Index count, void* stream, const Body& body) {
  if (count > 0) launch_plain(call_each<Body>, ceil_div(count, each_threads), stream, count, body);
}

/// Waits for the stream.
template <class T>
T download(const void* from, void* stream) {
  T value;
  const auto on = static_cast<cudaStream_t>(stream);
  check(cudaMemcpyAsync(&value, from, sizeof(T), cudaMemcpyDeviceToHost, on), "copy memory");
  check(cudaStreamSynchronize(on), "analyse a sparse matrix");
  return value;
}

/// The first of `count` places where `is_before` does not hold.
template <class Count, class IsBefore>
__device__ Count search(Count count, IsBefore is_before) {
  Count low = 0;
  while (low < count) {
    const Count middle = low + (count - low) / 2;
    is_before(middle) ? low = middle + 1 : count = middle;
  }
  return low;
}

}  // namespace matloom::cuda
