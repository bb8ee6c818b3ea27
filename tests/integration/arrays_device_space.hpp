// The memory spaces of a GPU, for a Kokkos that was built without a GPU.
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

struct DeviceExecution {
  using execution_space = DeviceExecution;
  using memory_space = DeviceSpace;
};

/// Like `Kokkos::CudaUVMSpace`.
struct ManagedSpace {
  using memory_space = ManagedSpace;
  using execution_space = DeviceExecution;
  using size_type = std::size_t;
};

}  // namespace matloom::test

template <>
struct Kokkos::Impl::MemorySpaceAccess<Kokkos::HostSpace, matloom::test::ManagedSpace> {
  static constexpr bool assignable = false;
  static constexpr bool accessible = true;
  static constexpr bool deepcopy = true;
};

namespace matloom::test {

using ManagedView = Kokkos::View<float**, Kokkos::LayoutLeft,
                                 Kokkos::Device<Kokkos::DefaultHostExecutionSpace, ManagedSpace>,
                                 Kokkos::MemoryUnmanaged>;

}  // namespace matloom::test
