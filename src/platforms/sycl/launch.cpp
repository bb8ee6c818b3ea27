// Launches the portable kernels. A runtime compiles each of them for its device at first use.
#include "platforms/sycl/entry.hpp"
#include "platforms/sycl/runtime.hpp"

namespace matloom::gpu::oneapi {

void SyclPlatform::launch(const Kernel& kernel, const void* arguments, const Operands& operands,
                          const Stream& stream, bool /*follows*/) const {
  constexpr Index max_grid = Index{1} << 30;
  const auto& entry = *static_cast<const Entry*>(kernel.entry);
  const Buffer on_device = upload(arguments, entry.argument_bytes, stream);
  sycl::queue& queue = queue_of(stream);
  const auto threads = static_cast<std::size_t>(kernel.threads);
  const std::size_t shared_bytes = kernel.shared_bytes + shared_alignment;
  for (Index first = 0; first < kernel.blocks; first += max_grid) {
    const sycl::nd_range<1> range(std::min(kernel.blocks - first, max_grid) * threads, threads);
    in_order(queue, [&](const auto& depends) {
      return queue.submit([&](sycl::handler& handler) {
        handler.depends_on(depends);
        entry.start(handler, {range, shared_bytes, on_device.get(), operands, first});
      });
    });
  }
}

}  // namespace matloom::gpu::oneapi
