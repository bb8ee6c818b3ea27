// Runs the kernels of kernels.hpp on SYCL's default device, each in one sub-group. A kernel takes
// icpx half a second, so there is one for each way through the code, not for each row of the table.
#include "sycl.hpp"

#include <stdexcept>

#include "kernels.hpp"

namespace matloom::test::on_sycl {
namespace {

using i8 = std::int8_t;
using u8 = std::uint8_t;
using i32 = std::int32_t;

constexpr Arch spr = Arch::intel_cpu_spr, pvc = Arch::intel_gpu_pvc, dg2 = Arch::intel_gpu_dg2_g10;

sycl::queue& queue() {
  static sycl::queue only{sycl::property::queue::in_order{}};
  return only;
}

template <Arch arch, class Body>
void launch(Body body) {
  constexpr int lanes = sub_group_size(arch);
  queue().parallel_for(sycl::nd_range<1>(lanes, lanes),
                       [=](sycl::nd_item<1>) [[sycl::reqd_sub_group_size(lanes)]] { body(); });
}

void run_job(const Job& job, void (*start)(const Job&)) {
  Job on_device = job;
  for (Access& at : on_device.at) {
    if (at.bytes == 0) continue;
    const std::byte* host = at.block;
    at.block = sycl::aligned_alloc_device<std::byte>(64, at.bytes, queue());
    queue().memcpy(at.block, host, at.bytes);
  }
  start(on_device);
  for (int i = 0; i < Job::most; ++i) {
    const Access& at = on_device.at[i];
    if (at.bytes == 0) continue;
    queue().memcpy(job.at[i].block, at.block, at.bytes).wait_and_throw();
    sycl::free(at.block, queue());
  }
  queue().wait_and_throw();
}

template <class Kernel>
struct OnSycl {
  static void start(const Job& job) {
    launch<Kernel::check.arch>([job] { Kernel::run(job); });
  }
  static void run(const Job& job) { run_job(job, start); }
};

/// The same with the operands in local memory, where each access has room for `room` bytes.
template <class Kernel>
struct InLocalMemory {
  static constexpr int room = 2048, lanes = sub_group_size(Kernel::check.arch);
  struct alignas(64) Room {
    std::byte bytes[room];
  };

  static void start(const Job& job) {
    for (const Access& at : job.at) {
      if (at.bytes > room) throw std::length_error("an access does not fit in local memory");
    }
    queue().submit([&](sycl::handler& handler) {
      const sycl::local_accessor<Room> rooms(Job::most, handler);
      const auto body = [=](sycl::nd_item<1> item) [[sycl::reqd_sub_group_size(lanes)]] {
        const auto move = [&](std::byte* to, const std::byte* from, int bytes) {
          for (int i = static_cast<int>(item.get_local_id(0)); i < bytes; i += lanes)
            to[i] = from[i];
          // With a work-group's barrier, Intel's runtime for CPUs crashes as it builds this kernel.
          sycl::group_barrier(item.get_sub_group());
        };
        Job staged = job;
        detail::unroll<Job::most>([&](auto i) { staged.at[i.value].block = rooms[i.value].bytes; });
        for (int i = 0; i < Job::most; ++i) move(rooms[i].bytes, job.at[i].block, job.at[i].bytes);
        Kernel::run(staged);
        for (int i = 0; i < Job::most; ++i) move(job.at[i].block, rooms[i].bytes, job.at[i].bytes);
      };
      handler.parallel_for(sycl::nd_range<1>(lanes, lanes), body);
    });
  }
  static void run(const Job& job) { run_job(job, start); }
};

/// What `body` makes of a zeroed T.
template <Arch arch, class T, class Body>
T result_of(Body body) {
  T* shared = new (sycl::malloc_shared<T>(1, queue())) T{};
  launch<arch>([=] { body(*shared); });
  queue().wait_and_throw();
  const T result = *shared;
  sycl::free(shared, queue());
  return result;
}

template <class T>
int visits() {
  return result_of<T::arch, int>([](int& total) {
    T tile;
    fill(tile, 0);
    apply(tile, [&](float& x) {
      using Atomic = sycl::atomic_ref<int, sycl::memory_order::relaxed, sycl::memory_scope::device>;
      Atomic(total) += 1 + static_cast<int>(x);
    });
  });
}

/// Adds the kernels, whose tiles are P's, if the device has an engine for those.
template <class P, class... Kernels>
void add(Checks& checks) {
  if (!P::on_hardware(queue().get_device())) return;
  for (const Check& check : checks_of<OnSycl, Kernels...>()) checks.push_back(check);
}

template <class... P>
void add_by_rows(Checks& checks) {
  (add<P, ByRows<P>>(checks), ...);
}

using Pvc = TileParams<pvc, bf16, bf16, float>;
using PvcBytes = TileParams<pvc, u8, i8, i32>;
using Short = TileParams<pvc, bf16, bf16, float, float, 3, 16, 16>;
using Dg2 = TileParams<dg2, bf16, bf16, float>;
/// K is padded, and the elements do not divide among the lanes.
using Odd = TileParams<spr, bf16, bf16, float, float, 3, 5, 7>;
using Emulated = TileParams<emulated(dg2), bf16, bf16, float, float, 3, 8, 16>;

}  // namespace

bool present() { return !sycl::device::get_devices().empty(); }

Checks emulated_rows() {
  using Bytes = TileParams<emulated(spr), u8, i8, i32, i32, 3, 5, 7>;
  using Foreign = TileParams<Arch::arm_cpu_bf16, bf16, bf16, float>;
  using Wide = TileParams<emulated(spr), bf16, bf16, float, float, 3, 5, 5>;
  return checks_of<OnSycl, ByRows<Emulated>, ByColumns<Bytes>, GridProduct<Foreign, 2, 1, 2>,
                   Conversion<Wide::A, Bytes::C>, Elementwise<Emulated::A>>();
}
int emulated_visits() { return visits<Emulated::C>(); }

Checks joint_products() {
  Checks checks;
  add_by_rows<TileParams<spr, bf16, bf16, float>, Odd,
              TileParams<spr, u8, u8, i32, i32, 13, 11, 55>, PvcBytes,
              TileParams<pvc, f16, f16, float>, TileParams<pvc, tf32, tf32, float>,
              TileParams<dg2, i8, u8, i32>>(checks);
  add<Short, ByColumns<Short>>(checks);
  add<Pvc, GridProduct<Pvc, 2, 1, 2>>(checks);
  if (Pvc::on_hardware(queue().get_device())) {
    checks.push_back(checks_of<InLocalMemory, ByRows<Pvc>>().front());
  }
  return checks;
}

Checks joint_conversions() {
  Checks checks;
  add<Pvc, Conversion<Pvc::A, Pvc::C>, Conversion<PvcBytes::C, Pvc::C>>(checks);
  add<Dg2, Conversion<Dg2::B, TileGrid<Dg2::C, 2, 1>>>(checks);
  return checks;
}

Checks joint_elementwise() {
  Checks checks;
  add<Pvc, Elementwise<Pvc::C>, Elementwise<PvcBytes::B>>(checks);
  add<Odd, Elementwise<Odd::A>>(checks);
  return checks;
}

int joint_visits() { return Short::on_hardware(queue().get_device()) ? visits<Short::C>() : -1; }

Hardware hardware() {
  return result_of<pvc, Hardware>([](Hardware& answer) {
    answer = {Pvc::on_hardware(), Emulated::on_hardware(),
              TileParams<Arch::nvidia_gpu_sm_80, bf16, bf16, float>::on_hardware()};
  });
}

}  // namespace matloom::test::on_sycl
