// One row of tiles: a few rows of A against a block of B.
#pragma once

#include "cpu/dense/plan.hpp"
#include "cpu/store.hpp"

namespace matloom::cpu {

/// Holds the kernels' arguments for one task. The task sets those that change as it moves along M
/// and K; the strip sets those that change along N.
class Strip {
 public:
  /// `c_row` is in bytes.
  Strip(const BlockedPlan& plan, const Problem& problem, Index c_row);

  Tile tile;

  /// Computes what the problem needs of `region`. `b` is the start of a panel, and `c` is where the
  /// region's first sum goes.
  void run(const Region& region, const std::byte* b, std::byte* c) {
    triangle_ == Triangle::full ? run_tiles(b, c, region.cols) : run_clipped(region, b, c);
  }

  /// Appends a row to each packed panel, with what flipping A's top bits adds to the sums. That is
  /// the product of a row of 0x80 bytes with the panel. See `Format::flips_a`.
  void add_correction(std::byte* panels, Index cols) const;

 private:
  [[nodiscard]] Kernel whole_tiles() const;
  void run_tiles(const std::byte* b, std::byte* c, Index cols);
  void run_clipped(const Region& region, const std::byte* b, std::byte* c);
  void run_diagonal(const Region& region, const std::byte* b, std::byte* c);

  const BlockedPlan& plan_;
  const Format& format_;
  Triangle triangle_;
  bool suits_main_;  ///< the strides are those that the main kernel assumes
  bool suits_row_;
};

}  // namespace matloom::cpu
