// The one table of matrix engines: which architectures multiply which types in which shapes. A new
// architecture is a name and some rows here.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "matloom/detail/host_device.hpp"

namespace matloom {

enum class Arch : std::uint8_t {
  intel_cpu_spr,
  intel_cpu_gnr,
  intel_gpu_dg2_g10,
  intel_gpu_dg2_g11,
  intel_gpu_dg2_g12,
  intel_gpu_pvc,
  amd_gpu_gfx90a,
  nvidia_gpu_sm_70,
  nvidia_gpu_sm_72,
  nvidia_gpu_sm_75,
  nvidia_gpu_sm_80,
  nvidia_gpu_sm_86,
  nvidia_gpu_sm_89,
  nvidia_gpu_sm_90,
  arm_cpu_i8mm,
  arm_cpu_bf16,
  amd_gpu_gfx942,
  amd_gpu_gfx11,
  amd_gpu_gfx12,
};

/// In the order of `Arch`.
inline constexpr auto arch_names = std::to_array<std::string_view>(
    {"intel_cpu_spr", "intel_cpu_gnr", "intel_gpu_dg2_g10", "intel_gpu_dg2_g11",
     "intel_gpu_dg2_g12", "intel_gpu_pvc", "amd_gpu_gfx90a", "nvidia_gpu_sm_70", "nvidia_gpu_sm_72",
     "nvidia_gpu_sm_75", "nvidia_gpu_sm_80", "nvidia_gpu_sm_86", "nvidia_gpu_sm_89",
     "nvidia_gpu_sm_90", "arm_cpu_i8mm", "arm_cpu_bf16", "amd_gpu_gfx942", "amd_gpu_gfx11",
     "amd_gpu_gfx12"});

/// The element types of tiles, as run-time values.
enum class TileType : std::uint8_t { i8, u8, i32, f16, bf16, tf32, f32, f64 };

/// In the order of `TileType`.
inline constexpr auto tile_type_names =
    std::to_array<std::string_view>({"i8", "u8", "i32", "f16", "bf16", "tf32", "f32", "f64"});

namespace detail {

inline constexpr unsigned emulated_bit = 0x80;

/// Undoes `emulated`.
MATLOOM_HOST_DEVICE constexpr Arch original(Arch arch) {
  return static_cast<Arch>(static_cast<unsigned>(arch) & ~emulated_bit);
}

}  // namespace detail

/// An architecture with the name and the shapes of `arch`, whose tiles never use a matrix engine.
/// A SYCL kernel needs this on a device that has none.
MATLOOM_HOST_DEVICE constexpr Arch emulated(Arch arch) {
  return static_cast<Arch>(static_cast<unsigned>(arch) | detail::emulated_bit);
}

constexpr std::string_view name_of(Arch arch) {
  return arch_names.at(static_cast<unsigned>(detail::original(arch)));
}
constexpr std::string_view name_of(TileType type) {
  return tile_type_names.at(static_cast<unsigned>(type));
}

/// The sizes that an engine takes along one axis: all from `min` to `max`.
struct TileExtent {
  int min;
  int max;

  [[nodiscard]] MATLOOM_HOST_DEVICE constexpr bool holds(std::int64_t size) const {
    return min <= size && size <= max;
  }
  friend constexpr bool operator==(const TileExtent&, const TileExtent&) = default;
};

namespace detail {

/// A set of enumerators.
template <class Enum>
struct Set {
  std::uint64_t bits;

  template <class... More>
  MATLOOM_HOST_DEVICE constexpr Set(Enum first, More... more)
      : bits((bit(first) | ... | bit(more))) {}

  [[nodiscard]] MATLOOM_HOST_DEVICE constexpr Set with(Enum member) const {
    Set larger = *this;
    larger.bits |= bit(member);
    return larger;
  }
  [[nodiscard]] MATLOOM_HOST_DEVICE constexpr bool has(Enum member) const {
    return (bits & bit(member)) != 0;
  }

