// Where the units do not come out even, the clusters share the K of the last wave's.
//
// Each of those units is cut into *main* pieces, which have a cluster each, and perhaps a *rest*.
// Clusters that are left over *help*: each takes the rests of several units in turn. Clusters that
// work side by side are thus at the same place in K, and still share their operands in L2. The
// cluster with a unit's first piece adds the sums of the others to its own, in the order of K.
//
// That cluster has a higher number than those that it waits for, and they wait for nothing. The GPU
// starts clusters in order, so the kernel ends even if only some of them fit at one time.
#pragma once

#include "gpu/arguments.hpp"
#include "matloom/detail/host_device.hpp"

namespace matloom::gpu::cuda {

/// A warp waits for the other pieces with a lane for each.
inline constexpr int max_main_pieces = 32;

struct Sharing {
  int first = 0;  ///< the units before this one are not shared
  int units = 0;  ///< that are
  int mains = 0;  ///< for each unit
  /// Stages of K; the last main piece may have fewer. Also those of each block where a cluster
  /// shares one tile.
  int main_steps = 0;
  int helpers = 0;
  int rest_steps = 0;

  [[nodiscard]] MATLOOM_HOST_DEVICE constexpr int pieces() const {
    return mains + (helpers > 0 ? 1 : 0);
  }
  [[nodiscard]] MATLOOM_HOST_DEVICE constexpr int busy_clusters() const {
    return helpers + mains * units;
  }
};

/// A range of a unit's K.
struct Piece {
  int unit;
  int number;  ///< among the unit's pieces, in the order of K; -1 for all of it
  int first_step;
  int steps;
};

/// A cluster's place in the next wave. If it kept one place, it might get a tile at C's edge in
/// every wave. It would then run ahead of those that share its operands, and L2 would lose them.
MATLOOM_HOST_DEVICE constexpr int next_place(int place, int clusters) {
  return place + 1 == clusters ? 0 : place + 1;
}

/// One cluster's pieces, in turn.
class Pieces {
 public:
  MATLOOM_HOST_DEVICE explicit Pieces(int cluster) : next_(cluster), place_(cluster) {}

  /// False after the last. `steps` is all of K.
  MATLOOM_HOST_DEVICE bool take(const Sharing& s, int cluster, int clusters, int steps,
                                Piece& piece) {
    const int place = next_ - s.first;
    if (place < 0) {
      const int wave = next_ - cluster;
      piece = {wave + clusters <= s.first ? wave + place_ : next_, -1, 0, steps};
      next_ += clusters;
      place_ = next_place(place_, clusters);
    } else if (cluster < s.helpers) {
      if (place >= s.units) return false;
      piece = {next_, s.mains, steps - s.rest_steps, s.rest_steps};
      next_ += s.helpers;
    } else {
      if (place >= s.busy_clusters()) return false;
      const int later = (place - s.helpers) / s.units;
      const int number = s.mains - 1 - later;
      const int left = steps - s.rest_steps - number * s.main_steps;
      piece = {next_ - s.helpers - later * s.units, number, number * s.main_steps,
               left < s.main_steps ? left : s.main_steps};
      next_ = s.first + s.busy_clusters();
    }
    return true;
  }

 private:
  int next_;
  int place_;  ///< in a full wave
};

/// Cuts the last wave's units into at most `mains` main pieces, and a rest if `helped`. Nothing is
/// shared if that leaves them whole.
Sharing plan_sharing(int units, int clusters, int steps, int mains, bool helped);

}  // namespace matloom::gpu::cuda
