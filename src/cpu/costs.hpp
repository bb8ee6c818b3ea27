// The planners' picture of a core: what fits in its caches, and how long work takes.
#pragma once

#include <algorithm>

#include "core/problem.hpp"
#include "cpu/executor.hpp"
#include "cpu/isa.hpp"
#include "cpu/machine.hpp"
#include "cpu/store.hpp"

namespace matloom::cpu {

inline constexpr Index KiB = Index{1} << 10;
inline constexpr Index MiB = Index{1} << 20;

/// Half of the smallest L1 data cache in use.
inline constexpr Index l1_budget = 16 * KiB;

/// How many bytes can be expected to stay in the L2 cache while other operands pass through it.
inline Index l2_budget(const Machine& machine) { return std::min(machine.l2_bytes / 2, MiB); }

/// True for AMD's Zen 2 and 3 and Intel's older desktop cores, and where the size is unknown. On
/// these the L2 cache holds only a narrow block of B, and the L1 cache has too few ways to hold
/// prefetched rows beside those in use.
inline bool has_small_caches(const Machine& machine) { return machine.l2_bytes < MiB; }

/// A product with no more rows or columns than this is bound by reading its larger operand.
inline constexpr Index thin_side = 32;

/// The most numbers that a floating-point sum adds one after another. The error of a chain grows
/// with its length, and at this one stays below 1e-4 in single precision, so longer ones are cut.
inline constexpr Index longest_chain = 4096;

/// What a core reads from the L2 cache or beyond, and packs, in a cycle.
inline constexpr double bytes_per_cycle = 16;

/// Rounds up to an odd number of cache lines. Rows of that length spread a column over all of a
/// cache's sets, where a power of two would crowd it into a few.
inline Index odd_lines(Index bytes) { return (ceil_div(bytes, cache_line) | 1) * cache_line; }

inline bool is_engine(const Format& format) { return format.block > 1; }

/// The result is a double, because extents that belong to different operands can overflow an
/// integer when they are multiplied.
inline double area(Index rows, Index cols) {
  return static_cast<double>(rows) * static_cast<double>(cols);
}
inline double bytes_of(Index rows, Index cols, DType type) {
  return area(rows, cols) * size_of(type);
}
inline bool exceeds(double bytes, Index budget) { return bytes > static_cast<double>(budget); }

inline double multiply_adds(const Problem& p) {
  const double share = computed_triangle(p) == Triangle::full ? 1 : 0.5;
  return share * area(p.m, p.n) * area(p.k, batch_count(p.batch));
}

/// The most multiply-adds that a driver goes without reporting to a `Watch`: a few tenths of a
/// second in the slowest format.
inline constexpr Index longest_stretch = Index{1} << 27;

/// Rough core cycles for the arithmetic and the traffic of a product.
inline double estimate_cycles(const Problem& p, const Format& format) {
  const double bytes =
      bytes_of(p.m, p.k, p.a.type) + bytes_of(p.k, p.n, p.b.type) + bytes_of(p.m, p.n, p.c.type);
  return multiply_adds(p) / format.rate +
         static_cast<double>(batch_count(p.batch)) * bytes / bytes_per_cycle;
}

/// The number of threads for work that takes `cycles` on one. Each must get more work than it costs
/// to hand the work over.
inline int useful_threads(double cycles, const Machine& machine) {
  constexpr double handover_cycles = 2500;  // to a spinning worker and back
  return static_cast<int>(
      std::clamp<double>(cycles / handover_cycles, 1, std::min(machine.threads, max_threads)));
}

}  // namespace matloom::cpu
