// What the routes' models of time share. Each estimates a multiprocessor's cycles from the launch
// to the last store, with the operands in device memory, so that the planner can compare routes.
// Their constants were fitted to an H100's times for the plans of random shapes and of layers. A
// cycle is one of 1.7 GHz, the clock under full load, so a short kernel can pass its nominal rate.
#pragma once

#include <cmath>

#include "gpu/routes/route.hpp"

namespace matloom::gpu {

/// The time of activities that overlap, but never perfectly: a little more than the longest. It is
/// their norm of order 2 ^ `Squarings`, so more squarings mean a better overlap.
template <int Squarings, class... Times>
double overlap(Times... times) {
  if constexpr (Squarings == 0) {
    return (times + ...);
  } else {
    return std::sqrt(overlap<Squarings - 1>(times * times...));
  }
}

/// The least that memory moves.
inline constexpr int sector_bytes = 32;

constexpr double as_real(Index count) { return static_cast<double>(count); }

/// The matrices of C. Groups share theirs.
Index count_items(const Problem& problem);

/// The bytes that must come from device memory.
double bytes_of(const Input& x);

double cycles_to_move(double bytes, const Gpu& gpu);

/// The tiles of this height that cover C's rows. With groups only the device knows that, and the
/// last tile of each counts as half full.
Index likely_tiles_down(const Problem& problem, Index height);

/// To read A and B once, and to write C.
double memory_cycles(const Problem& problem, const Gpu& gpu);

/// What it adds to a product to store so many parts of K, and to add them in a second kernel.
double cycles_to_add(const Problem& problem, Index parts, const Gpu& gpu);

/// What it adds to make a copy of so many bytes and rows, which `turns` if it transposes them.
double cycles_to_repack(double bytes, double rows, bool turns, bool is_second, const Gpu& gpu);

}  // namespace matloom::gpu
