// The functions of gpu/device/intrinsics.hpp in SYCL. It has no asynchronous copies, no hints for
// the caches, and no overlap of kernels.
#pragma once

#include "gpu/device/no_hints.hpp"
#include "matloom/tile/elements.hpp"
#include "platforms/sycl/entry.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

namespace extension = sycl::ext::oneapi::experimental;

template <class Arguments>
Arguments arguments_of(void (*kernel)(const Arguments&, Operands, Index));

template <auto Function>
struct Started {
  const decltype(arguments_of(Function))* arguments;
  Operands operands;
  Index first_block;

  void operator()(sycl::nd_item<1> /*item*/) const {
#ifdef __SYCL_DEVICE_ONLY__  // or the host's compiler would compile every kernel too
    Function(*arguments, operands, first_block);
#endif
  }
  [[nodiscard]] auto get(extension::properties_tag /*tag*/) const {
    return extension::properties{extension::sub_group_size<subgroup_lanes>};
  }
};

template <auto Function>
void start_kernel(sycl::handler& handler, const oneapi::Launch& launch) {
  const extension::properties shared{extension::work_group_scratch_size(launch.shared_bytes)};
  const auto* const arguments =
      static_cast<const decltype(arguments_of(Function))*>(launch.arguments);
  extension::nd_launch(handler, extension::launch_config(launch.range, shared),
                       Started<Function>{arguments, launch.operands, launch.first_block});
}

template <auto Function>
const void* entry_of() {
  static constexpr oneapi::Entry entry{sizeof(arguments_of(Function)), start_kernel<Function>};
  return &entry;
}

MATLOOM_INLINE sycl::nd_item<1> this_item() {
  return sycl::ext::oneapi::this_work_item::get_nd_item<1>();
}
MATLOOM_INLINE sycl::sub_group this_subgroup() {
  return sycl::ext::oneapi::this_work_item::get_sub_group();
}

MATLOOM_INLINE unsigned thread_id() { return this_item().get_local_id(0); }
MATLOOM_INLINE unsigned block_id() { return this_item().get_group(0); }
MATLOOM_INLINE unsigned block_size() { return this_item().get_local_range(0); }
MATLOOM_INLINE unsigned grid_size() { return this_item().get_group_range(0); }

MATLOOM_INLINE void sync_block() { sycl::group_barrier(this_item().get_group()); }
using SharedWord =
    sycl::atomic_ref<unsigned, sycl::memory_order::relaxed, sycl::memory_scope::work_group>;
MATLOOM_INLINE void or_in_shared(unsigned* word, unsigned bits) {
  SharedWord(*word).fetch_or(bits);
}
MATLOOM_INLINE void max_in_shared(unsigned* word, unsigned value) {
  SharedWord(*word).fetch_max(value);
}

MATLOOM_INLINE bool any_in_block(bool condition) {
  sync_block();  // a vote alone orders no memory
  return sycl::any_of_group(this_item().get_group(), condition);
}

MATLOOM_INLINE unsigned shuffle_xor(unsigned word, int mask) {
  return sycl::permute_group_by_xor(this_subgroup(), word, mask);
}
MATLOOM_INLINE unsigned shuffle_up(unsigned word, int distance) {
  const auto lane = static_cast<int>(lane_id());
  return sycl::select_from_group(this_subgroup(), word, lane < distance ? lane : lane - distance);
}
MATLOOM_INLINE void sync_lanes() { sycl::group_barrier(this_subgroup()); }
MATLOOM_INLINE int uniform(int value) { return sycl::group_broadcast(this_subgroup(), value); }
MATLOOM_INLINE LaneMask ballot(bool condition) {
  LaneMask mask = 0;
  sycl::ext::oneapi::group_ballot(this_subgroup(), condition).extract_bits(mask);
  return mask;
}

MATLOOM_INLINE void wait_for_earlier_kernel() {}
MATLOOM_INLINE void admit_next_kernel() {}

