// The table as this machine sees it. Finding GPUs takes their makers' runtimes, so these two
// functions, alone among the tiles', are in the compiled library.
#pragma once

#include <vector>

#include "matloom/detail/export.hpp"
#include "matloom/tile/queries.hpp"

namespace matloom {

struct TileShape : TileCombination {
  bool hardware;  ///< whether this machine runs it on a matrix engine, and need not emulate it
};

/// The combinations of this machine's CPU and GPUs; none if they have no matrix engine.
MATLOOM_API std::vector<TileShape> tile_shapes();
MATLOOM_API std::vector<TileShape> tile_shapes(Arch arch);

}  // namespace matloom
