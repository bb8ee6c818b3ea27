// What the host tells every kernel. Plain data, shared by the planner and the device code.
#pragma once

#include <bit>
#include <cstdint>

#include "gpu/epilogue.hpp"

namespace matloom::gpu {

/// The widest access that one thread can make.
inline constexpr int chunk_bytes = 16;

/// An axis, with a kernel's three strides along it.
struct WalkAxis {
  Index extent;
  Index a;
  Index b;
  Index c;
};

constexpr WalkAxis walk_axis(const BatchAxis& axis) {
  return {axis.extent, axis.a, axis.b, axis.c};
}

struct WalkOffset {
  Index a = 0;
  Index b = 0;
  Index c = 0;
};

/// Numbers the cells of a grid with several axes, such as the matrices of a batch. The digits of a
/// cell's number are its positions along the axes.
struct Walk {
  int rank = 0;
  WalkAxis axes[max_rank];  ///< innermost first; only `rank` of them are set

  /// Adds an axis outside the others.
  void push(const WalkAxis& axis) { axes[rank++] = axis; }

  [[nodiscard]] Index count() const {
    Index cells = 1;
    for (int i = 0; i < rank; ++i) cells *= axes[i].extent;
    return cells;
  }
};

/// A scale, as it may change between runs.
struct ScaleOperand {
  const void* values = nullptr;
  float number = 1;  ///< serves if there are no values
};

/// What may change between runs of one plan. A kernel that only copies reads `a` and writes `c`.
struct Operands {
  const void* a = nullptr;
  const void* b = nullptr;
  void* c = nullptr;
  Factors factors{};
  bool* redo = nullptr;          ///< for `Precision::split`; see `redo_flag`
  std::byte* scratch = nullptr;  ///< what a native step that multiplies has asked for
  const void* bias = nullptr;
  ScaleOperand scale_a{}, scale_b{};
  const std::byte* ends = nullptr;  ///< replaces that of a plan's `Groups`
};

inline Operands operands_of(const Problem& p) {
  return {.a = p.a.data,
          .b = p.b.data,
          .c = p.c.data,
          .factors = factors_of(p),
          .bias = p.epilogue.bias.data,
          .scale_a = {p.scale_a.values.data, static_cast<float>(p.scale_a.number)},
          .scale_b = {p.scale_b.values.data, static_cast<float>(p.scale_b.number)},
          .ends = p.groups ? p.groups->ends : nullptr};
}

inline Groups groups_of(const Problem& p) {
  return p.groups.value_or(Groups{nullptr, DType::i32, 0, -1});
}

/// A product in `Precision::split` works in square tiles of this side. It either stores a tile, or
/// leaves it to a second kernel that computes it in full precision.
inline constexpr int redo_tile = 128;

/// Lets a kernel divide a number below 2^31 by a multiplication and a shift; see `divide`.
struct Divisor {
  std::uint32_t value;
  std::uint32_t inverse;  ///< 2^(31 + shift) / value, rounded up
  int shift;
};

constexpr Divisor make_divisor(Index value) {
  const auto shift = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(value - 1)));
  return {static_cast<std::uint32_t>(value),
          static_cast<std::uint32_t>(ceil_div(Index{1} << (31 + shift), value)), shift};
}

/// K cut into parts that different blocks sum. Each stores a matrix of its own in the workspace,
/// and a second kernel adds those in order.
struct Parts {
  int count = 1;
  Index length = 0;  ///< steps of K in each part; the last may have fewer, but not none
  Index stride = 0;  ///< in the result, from one part's matrix to the next
};

/// A problem as a kernel that works in tiles of C sees it.
struct DeviceProblem {
  Index m;
  Index n;
  Index k;
  Strides a;
  Strides b;
  bool conjugate_a;
  bool conjugate_b;
  Result c;
  Parts parts;
  Walk batch;
};

}  // namespace matloom::gpu