MATLOOM_INLINE char* shared_memory() {
  auto* const memory = static_cast<char*>(extension::get_work_group_scratch_memory());
  return memory + -reinterpret_cast<std::uintptr_t>(memory) % oneapi::shared_alignment;
}

template <class T>
MATLOOM_INLINE T& shared_object() {
  struct alignas(T) Bytes {
    char at[sizeof(T)];
  };
  const auto object =
      sycl::ext::oneapi::group_local_memory_for_overwrite<Bytes>(this_item().get_group());
  return *reinterpret_cast<T*>(&*object);
}

MATLOOM_INLINE unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(static_cast<const char*>(pointer) - shared_memory());
}
MATLOOM_INLINE void* shared_pointer(unsigned address) {
  return shared_memory() + static_cast<int>(address);
}

template <Cache Level, class T>
MATLOOM_INLINE void copy_async(T* shared, const T* global) {
  *shared = *global;
}
MATLOOM_INLINE void wait_for_copies() {}

template <int Bytes>
MATLOOM_INLINE void copy_or_zero(unsigned to, const void* from, int valid) {
  using Words = Pack<std::uint32_t, Bytes / 4>;
  Words words{};
  if (valid > 0) words = *static_cast<const Words*>(from);
#pragma unroll
  for (int i = 0; i < Bytes / 4; ++i) {
    const int kept = max(valid - 4 * i, 0);
    if (kept < 4) words.at[i] &= (1U << 8 * kept) - 1;
  }
  *static_cast<Words*>(shared_pointer(to)) = words;
}

template <int Bytes>
MATLOOM_INLINE void copy_whole_or_zero(unsigned to, const void* from, bool reads) {
  copy_or_zero<Bytes>(to, from, reads ? Bytes : 0);
}

MATLOOM_INLINE void close_copy_group() {}
template <int Pending>
MATLOOM_INLINE void wait_for_copy_groups() {}

template <class T>
MATLOOM_INLINE T load_constant(const T* from) {
  return *from;
}
template <class T>
MATLOOM_INLINE T load_once(const T* from) {
  return *from;
}
MATLOOM_INLINE Chunk load_streamed(const Chunk* from) { return *from; }
template <class T>
MATLOOM_INLINE void store_once(T* to, const T& value) {
  *to = value;
}
MATLOOM_INLINE void prefetch_to_l2(const void* /*address*/) {}

MATLOOM_INLINE int count_bits(LaneMask mask) { return static_cast<int>(sycl::popcount(mask)); }
MATLOOM_INLINE int highest_bit(LaneMask mask) { return 63 - static_cast<int>(sycl::clz(mask)); }
MATLOOM_INLINE int lowest_bit(unsigned word) { return static_cast<int>(sycl::ctz(word)); }
MATLOOM_INLINE unsigned multiply_high(unsigned x, unsigned y) { return sycl::mul_hi(x, y); }
MATLOOM_INLINE unsigned bits_from(unsigned low, unsigned high, unsigned first) {
  return (std::uint64_t{high} << 32 | low) >> first;
}
MATLOOM_INLINE unsigned join_halves(unsigned low, unsigned high) { return low | high << 16; }
MATLOOM_INLINE float widen(f16 x) { return detail::bit_cast<sycl::half>(x); }

template <class Half>
MATLOOM_INLINE std::uint32_t narrow_pair(float low, float high) {
  using Rounded = std::conditional_t<std::is_same_v<Half, f16>, sycl::half, bf16>;
  return join_halves(detail::bit_cast<std::uint16_t>(Rounded(low)),
                     detail::bit_cast<std::uint16_t>(Rounded(high)));
}

MATLOOM_INLINE std::uint32_t narrow_to_tf32(float x) {
  return detail::bit_cast<std::uint32_t>(round_to_tf32(x));
}

}  // namespace matloom::gpu::MATLOOM_TARGET
