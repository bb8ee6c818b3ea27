// A Kokkos memory space that the host cannot reach, for a Kokkos that was built without a GPU.
#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>

namespace matloom::test {

struct DeviceSpace {
  using memory_space = DeviceSpace;
  using execution_space = Kokkos::DefaultHostExecutionSpace;
  using device_type = Kokkos::Device<execution_space, memory_space>;
  using size_type = std::size_t;
};

using DeviceView = Kokkos::View<float**, Kokkos::LayoutLeft, DeviceSpace, Kokkos::MemoryUnmanaged>;

}  // namespace matloom::test
