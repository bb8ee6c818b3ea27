// The model of the Hopper kernel's time; see gpu/routes/cycles.hpp.
#pragma once

#include "platforms/cuda/hopper/plan.hpp"

namespace matloom::gpu::cuda {

class CycleModel {
 public:
  CycleModel(const Problem& problem, const Gpu& gpu);

  [[nodiscard]] double cycles(const HopperChoice& choice) const;

 private:
  struct LineCost {
    double request;  ///< the cycles for which a line of a stage occupies TMA
    double traffic;  ///< and L2
  };

  /// What it costs to load an operand.
  struct Loads {
    explicit Loads(const Input& x);
    [[nodiscard]] LineCost cost(int tile_lines) const;

    Index lines;
    bool across;
    Index pitch;  ///< in bytes
  };

  /// To store a tile of which so much lies inside C.
  [[nodiscard]] double store_cycles(const HopperTile& tile, bool lean, double rows,
                                    double cols) const;

  const Problem& p_;
  const Gpu& gpu_;
  Loads a_;
  Loads b_;
  bool in_chunks_;  ///< whether C can be stored so
  double memory_;
};

}  // namespace matloom::gpu::cuda