 private:
  MATLOOM_HOST_DEVICE static constexpr std::uint64_t bit(Enum member) {
    const auto index = static_cast<unsigned>(member);
    return index < 64 ? std::uint64_t{1} << index : 0;
  }
};

struct TableExtent : TileExtent {
  MATLOOM_HOST_DEVICE constexpr TableExtent(int only) : TileExtent{only, only} {}
  MATLOOM_HOST_DEVICE constexpr TableExtent(int from, int to) : TileExtent{from, to} {}
};

/// What runs a row in hardware, where that hardware is present. All rows can be emulated.
enum class TileEngine : std::uint8_t {
  none,
  amx,           ///< directly on the host, and through `joint_matrix` under SYCL
  mma,           ///< NVIDIA's tensor cores
  joint_matrix,  ///< an engine of Intel's that only SYCL reaches
  amd,           ///< MFMA or WMMA
};

/// A, B, C and D each take any type of their set; C and D share theirs.
struct TableRow {
  Set<Arch> archs;
  Set<TileType> a, b, sums;
  TableExtent m, n, k;
  TileEngine engine = TileEngine::none;

  [[nodiscard]] MATLOOM_HOST_DEVICE constexpr bool is_of(Arch arch) const {
    return archs.has(original(arch));
  }
  [[nodiscard]] MATLOOM_HOST_DEVICE constexpr TileEngine engine_for(Arch arch) const {
    return arch == original(arch) ? engine : TileEngine::none;
  }
};

/// Calls `visit` with each row. The first row that has some types holds their default shape, at its
/// upper bounds. The rows are local to a function because device code cannot read a host's array.
MATLOOM_ANY_CALLEE
template <class Visit>
MATLOOM_HOST_DEVICE constexpr void for_each_row(Visit&& visit) {
  using A = Arch;
  using T = TileType;
  using Types = Set<TileType>;
  constexpr TileEngine amx = TileEngine::amx, mma = TileEngine::mma;
  constexpr TileEngine joint = TileEngine::joint_matrix, amd = TileEngine::amd;
  constexpr Types i8{T::i8}, u8{T::u8}, bytes{T::i8, T::u8}, i32{T::i32}, f16{T::f16};
  constexpr Types bf16{T::bf16}, tf32{T::tf32}, f32{T::f32}, f64{T::f64}, floats{T::f16, T::f32};

  constexpr Set<A> gnr{A::intel_cpu_gnr}, from_spr = gnr.with(A::intel_cpu_spr);
  constexpr Set<A> dg2{A::intel_gpu_dg2_g10, A::intel_gpu_dg2_g11, A::intel_gpu_dg2_g12};
  constexpr Set<A> pvc{A::intel_gpu_pvc}, sm_90{A::nvidia_gpu_sm_90};
  constexpr Set<A> gfx90a{A::amd_gpu_gfx90a}, gfx942{A::amd_gpu_gfx942};
  constexpr Set<A> cdna = gfx90a.with(A::amd_gpu_gfx942), rdna{A::amd_gpu_gfx11, A::amd_gpu_gfx12};
  constexpr Set<A> from_sm_80 =
      sm_90.with(A::nvidia_gpu_sm_89).with(A::nvidia_gpu_sm_86).with(A::nvidia_gpu_sm_80);
  constexpr Set<A> from_sm_72 = from_sm_80.with(A::nvidia_gpu_sm_75).with(A::nvidia_gpu_sm_72);
  constexpr Set<A> from_sm_70 = from_sm_72.with(A::nvidia_gpu_sm_70);
  constexpr Set<A> arm_i8mm{A::arm_cpu_i8mm}, arm_bf16{A::arm_cpu_bf16};

  // clang-format off
  constexpr TableRow rows[] = {
      // archs     A      B      C, D    M        N        K
      {from_spr,   bytes, bytes, i32,    {1, 16}, {1, 16}, {1, 64}, amx},
      {from_spr,   bf16,  bf16,  f32,    {1, 16}, {1, 16}, {1, 32}, amx},
      {gnr,        f16,   f16,   f32,    {1, 16}, {1, 16}, {1, 32}, joint},

      {dg2,        bytes, bytes, i32,    {1, 8},  8,       32,      joint},
      {dg2,        f16,   f16,   f32,    {1, 8},  8,       16,      joint},
      {dg2,        bf16,  bf16,  f32,    {1, 8},  8,       16,      joint},
      {pvc,        bytes, bytes, i32,    {1, 8},  16,      32,      joint},
      {pvc,        f16,   f16,   f32,    {1, 8},  16,      16,      joint},
      {pvc,        bf16,  bf16,  f32,    {1, 8},  16,      16,      joint},
      {pvc,        tf32,  tf32,  f32,    {1, 8},  16,      8,       joint},

      {cdna,       f16,   f16,   f32,    16,      16,      16,      amd},
      {cdna,       f16,   f16,   f32,    32,      32,      8,       amd},
      {cdna,       bf16,  bf16,  f32,    16,      16,      16,      amd},
      {cdna,       bf16,  bf16,  f32,    32,      32,      8,       amd},
      {gfx90a,     i8,    i8,    i32,    16,      16,      16,      amd},
      {gfx90a,     i8,    i8,    i32,    32,      32,      8,       amd},
      {gfx942,     i8,    i8,    i32,    16,      16,      32,      amd},
      {gfx942,     i8,    i8,    i32,    32,      32,      16,      amd},
      {gfx942,     tf32,  tf32,  f32,    16,      16,      8,       amd},
      {gfx942,     tf32,  tf32,  f32,    32,      32,      4,       amd},
      {cdna,       f64,   f64,   f64,    16,      16,      4,       amd},
      {rdna,       f16,   f16,   f32,    16,      16,      16,      amd},
      {rdna,       bf16,  bf16,  f32,    16,      16,      16,      amd},
      {rdna,       bytes, bytes, i32,    16,      16,      16,      amd},

      {from_sm_70, f16,   f16,   floats, 16,      16,      16,      mma},
      {from_sm_70, f16,   f16,   floats, 8,       32,      16,      mma},
      {from_sm_70, f16,   f16,   floats, 32,      8,       16,      mma},
      {from_sm_72, i8,    i8,    i32,    16,      16,      16,      mma},
      {from_sm_72, i8,    i8,    i32,    8,       32,      16,      mma},
      {from_sm_72, i8,    i8,    i32,    32,      8,       16,      mma},
      {from_sm_72, u8,    u8,    i32,    16,      16,      16,      mma},
      {from_sm_72, u8,    u8,    i32,    8,       32,      16,      mma},
      {from_sm_72, u8,    u8,    i32,    32,      8,       16,      mma},
      {from_sm_80, bf16,  bf16,  f32,    16,      16,      16,      mma},
      {from_sm_80, bf16,  bf16,  f32,    8,       32,      16,      mma},
      {from_sm_80, bf16,  bf16,  f32,    32,      8,       16,      mma},
      {from_sm_80, tf32,  tf32,  f32,    16,      16,      8,       mma},
      {from_sm_80, f64,   f64,   f64,    8,       8,       4,       mma},
      {sm_90,      f64,   f64,   f64,    16,      8,       4,       mma},
      {sm_90,      f64,   f64,   f64,    16,      8,       8,       mma},
      {sm_90,      f64,   f64,   f64,    16,      8,       16,      mma},

      // SMMLA; UMMLA and USMMLA, which has no signed-times-unsigned twin; BFMMLA.
      {arm_i8mm,   i8,    i8,    i32,    2,       2,       8},
      {arm_i8mm,   u8,    bytes, i32,    2,       2,       8},
      {arm_bf16,   bf16,  bf16,  f32,    2,       2,       4},
  };
  // clang-format on
  for (const TableRow& row : rows) visit(row);
}

}  // namespace detail
}  // namespace matloom
